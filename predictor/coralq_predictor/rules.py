"""The five baseline estimators. Each gives one number, capped at the request."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from numba import njit

from coralq_predictor.history import History, Records
from coralq_workloads.estimator import Estimate, Estimator, Job
from coralq_workloads.timeline import job_records

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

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
        ids = (job.job_id for job in job_records(workload))
        self._runtimes = dict(zip(ids, workload.clipped_runtime_s.tolist(), strict=True))

    def estimate(self, job: Job) -> Estimate:
        return Estimate.point(self._runtimes[job.job_id])


class _HistoryRule(Estimator):
    def __init__(self) -> None:
        self._history = History()

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        self._history.finished(job, time_s, runtime_s, state)

    def _past(self, job: Job) -> Records:
        return self._history.of(job.user).finished.latest()


class LastTwo(_HistoryRule):
    """The mean of the user's last two runtimes (Tsafrir et al.), and the request until there are two."""

    def estimate(self, job: Job) -> Estimate:
        return Estimate.point(_last_two(self._past(job), float(job.request_s)))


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
        return Estimate.point(_max_ratio(self._past(job), float(job.request_s)))


RULES: dict[str, Callable[[], Estimator]] = {
    "request": Request,
    "last-two": LastTwo,
    "last-similar": LastSimilar,
    "max-ratio": MaxRatio,
}


@njit(cache=True)
def _last_two(past: Records, request: float) -> float:
    return request if len(past) < 2 else min((past[-1].runtime + past[-2].runtime) / 2, request)


@njit(cache=True)
def _max_ratio(past: Records, request: float) -> float:
    ratio = 0.0 if len(past) else 1.0
    for job in past[-_MAX_RATIO_JOBS:]:
        ratio = max(ratio, job.runtime / job.request)
    if request > _MAX_RATIO_DOUBLES_ABOVE_S:
        ratio *= 2
    return min(request * ratio + _MAX_RATIO_MARGIN_S, request)
