"""Fitting a trace to the testbed: fewer ports, fewer bytes and less time, at the same load."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coralq_common.errors import CoralQError, option
from coralq_emulation.fabric import Fabric
from coralq_emulation.snapshot import ActiveCoflow, FinishedCoflow, Snapshot
from coralq_emulation.testbed.session import fabric_of
from coralq_emulation.testbed.settings import STEP_S, Settings
from coralq_emulation.thresholds import ThresholdSource, rising
from coralq_emulation.traces.model import Coflow, Trace

LONGEST_RUN_S = 10_000
SHORTEST_STEP_S = 0.01

_SCALE_ABOVE_S = 30.0
_DEFAULT_DURATION_S = 20.0
_PAPER = Fabric()


@dataclass(frozen=True)
class Scaling:
    """How `original` became `trace`, which runs on `fabric`.

    Through `ScaledSource`, a threshold source goes on seeing the original, on `source_fabric`, and what it
    returns is scaled like the sizes. So a policy that was trained on the original needs no change.
    """

    original: Trace
    trace: Trace
    fabric: Fabric
    source_fabric: Fabric
    size_factor: float
    time_factor: float
    moved_flows: int

    @property
    def scaled(self) -> bool:
        return self.source_fabric != self.fabric


def fit(
    trace: Trace, settings: Settings, *, duration_s: float | None = None, step_s: float | None = None
) -> Scaling:
    """Fold the trace onto the hosts. Scale it if `duration_s` is given, or if it would run too long.

    A trace that is scaled is taken to be made for the paper's fabric. A `duration_s` of 0 forbids scaling.
    """
    folded, moved = _fold(trace, settings.hosts)
    unscaled_s = least_duration_s(folded, settings.payload_bytes_per_s)
    if duration_s is None:
        duration_s = 0 if unscaled_s <= _SCALE_ABOVE_S else _DEFAULT_DURATION_S
    if duration_s == 0:
        if unscaled_s > LONGEST_RUN_S:
            raise CoralQError(
                f"Unscaled, each run of the trace would take {unscaled_s:,.0f} s, and the limit is "
                f"{LONGEST_RUN_S:,} s. Give a {option('duration_s')} above 0."
            )
        fabric = fabric_of(settings, STEP_S if step_s is None else step_s)
        return Scaling(trace, folded, fabric, fabric, 1.0, 1.0, moved)

    # Each host stands for several ports, and so for their capacity together.
    host_bytes_per_s = _PAPER.link_bytes_per_s * max(trace.ports / settings.hosts, 1)
    time_factor = duration_s / least_duration_s(folded, host_bytes_per_s)
    size_factor = time_factor * settings.payload_bytes_per_s / host_bytes_per_s
    coflows = (
        Coflow(c.id, c.arrival_s * time_factor, c.mappers, c.reducers, np.ceil(c.flow_bytes * size_factor))
        for c in folded.coflows
    )
    if step_s is None:
        step_s = min(max(_PAPER.step_s * time_factor, SHORTEST_STEP_S), duration_s)
    fabric = fabric_of(settings, step_s)
    scaled = Trace(settings.hosts, coflows, synthetic=trace.synthetic)
    return Scaling(trace, scaled, fabric, _PAPER, size_factor, time_factor, moved)


def least_duration_s(trace: Trace, link_bytes_per_s: float) -> float:
    """When the last link would be done, if no link ever waited for another."""
    sending_s, receiving_s = np.zeros(trace.ports), np.zeros(trace.ports)
    for coflow in trace.coflows:
        for busy_until_s, ports, axis in ((sending_s, coflow.mappers, 0), (receiving_s, coflow.reducers, 1)):
            np.maximum(busy_until_s, coflow.arrival_s, out=busy_until_s)
            np.add.at(busy_until_s, ports, coflow.flow_bytes.sum(axis, dtype=np.float64) / link_bytes_per_s)
    return float(max(sending_s.max(), receiving_s.max()))


class ScaledSource:
    """Shows `source` the coflows at their original scale, and scales its thresholds to the testbed.

    The original's flows are joined in the testbed, so it sees nothing of single flows and ports.
    """

    needs_flows = False

    def __init__(self, source: ThresholdSource, scaling: Scaling) -> None:
        self._source, self._scaling = source, scaling
        self._widths = {coflow.id: coflow.width for coflow in scaling.original.coflows}

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        scaling, fabric = self._scaling, self._scaling.source_fabric
        coflows = tuple(
            ActiveCoflow(
                c.id,
                self._widths[c.id],
                c.sent_bytes / scaling.size_factor,
                c.duration_s / scaling.time_factor,
            )
            for c in snapshot.coflows
        )
        history, just_finished = (
            tuple(map(self._as_original, ended)) for ended in (snapshot.history, snapshot.just_finished)
        )
        original = Snapshot(
            coflows, scaling.original.ports, fabric.link_bytes_per_s, fabric.step_s, history, just_finished
        )
        return rising(size * scaling.size_factor for size in self._source.thresholds(original))

    def _as_original(self, ended: FinishedCoflow) -> FinishedCoflow:
        total_bytes = max(ended.total_bytes / self._scaling.size_factor, 1)
        cct_s = ended.cct_s / self._scaling.time_factor
        return FinishedCoflow(ended.id, self._widths[ended.id], total_bytes, cct_s)


def _fold(trace: Trace, hosts: int) -> tuple[Trace, int]:
    """Put port p on host p mod `hosts`, join each coflow's flows between two hosts, and start at time 0.

    A flow within a host would bypass the links, so the next host sends it. Also return how many those are.
    """
    coflows, moved = [], 0
    first_s = trace.coflows[0].arrival_s
    for coflow in trace.coflows:
        receivers, senders = np.meshgrid(coflow.reducers % hosts, coflow.mappers % hosts, indexing="ij")
        local = senders == receivers
        moved += int(np.count_nonzero(coflow.flow_bytes[local]))
        sizes = np.zeros((hosts, hosts))
        np.add.at(sizes, (receivers, (senders + local) % hosts), coflow.flow_bytes)
        reducers, mappers = np.flatnonzero(sizes.any(axis=1)), np.flatnonzero(sizes.any(axis=0))
        coflows.append(
            Coflow(coflow.id, coflow.arrival_s - first_s, mappers, reducers, sizes[np.ix_(reducers, mappers)])
        )
    return Trace(hosts, coflows, synthetic=trace.synthetic), moved
