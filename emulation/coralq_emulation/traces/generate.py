"""Seeded traces: heavy-tailed ones from nothing, and LightTail and perturbed copies of a given one."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.traces.model import MAX_ARRIVAL_S, MAX_FLOWS, Coflow, Trace, check_size
from coralq_emulation.units import MB, PAPER_LINK_BYTES_PER_S

LIGHT_TAIL_COFLOWS = 100
LIGHT_TAIL_LEAST_BYTES = 1000 * MB
_PAIRS_PER_FLOW = 10  # Of a coflow's possible pairs of ports, about a tenth become flows.


class _Kind(NamedTuple):
    share: float
    wide: bool
    flow_mb: tuple[float, float]  # A coflow's typical flow is log-uniform between these.


# The mix of the paper's Table 1: SN, LN, SW and LW.
_KINDS = (
    _Kind(0.60, wide=False, flow_mb=(0.3, 2.5)),
    _Kind(0.16, wide=False, flow_mb=(6, 250)),
    _Kind(0.12, wide=True, flow_mb=(0.3, 2)),
    _Kind(0.12, wide=True, flow_mb=(5, 400)),
)


def heavy_tailed_trace(
    seed: int = 0,
    *,
    ports: int = 150,
    coflows: int = 500,
    load: float = 0.5,
    link_bytes_per_s: float = PAPER_LINK_BYTES_PER_S,
) -> Trace:
    """Many small shuffles and a few huge ones, with Poisson arrivals that fill `load` of the fabric."""
    check_request(ports, coflows, load)
    random = np.random.default_rng(seed)
    # Each kind gets its exact share, so that a short trace has a tail too.
    bounds = np.cumsum([kind.share for kind in _KINDS])
    kinds = random.permutation(np.searchsorted(bounds, (np.arange(coflows) + 0.5) / coflows))
    shapes = [_draw_shuffle(random, _KINDS[kind], ports) for kind in kinds]
    total_bytes = sum(flow_bytes.sum() * mappers.size for mappers, _, flow_bytes in shapes)
    span_s = total_bytes / (load * ports * link_bytes_per_s)
    check_span(span_s)
    arrivals_s = np.sort(random.uniform(0, span_s, coflows))
    arrivals_s = np.round(arrivals_s - arrivals_s[0], 3)
    return Trace(
        ports, (Coflow(n + 1, arrivals_s[n], *shape) for n, shape in enumerate(shapes)), synthetic=True
    )


def light_tail_trace(trace: Trace, seed: int = 0) -> Trace:
    """The paper's LightTail: the first 100 coflows, resized at random to the sizes of 1,000 MB or more."""
    large = [size for coflow in trace.coflows if (size := coflow.total_bytes) >= LIGHT_TAIL_LEAST_BYTES]
    if not large:
        raise CoralQError(
            "LightTail draws sizes from coflows of 1,000 MB or more. Give a trace that has some."
        )
    random = np.random.default_rng(seed)
    return Trace(
        trace.ports,
        (
            _resized(coflow, coflow.id, coflow.arrival_s, random.choice(large) / coflow.total_bytes)
            for coflow in trace.coflows[:LIGHT_TAIL_COFLOWS]
        ),
        synthetic=True,
    )


def perturbed_trace(trace: Trace, seed: int = 0, *, sigma: float = 0.5) -> Trace:
    """Deal the coflows to the same arrival times in a random order, and scale each by lognormal noise."""
    _check_sigma(sigma)
    random = np.random.default_rng(seed)
    order = random.permutation(len(trace.coflows))
    factors = random.lognormal(0, sigma, len(order))
    return Trace(
        trace.ports,
        (
            _resized(trace.coflows[source], slot.id, slot.arrival_s, factor)
            for slot, source, factor in zip(trace.coflows, order, factors, strict=True)
        ),
        synthetic=True,
    )


def skewed_trace(trace: Trace, seed: int = 0, *, sigma: float = 0.5) -> Trace:
    """Make the flows into each reducer unequal, by lognormal noise on each. The reducer's total stays."""
    _check_sigma(sigma)
    random = np.random.default_rng(seed)

    def skew(coflow: Coflow) -> Coflow:
        noisy = coflow.flow_bytes * random.lognormal(0, sigma, coflow.flow_bytes.shape)
        noisy_totals = noisy.sum(axis=1, keepdims=True)
        noisy *= coflow.flow_bytes.sum(axis=1, keepdims=True) / np.where(noisy_totals > 0, noisy_totals, 1)
        return Coflow(coflow.id, coflow.arrival_s, coflow.mappers, coflow.reducers, np.ceil(noisy))

    return Trace(trace.ports, map(skew, trace.coflows), synthetic=True)


def check_request(ports: int, coflows: int, load: float) -> None:
    """Refuse to generate a trace that would pass the limits."""
    if ports < 1 or coflows < 1 or not 0 < load < math.inf:
        raise CoralQError("The numbers of ports and coflows, and the load, must be more than 0.")
    check_size(coflows)
    if coflows * ports**2 > _PAIRS_PER_FLOW * MAX_FLOWS:
        raise CoralQError(
            f"That would be more than the {MAX_FLOWS:,} flows that a trace may have. "
            "Give fewer ports or fewer coflows."
        )


def check_span(span_s: float) -> None:
    if not span_s <= MAX_ARRIVAL_S:
        raise CoralQError(
            f"The arrivals would span {span_s:.3g} s, and a trace may span {MAX_ARRIVAL_S:g} s. "
            "Give a higher load, or smaller sizes."
        )


def _check_sigma(sigma: float) -> None:
    if not 0 <= sigma <= 3:
        raise CoralQError(f"The noise's σ is {sigma}. Give a number from 0 to 3.")


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _draw_shuffle(
    random: np.random.Generator, kind: _Kind, ports: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return the mappers, the reducers, and a column with the size of each reducer's flows."""
    if kind.wide:
        # Half of the wide shuffles span most of the fabric, as a cluster's largest jobs do.
        least = 0.75 * ports if random.random() < 0.5 else min(8, ports / 2)
        counts = [math.ceil(_log_uniform(random, least, ports)) for _ in range(2)]
    else:
        counts = [int(_log_uniform(random, 1, min(8, ports / 2 + 1))) for _ in range(2)]
    mappers, reducers = (np.sort(random.choice(ports, min(count, ports), replace=False)) for count in counts)
    flow_mb = _log_uniform(random, *kind.flow_mb) * random.lognormal(0, 0.35, (reducers.size, 1))
    return mappers, reducers, np.ceil(flow_mb) * MB


def _resized(coflow: Coflow, new_id: int, arrival_s: float, factor: float) -> Coflow:
    """Scale every flow. Whole megabytes stay whole, so that the plain file format still holds them."""
    sizes = coflow.flow_bytes
    if (sizes == sizes[:, :1]).all():
        sizes = sizes[:, :1]  # As in most traces, each reducer's flows are equal, so one stands for all.
    grain = 1 if (sizes & (MB - 1)).any() else MB
    grains = np.maximum(np.rint(sizes * (factor / grain)), sizes > 0)
    return Coflow(new_id, arrival_s, coflow.mappers, coflow.reducers, grains * grain)
