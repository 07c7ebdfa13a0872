"""Blending the plan with the trees, and calibrating both the forecast and its bound, on the record so far."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coralq_studies.starts.ledger import COVERAGE, SHORTEST_WAIT_S, Floats, scaled, unscaled

# Past forecasts, oldest first. Each pair is a likely wait and a bound, as `scaled` gives them.
Record: TypeAlias = NDArray[Any]
ENTRY = np.dtype(
    [
        ("made_s", "f8"),
        ("waited_s", "f8"),  # By then.
        ("plan", "f8", 2),
        ("trees", "f8", 2),  # The plan's, while there are no trees.
        ("start_s", "f8"),  # As in the ledger.
        ("end_s", "f8"),
    ]
)
_WEIGHTS = np.linspace(0, 1, 11)
_FIRST_WEIGHT = 0.7  # Of the plan.
_FIRST_MARGIN = 0.7  # A plan foresees no surprises, so at first its bound is about doubled.
_PRIOR_ENTRIES = 60  # The first values count as much as this many outcomes.


class Waits(NamedTuple):
    """From now."""

    forecast_s: Floats
    upper_s: Floats


@dataclass(frozen=True)
class Blend:
    """The first two are for jobs that the plan starts soon, and for the others. The last is for jobs that
    have just arrived, and for the others.
    """

    weights: Floats
    shifts: Floats
    margins: Floats

    @classmethod
    def fit(cls, record: Record, now_s: float) -> "Blend":
        """A job that still waits, or gave up, counts as having waited at least that long."""
        started = record["start_s"] < now_s
        waits = scaled(
            np.where(started, record["start_s"], np.minimum(record["end_s"], now_s)) - record["made_s"]
        )
        blend = cls(np.zeros(2), np.zeros(2), np.zeros(2))
        for group in range(2):
            own = _by_plan(record) == group
            blend.weights[group] = _best_weight(record[own & started], waits[own & started])
            misses = (waits - blend._mix(record)[:, 0])[own]
            blend.shifts[group] = _towards(0.0, misses, started[own], 0.5)
        for group in range(2):
            own = _by_age(record) == group
            misses = (waits - blend._mix(record)[:, 1])[own]
            blend.margins[group] = _towards(_FIRST_MARGIN, misses, started[own], COVERAGE)
        return blend

    def waits(self, entries: Record) -> Waits:
        likely, bound = self._mix(entries).T
        likely = likely + self.shifts[_by_plan(entries)]
        return Waits(unscaled(likely), unscaled(np.maximum(bound + self.margins[_by_age(entries)], likely)))

    def _mix(self, entries: Record) -> Floats:
        weights = self.weights[_by_plan(entries), None]
        mixed: Floats = weights * entries["plan"] + (1 - weights) * entries["trees"]
        return mixed


def _by_plan(entries: Record) -> NDArray[np.intp]:
    return np.asarray(entries["plan"][:, 0] > scaled(SHORTEST_WAIT_S), np.intp)


def _by_age(entries: Record) -> NDArray[np.intp]:
    return np.asarray(entries["waited_s"] > SHORTEST_WAIT_S, np.intp)


def _best_weight(entries: Record, waits: Floats) -> float:
    plan, trees = entries["plan"][:, 0], entries["trees"][:, 0]
    errors = np.abs(_WEIGHTS[:, None] * plan + (1 - _WEIGHTS[:, None]) * trees - waits).sum(axis=1)
    return float(_WEIGHTS[np.argmin(errors + _PRIOR_ENTRIES * (_WEIGHTS - _FIRST_WEIGHT) ** 2)])


def _towards(first: float, values: Floats, exact: NDArray[np.bool_], level: float) -> float:
    """From `first` towards the quantile, as the exact values grow in number."""
    if not (count := int(exact.sum())):
        return first
    return first + (censored_quantile(values, exact, level) - first) * count / (count + _PRIOR_ENTRIES)


def censored_quantile(values: Floats, exact: NDArray[np.bool_], level: float) -> float:
    """Kaplan and Meier's estimate, where a value that is not exact is a lower bound."""
    order = np.lexsort((~exact, values))
    beyond = np.cumprod(1 - exact[order] / np.arange(len(values), 0, -1))
    return float(values[order[min(int(np.sum(beyond > 1 - level)), len(values) - 1)]])
