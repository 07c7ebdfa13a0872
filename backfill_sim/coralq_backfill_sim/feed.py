"""Where a replay's estimates come from: an estimator in the loop, or numbers that are known beforehand."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_backfill_sim.debts import Debts, after_loss_s
from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload
from coralq_workloads.timeline import (
    EVENT,
    RANK,
    REVISED,
    STARTED,
    SUBMITTED,
    Answers,
    Listener,
    Tell,
    Timeline,
    follow,
)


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


def with_debts(feed: Feed, workload: Workload, kinds: NDArray[np.int64]) -> Feed:
    """Let each rank bear its user's loss. Jobs of one of the `kinds` all wait with their latest answer."""
    if not (tell := feed.tell):
        return feed
    users, sizes, requests_s = (workload.jobs[name].tolist() for name in ("user", "processors", "request_s"))
    events, times_s, rows = (feed.log[field].data for field in ("kind", "time", "row"))
    debts, ranks_s, kind_of = Debts(), feed.answers[:, RANK], kinds.tolist()
    latest_s: dict[int, float] = {}

    def tell_with_debts(first: int, stop: int) -> None:
        tell(first, stop)
        for at in range(first, stop):
            event, time_s, row = events[at], times_s[at], rows[at]
            if event in (SUBMITTED, REVISED):
                rank_s = latest_s[kind_of[row]] = float(ranks_s[row])
                ranks_s[row] = after_loss_s(rank_s, requests_s[row], debts.loss_percent(users[row], time_s))
            elif event == STARTED:
                debts.started(row, users[row], time_s, sizes[row], latest_s[kind_of[row]], requests_s[row])
            else:
                debts.ended(row, time_s)

    return replace(feed, tell=tell_with_debts)


def known_estimates(workload: Workload, given: ArrayLike | None) -> NDArray[np.float64]:
    """One number a job. None stands for the users' requests."""
    estimates = np.array(workload.jobs["request_s"] if given is None else given, float)
    if estimates.shape != (len(workload),):
        raise CoralQError(f"{workload.name} has {len(workload)} jobs, but {estimates.size} estimates came.")
    if np.isnan(estimates).any():
        job_id = workload.jobs["job_id"].iloc[int(np.isnan(estimates).argmax())]
        raise CoralQError(f"{workload.name}: the estimate for job {job_id} is not a number.")
    return estimates
