"""Where a replay's estimates come from: an estimator in the loop, or numbers that are known beforehand."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload
from coralq_workloads.timeline import EVENT, Answers, Listener, Tell, Timeline, follow


@dataclass(frozen=True)
class Feed:
    """A replay writes events into `log`, and `tell` passes them on and fills in the answers.

    With no estimator, the log is empty and every answer is already there.
    """

    answers: Answers
    log: Timeline
    tell: Tell | None

    def column(self, wanted: int) -> int:
        """Where `answers` holds the ESTIMATE, the UPPER bound or the RANK."""
        return wanted if self.tell else 0

    def scored_s(self, wanted: int, workload: Workload) -> NDArray[np.float64]:
        return np.clip(self.answers[:, self.column(wanted)], 0, workload.jobs["request_s"].to_numpy(float))


def open_feed(
    workload: Workload, estimator: Listener | ArrayLike | None, columns: Iterable[int], events: int
) -> Feed:
    """The log has room for `events`. An estimator is asked only for `columns`."""
    if isinstance(estimator, Listener):
        log = np.empty(events, EVENT)
        tell, answers = follow(estimator, workload, log, columns)
        return Feed(answers, log, tell)
    return Feed(known_estimates(workload, estimator).reshape(-1, 1), np.empty(0, EVENT), None)


def known_estimates(workload: Workload, given: ArrayLike | None) -> NDArray[np.float64]:
    """One number a job. None stands for the users' requests."""
    estimates = np.array(workload.jobs["request_s"] if given is None else given, float)
    if estimates.shape != (len(workload),):
        raise CoralQError(f"{workload.name} has {len(workload)} jobs, but {estimates.size} estimates came.")
    if np.isnan(estimates).any():
        job_id = workload.jobs["job_id"].iloc[int(np.isnan(estimates).argmax())]
        raise CoralQError(f"{workload.name}: the estimate for job {job_id} is not a number.")
    return estimates
