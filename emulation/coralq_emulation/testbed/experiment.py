"""Running several policies on one trace, repeatedly, beside the simulator's predictions."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from coralq_common.errors import CoralQError
from coralq_emulation.policies import Policy
from coralq_emulation.results import Run
from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.scaling import Scaling
from coralq_emulation.testbed.session import Measurement, Session
from coralq_emulation.thresholds import Snapshot, ThresholdSource, check_thresholds

_RETRY_S = 1.0


class SteadySource:
    """Keeps the last thresholds while `source` fails with one of `errors`, or answers with nonsense.

    `missed_steps` counts the steps that got the old ones. `warn` hears when that starts and when it ends.
    """

    def __init__(
        self, source: ThresholdSource, errors: tuple[type[Exception], ...], warn: Callable[[str], None]
    ) -> None:
        self._source, self._warn = source, warn
        self._errors: tuple[type[Exception], ...] = (*errors, CoralQError)
        self._last: Sequence[float] = ()
        self._retry_at: float | None = None
        self.missed_steps = 0

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        if self._retry_at is None or time.monotonic() >= self._retry_at:
            self._ask(snapshot)
        self.missed_steps += self._retry_at is not None
        return self._last

    def _ask(self, snapshot: Snapshot) -> None:
        try:
            self._last = check_thresholds(self._source.thresholds(snapshot))
        except self._errors as error:
            if not self._last:
                raise
            if self._retry_at is None:
                self._warn(f"Warning: keeping the last thresholds until the daemon answers again. {error}")
            self._retry_at = time.monotonic() + _RETRY_S
        else:
            if self._retry_at is not None:
                self._warn("The daemon answers again.")
            self._retry_at = None


@dataclass
class Series:
    """One policy's runs. `missed_steps` has a count for each: the steps that got no fresh thresholds."""

    policy: Policy
    predicted: Run
    runs: list[Measurement] = field(default_factory=list)
    missed_steps: list[int] = field(default_factory=list)


def predict(scaling: Scaling, policies: Sequence[Policy]) -> list[Series]:
    """Simulate each policy. Its series has no runs yet."""
    from coralq_emulation.simulator.simulation import simulate  # numba takes a while to load.

    series = [Series(policy, simulate(scaling.trace, policy, scaling.fabric)) for policy in policies]
    for each in series:
        if _missed_steps(each.policy):
            raise CoralQError("The daemon failed before the first run. Check it with `coralq status`.")
    return series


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
            missed_before = _missed_steps(series.policy)
            try:
                run = session.replay(
                    scaling.trace,
                    series.policy,
                    step_s=scaling.fabric.step_s,
                    deadline_s=deadline_s or 4 * expected_s + 15 * session.patience,
                )
            except RunError as error:
                raise RunError(f"in run {repeat + 1} of {series.policy.name}, {error}") from None
            series.runs.append(run)
            series.missed_steps.append(_missed_steps(series.policy) - missed_before)
            on_run(series)


def _missed_steps(policy: Policy) -> int:
    return policy.source.missed_steps if isinstance(policy.source, SteadySource) else 0
