"""Made-up traffic of many kinds: the family that the shipped policies learn from, and kinds to test on."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.traces.generate import check_request, check_span, heavy_tailed_trace
from coralq_emulation.traces.model import Coflow, Trace, check_size
from coralq_emulation.traces.reshape import joined_trace, scaled_trace
from coralq_emulation.units import MB, PAPER_LINK_BYTES_PER_S

_TYPICAL_FLOW_BYTES = 10 * MB
_TYPICAL_WIDTH = 16
_PARETO_CAP = 1000


@dataclass(frozen=True)
class Traffic:
    """A kind of traffic. A coflow of W flows has flows of about 10 MB × (W ÷ 16) ** `width_power` × noise."""

    width_power: float = 0.0
    noise: Literal["lognormal", "pareto", "bimodal"] = "lognormal"
    sigma: float = 1.0  # About the standard deviation of the noise's logarithm.
    large_share: float = 0.15  # Of bimodal noise.
    least_span: float = 0.0  # From 0 to 1: the higher, the wider the narrowest coflows are.
    wide_share: float | None = None  # This share spans most ports, and the rest few. None is log-uniform.
    coupling: float = 0.5  # The chance that a coflow has about as many reducers as mappers.
    incast: bool = False  # Every coflow has one or two reducers.
    reducer_sigma: float = 0.3  # Lognormal noise on each reducer's flows,
    skew: float = 0.0  # and on each flow.
    burst: float = 1.0  # The mean number of coflows that arrive almost together.
    port_power: float = 0.0  # Port p is chosen in proportion to (p + 1) ** -port_power.


_MIXED = Traffic(width_power=0.3, sigma=1.5, skew=0.3)
_LIGHT = Traffic(width_power=-0.7, sigma=0.3, least_span=0.5, reducer_sigma=0.1)
_NARROW_LARGE = Traffic(width_power=-1, sigma=1.2, skew=0.5)
_TRAFFIC = {
    "lognormal": _MIXED,
    "light": _LIGHT,
    "narrow-large": _NARROW_LARGE,
    "bimodal": Traffic(width_power=-0.8, noise="bimodal", sigma=1.5, least_span=0.4),
    "pareto": Traffic(noise="pareto", sigma=0.9, skew=0.2),
    "incast": Traffic(incast=True, sigma=1.3, skew=0.4),
    "bursty": Traffic(width_power=0.2, sigma=1.2, burst=5, port_power=0.6),
}
KINDS = ("facebook-like", *_TRAFFIC, "shifting")
# `family_trace` has nothing of these: not that mix, no Pareto tail, no bursts or favoured ports.
HELD_OUT_KINDS = ("facebook-like", "pareto", "incast", "bursty")


def traffic_trace(
    kind: str, seed: int = 0, *, ports: int = 32, coflows: int = 300, load: float = 0.6
) -> Trace:
    """A trace of one of `KINDS`. `shifting` is three kinds in turn, whose sizes differ 30-fold."""
    check_request(ports, coflows, load)
    if kind == "facebook-like":
        return heavy_tailed_trace(seed, ports=ports, coflows=coflows, load=load)
    random = np.random.default_rng(seed)
    if kind == "shifting":
        counts = [(coflows + part) // 3 for part in range(3)]
        phases = zip((_MIXED, _NARROW_LARGE, _LIGHT), (1, 1 / 3, 10), counts, strict=True)
        return joined_trace(
            [_draw(traffic, random, ports, count, load, scale) for traffic, scale, count in phases if count]
        )
    return _draw(_TRAFFIC[check_kind(kind)], random, ports, coflows, load, 1.0)


def check_kind(kind: str) -> str:
    if kind not in KINDS:
        raise CoralQError(f"{kind!r} is not a kind of traffic. Choose from {', '.join(KINDS)}.")
    return kind


def family_trace(seed: int = 0, *, coflows: int = 80, most_ports: float = 2**5.5) -> Trace:
    """A trace of a random kind, load and number of ports, at a scale from 0.01 to 10. One in four shifts."""
    if not 6 <= most_ports < math.inf:
        raise CoralQError(f"The family's fabrics have 6 ports or more, so {most_ports:g} cannot be the most.")
    random = np.random.default_rng(seed)
    ports, load = round(2 ** random.uniform(2.5, math.log2(most_ports))), random.uniform(0.3, 0.9)
    check_request(ports, coflows, load)
    first = _random_traffic(random)
    if random.random() < 0.75 or coflows < 2:
        trace = _draw(first, random, ports, coflows, load, 1.0)
    else:
        second = _random_traffic(random) if random.random() < 0.5 else first
        scale = 10 ** random.uniform(-1.5, 1.5)
        before = _draw(first, random, ports, coflows // 2, load, 1.0)
        trace = joined_trace([before, _draw(second, random, ports, (coflows + 1) // 2, load, scale)])
    return scaled_trace(trace, 10 ** random.uniform(-2, 1))


def long_family_trace(seed: int) -> Trace:
    """What thresholds learn from: long enough for a history to fill, and on few ports, to be quick."""
    return family_trace(seed, coflows=200, most_ports=20)


def _random_traffic(random: np.random.Generator) -> Traffic:
    traffic = Traffic(
        width_power=max(-1, random.uniform(-1.4, 0.8)),
        noise="bimodal" if random.random() < 0.2 else "lognormal",
        sigma=random.uniform(0.2, 2.2),
        large_share=random.uniform(0.08, 0.5),
        least_span=max(0, random.uniform(-0.8, 0.8)),
        coupling=random.random(),
        reducer_sigma=max(0, random.uniform(-0.2, 0.7)),
        skew=max(0, random.uniform(-0.7, 1.1)),
    )
    return replace(traffic, wide_share=random.uniform(0.08, 0.5)) if random.random() < 0.35 else traffic


def _draw(
    traffic: Traffic, random: np.random.Generator, ports: int, coflows: int, load: float, scale: float
) -> Trace:
    counts = _endpoint_counts(traffic, random, ports, coflows)
    widths = counts.prod(axis=1)
    check_size(coflows, int(widths.sum()))
    typical = _TYPICAL_FLOW_BYTES * scale * (widths / _TYPICAL_WIDTH) ** traffic.width_power
    typical *= _noise(traffic, random, coflows)
    popularity = np.arange(1.0, ports + 1) ** -traffic.port_power
    shapes = []
    for (mappers, reducers), flow_bytes in zip(counts.tolist(), typical, strict=True):
        senders, receivers = np.argsort(random.exponential(size=(2, ports)) / popularity)
        sizes = flow_bytes * random.lognormal(0, traffic.reducer_sigma, (reducers, 1))
        sizes = sizes * random.lognormal(0, traffic.skew, (reducers, mappers))
        shapes.append((np.sort(senders[:mappers]), np.sort(receivers[:reducers]), np.ceil(sizes)))
    span_s = sum(sizes.sum() for _, _, sizes in shapes) / (load * ports * PAPER_LINK_BYTES_PER_S)
    check_span(span_s)
    gaps = random.exponential(size=coflows) * np.where(random.random(coflows) < 1 / traffic.burst, 1, 0.01)
    arrivals_s = np.round((gaps.cumsum() - gaps[0]) * span_s / gaps.sum(), 6)
    return Trace(
        ports, (Coflow(n + 1, arrivals_s[n], *shape) for n, shape in enumerate(shapes)), synthetic=True
    )


def _endpoint_counts(
    traffic: Traffic, random: np.random.Generator, ports: int, coflows: int
) -> NDArray[np.int64]:
    """A row for each coflow: its numbers of mappers and of reducers."""
    spans = random.random((coflows, 2))  # From 0, for one port, to 1, for all.
    coupled = random.random(coflows) < traffic.coupling
    spans[coupled, 1] = np.clip(spans[coupled, 0] + random.normal(0, 0.1, coupled.sum()), 0, 1)
    spans = traffic.least_span + (1 - traffic.least_span) * spans
    if traffic.wide_share is not None:
        wide = random.random((coflows, 1)) < traffic.wide_share
        spans = np.where(wide, 1 - 0.35 * spans**2, 0.5 * spans)
    counts = np.floor((ports + 1) ** spans).astype(np.int64)
    if traffic.incast:
        counts[:, 1] = random.integers(1, 2, coflows, endpoint=True)
    return np.minimum(counts, ports)


def _noise(traffic: Traffic, random: np.random.Generator, count: int) -> NDArray[np.float64]:
    if traffic.noise == "pareto":
        return np.minimum(np.exp(random.exponential(traffic.sigma, count)), _PARETO_CAP) / math.e
    if traffic.noise == "bimodal":
        share = traffic.large_share
        gap = traffic.sigma / math.sqrt(share * (1 - share))
        return np.exp(gap * ((random.random(count) < share) - 0.5) + random.normal(0, 0.25, count))
    return random.lognormal(0, traffic.sigma, count)
