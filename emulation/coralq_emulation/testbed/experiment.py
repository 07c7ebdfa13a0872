"""Running several policies on one trace, repeatedly, beside the simulator's predictions."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, TypeVar, cast

from coralq_common.errors import CoralQError
from coralq_emulation.orders import Order, OrderSource, check_order
from coralq_emulation.policies import Policy, Source
from coralq_emulation.results import Run
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.scaling import Scaling
from coralq_emulation.testbed.session import Measurement, Session
from coralq_emulation.thresholds import ThresholdSource, check_thresholds, is_asked_at_arrivals

_RETRY_S = 1.0

_Answer = TypeVar("_Answer")


class SteadySource:
    """Keeps the last thresholds or order while `source` fails with one of `errors`, or answers with nonsense.

    `missed_steps` counts the times that it did so. `warn` hears when that starts and when it ends.
    """

    def __init__(
        self, source: Source, errors: tuple[type[Exception], ...], warn: Callable[[str], None]
    ) -> None:
        self._source, self._warn = source, warn
        self._errors: tuple[type[Exception], ...] = (*errors, CoralQError)
        self._last: Any = None
        self._retry_at: float | None = None
        self.at_arrivals, self.needs_flows = (
            is_asked_at_arrivals(source),
            getattr(source, "needs_flows", True),
        )
        self.missed_steps = 0

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        source = cast(ThresholdSource, self._source)
        return self._latest("thresholds", lambda: check_thresholds(source.thresholds(snapshot)))

    def order(self, snapshot: Snapshot, /) -> Order:
        """Coflows that arrived since the last answer come last."""
        source, active = cast(OrderSource, self._source), [coflow.id for coflow in snapshot.coflows]
        order = self._latest("order", lambda: check_order(source.order(snapshot), active))
        return order if self._retry_at is None else Order([each for each in order.ids if each in active])

    def _latest(self, what: str, ask: Callable[[], _Answer]) -> _Answer:
        if self._retry_at is None or time.monotonic() >= self._retry_at:
            try:
                self._last = ask()
            except self._errors as error:
                if self._last is None:
                    raise
                if self._retry_at is None:
                    self._warn(f"Warning: keeping the last {what} until the daemon answers again. {error}")
                self._retry_at = time.monotonic() + _RETRY_S
            else:
                if self._retry_at is not None:
                    self._warn("The daemon answers again.")
                self._retry_at = None
        self.missed_steps += self._retry_at is not None
        return cast(_Answer, self._last)


@dataclass
class Series:
    """One policy's runs. `make` gives each its policy, and `missed_steps` counts its stale answers."""

    make: Callable[[], Policy]
    predicted: Run
    runs: list[Measurement] = field(default_factory=list)
    missed_steps: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.predicted.policy

    @property
    def mean_cct_s(self) -> float:
        """The median, over the runs, of the mean over the coflows."""
        return median(run.mean_cct_s for run in self.runs)

    @property
    def p95_cct_s(self) -> float:
        return median(run.p95_cct_s for run in self.runs)

    @property
    def middle_run(self) -> Measurement:
        return sorted(self.runs, key=lambda run: run.mean_cct_s)[(len(self.runs) - 1) // 2]

    @property
    def simulator_error(self) -> float:
        return self.predicted.mean_cct_s / self.mean_cct_s - 1


def predict(scaling: Scaling, make: Callable[[], Policy]) -> Series:
    """Simulate a policy. Its series has no runs yet."""
    from coralq_emulation.running import simulate  # numba takes a while to load.

    policy = make()
    predicted = simulate(scaling.trace, policy, scaling.fabric)
    if _missed_steps(policy):
        raise CoralQError("The daemon failed before the first run. Check it with `coralq status`.")
    return Series(make, predicted)


def predicted_duration_s(scaling: Scaling, series: Series) -> float:
    arrivals_s = [coflow.arrival_s for coflow in scaling.trace.coflows]
    return float((series.predicted.cct_s + arrivals_s).max())


def measure(
    session: Session,
    scaling: Scaling,
    all_series: Sequence[Series],
    *,
    repeats: int,
    deadline_s: float | None = None,
    slowness: float = 1.0,
    on_run: Callable[[Series], None] = lambda series: None,
) -> None:
    """Add the runs to `all_series`, so that those before a failure are kept.

    Each round runs every policy once, and starts one policy later than the last, so that a change in the
    machine's load favours none. `slowness` is the real time over the ideal one, as calibrated.
    """
    for repeat in range(repeats):
        first = repeat % len(all_series)
        for series in (*all_series[first:], *all_series[:first]):
            expected_s = predicted_duration_s(scaling, series) * max(slowness, 1)
            policy = series.make()
            missed_before = _missed_steps(policy)
            try:
                run = session.replay(
                    scaling.trace,
                    policy,
                    step_s=scaling.fabric.step_s,
                    deadline_s=deadline_s or 4 * expected_s + 15 * session.patience,
                )
            except RunError as error:
                raise RunError(f"in run {repeat + 1} of {series.name}, {error}") from None
            series.runs.append(run)
            series.missed_steps.append(_missed_steps(policy) - missed_before)
            on_run(series)


def _missed_steps(policy: Policy) -> int:
    return policy.source.missed_steps if isinstance(policy.source, SteadySource) else 0
