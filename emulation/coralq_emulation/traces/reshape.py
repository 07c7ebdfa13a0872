"""The same coflows at another scale, load or number of ports, or with a shift in mid-trace."""

import math
from collections.abc import Sequence

import numpy as np

from coralq_common.errors import CoralQError
from coralq_emulation.traces.generate import check_span
from coralq_emulation.traces.model import MAX_INTEGER, Coflow, Trace
from coralq_emulation.units import PAPER_LINK_BYTES_PER_S

_MOST_FACTOR = 1e6


def offered_load(trace: Trace, link_bytes_per_s: float = PAPER_LINK_BYTES_PER_S) -> float | None:
    """The trace's bytes over what the ports carry between its first and last arrival, if those differ."""
    span_s = trace.coflows[-1].arrival_s - trace.coflows[0].arrival_s
    return trace.total_bytes / (trace.ports * link_bytes_per_s * span_s) if span_s else None


def scaled_trace(trace: Trace, factor: float) -> Trace:
    """Multiply every size and every arrival time, so that the load stays."""
    _check_factor(factor)
    check_span(trace.coflows[-1].arrival_s * factor)
    return Trace(
        trace.ports, (_moved(c, c.arrival_s * factor, factor) for c in trace.coflows), synthetic=True
    )


def shifted_trace(trace: Trace, factor: float) -> Trace:
    """Scale the second half of the coflows, and the time between them, so that the load stays."""
    _check_factor(factor)
    half = len(trace.coflows) // 2
    start_s = trace.coflows[half].arrival_s
    check_span(start_s + (trace.coflows[-1].arrival_s - start_s) * factor)
    later = (_moved(c, start_s + (c.arrival_s - start_s) * factor, factor) for c in trace.coflows[half:])
    return Trace(trace.ports, (*trace.coflows[:half], *later), synthetic=True)


def trace_at_load(trace: Trace, load: float, link_bytes_per_s: float = PAPER_LINK_BYTES_PER_S) -> Trace:
    """Stretch or shrink the time between arrivals, until the coflows fill `load` of the fabric."""
    if not 0 < load < math.inf:
        raise CoralQError(f"The load is {load:g}. It must be more than 0.")
    if (present := offered_load(trace, link_bytes_per_s)) is None:
        raise CoralQError("All coflows of the trace arrive at once, so it has no load to change.")
    first_s, stretch = trace.coflows[0].arrival_s, present / load
    check_span((trace.coflows[-1].arrival_s - first_s) * stretch)
    coflows = (_moved(c, (c.arrival_s - first_s) * stretch) for c in trace.coflows)
    return Trace(trace.ports, coflows, synthetic=True)


def trace_on_ports(trace: Trace, ports: int, seed: int = 0) -> Trace:
    """Move the coflows to another number of ports. Their flows and arrival times stay.

    On fewer ports, p becomes p mod `ports`. On more, each coflow's ports move up at random, and wrap.
    """
    if not 1 <= ports <= MAX_INTEGER // 2:
        raise CoralQError(f"The number of ports is {ports}. Give 1 to 2**62 - 1.")
    offsets = np.random.default_rng(seed).integers(
        ports if ports > trace.ports else 1, size=len(trace.coflows)
    )
    coflows = (
        Coflow(c.id, c.arrival_s, (c.mappers + offset) % ports, (c.reducers + offset) % ports, c.flow_bytes)
        for c, offset in zip(trace.coflows, offsets, strict=True)
    )
    return Trace(ports, coflows, synthetic=True)


def joined_trace(traces: Sequence[Trace]) -> Trace:
    """One trace after another, each from the last arrival of the one before. The coflows get new ids."""
    coflows: list[Coflow] = []
    for trace in traces:
        start_s = coflows[-1].arrival_s if coflows else 0.0
        for c in trace.coflows:
            arrival_s = round(start_s + c.arrival_s, 6)
            coflows.append(Coflow(len(coflows) + 1, arrival_s, c.mappers, c.reducers, c.flow_bytes))
    return Trace(max((trace.ports for trace in traces), default=1), coflows, synthetic=True)


def _check_factor(factor: float) -> None:
    if not 1 / _MOST_FACTOR <= factor <= _MOST_FACTOR:
        raise CoralQError(f"The factor is {factor:g}. Give {1 / _MOST_FACTOR:g} to {_MOST_FACTOR:g}.")


def _moved(coflow: Coflow, arrival_s: float, factor: float = 1.0) -> Coflow:
    """A trace's file holds whole microseconds and bytes, and no flow may vanish."""
    sizes = np.ceil(coflow.flow_bytes * factor)
    return Coflow(coflow.id, round(arrival_s, 6), coflow.mappers, coflow.reducers, sizes)
