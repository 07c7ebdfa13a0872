"""The five baseline estimators. Each gives one number, capped at the request."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from coralq_predictor.history import History
from coralq_predictor.segments import Records, jobs_in
from coralq_workloads.compiling import entry_kernel
from coralq_workloads.estimator import Estimate, Estimator, Event, Job
from coralq_workloads.timeline import job_ids

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

_LONGEST_BATCH = 1000
_MAX_RATIO_JOBS = 15
_MAX_RATIO_MARGIN_S = 15 * 60
_MAX_RATIO_DOUBLES_ABOVE_S = 24 * 3600


class Request(Estimator):
    """The user's request."""

    def estimate(self, job: Job) -> Estimate:
        return Estimate.point(job.request_s)


class Oracle(Estimator):
    """The true runtime of each of a log's jobs: a bound that no real estimator reaches."""

    def __init__(self, workload: "Workload") -> None:
        self._runtimes = dict(zip(job_ids(workload), workload.clipped_runtime_s.tolist(), strict=True))

    def estimate(self, job: Job) -> Estimate:
        return Estimate.point(self._runtimes[job.job_id])


class _HistoryRule(Estimator):
    def __init__(self) -> None:
        self._history = History()
        self._ends: list[Event] = []  # The history learns a batch in little more time than one.

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        self._ends.append(Event("finished", time_s, job, runtime_s, state))
        if len(self._ends) == _LONGEST_BATCH:
            self._catch_up()

    def _apply(self, rule: Callable[[Records, Records, int, float], float], job: Job) -> Estimate:
        if self._ends:
            self._catch_up()
        history = self._history
        segment = history.segment_of(job.user)
        return Estimate.point(rule(history.rows, history.segments, segment, float(job.request_s)))

    def _catch_up(self) -> None:
        ends, self._ends = self._ends, []
        self._history.learn(ends, site=False)


class LastTwo(_HistoryRule):
    """The mean of the user's last two runtimes (Tsafrir et al.), and the request until there are two."""

    def estimate(self, job: Job) -> Estimate:
        return self._apply(_last_two, job)


class LastSimilar(LastTwo):
    """The runtime of the user's last job with the same request and size, else `LastTwo`."""

    def __init__(self) -> None:
        super().__init__()
        # The rule looks back without limit, further than `History` remembers.
        self._last: dict[tuple[str, float, int], float] = {}

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        super().finished(job, time_s, runtime_s, state)
        if runtime_s > 0:
            self._last[job.user, job.request_s, job.processors] = min(runtime_s, job.request_s)

    def estimate(self, job: Job) -> Estimate:
        runtime_s = self._last.get((job.user, job.request_s, job.processors))
        return super().estimate(job) if runtime_s is None else Estimate.point(runtime_s)


class MaxRatio(_HistoryRule):
    """The rule of CESNET's PBS hook: the request, scaled by the most that the user used lately."""

    def estimate(self, job: Job) -> Estimate:
        return self._apply(_max_ratio, job)


RULES: dict[str, Callable[[], Estimator]] = {
    "request": Request,
    "last-two": LastTwo,
    "last-similar": LastSimilar,
    "max-ratio": MaxRatio,
}


@entry_kernel
def _last_two(rows: Records, segments: Records, segment: int, request: float) -> float:
    past = jobs_in(rows, segments[segment])
    return request if len(past) < 2 else min((past[-1].runtime + past[-2].runtime) / 2, request)


@entry_kernel
def _max_ratio(rows: Records, segments: Records, segment: int, request: float) -> float:
    past = jobs_in(rows, segments[segment])
    ratio = 0.0 if len(past) else 1.0
    for job in past[-_MAX_RATIO_JOBS:]:
        ratio = max(ratio, job.runtime / job.request)
    if request > _MAX_RATIO_DOUBLES_ABOVE_S:
        ratio *= 2
    return min(request * ratio + _MAX_RATIO_MARGIN_S, request)
