"""A figure over jittered replays."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from coralq_backfill_sim import Metrics

SLOWDOWN = "mean_bounded_slowdown"
# A gain, and the costs that must stand beside it. Each is a field of `Metrics`.
FIGURES = (SLOWDOWN, "mean_wait_s", "max_wait_s", "wide_mean_wait_s")
SITE_FIGURES = (*FIGURES[:2], "p99_wait_s", *FIGURES[2:], "light_users_mean_wait_s")


@dataclass(frozen=True)
class Range:
    """It shows the replay's own noise. It is no confidence interval."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Range | None":
        return cls(median(values), min(values), max(values)) if values else None


def values_of(repeats: Sequence[Metrics], figure: str) -> list[float]:
    """Empty where the figure is absent, as that of wide jobs is in a log with none."""
    values = [getattr(metrics, figure) for metrics in repeats]
    return [] if None in values else values


def ranges_of(repeats: Sequence[Metrics], figures: Sequence[str] = FIGURES) -> dict[str, Range | None]:
    return {figure: Range.of(values_of(repeats, figure)) for figure in figures}


def ratios_of(ours: Sequence[Metrics], baseline: Sequence[Metrics], figure: str) -> list[float]:
    """To the baseline of the same repeat. Empty where either figure is absent, or the baseline's zero."""
    above, below = values_of(ours, figure), values_of(baseline, figure)
    return [a / b for a, b in zip(above, below, strict=True)] if above and below and all(below) else []


def plain(ranges: Mapping[str, Range | None]) -> dict[str, Any]:
    """As JSON holds them."""
    return {figure: found and asdict(found) for figure, found in ranges.items()}
