"""A figure over jittered replays."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from coralq_backfill_sim import Metrics

SLOWDOWN = "mean_bounded_slowdown"
# A gain, and the costs that must stand beside it. Each is a field of `Metrics`.
FIGURES = (SLOWDOWN, "mean_wait_s", "max_wait_s", "wide_mean_wait_s")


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


def ranges_of(repeats: Sequence[Metrics]) -> dict[str, Range | None]:
    return {figure: Range.of(values_of(repeats, figure)) for figure in FIGURES}
