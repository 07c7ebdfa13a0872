"""The site's own history: the estimator in memory, kept equal to the store on disk.

Two locks keep estimates from waiting for the disk. `_writing` is held through a whole report, and `_memory`
only while the estimator is in use. A report is learned first, because the estimates that it yields are stored
with it; if the commit then fails, memory goes back to what the store holds.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from coralq_daemon.batch import Batch
from coralq_daemon.logs import Problems, log
from coralq_daemon.recall import Recall
from coralq_daemon.settings import Settings
from coralq_daemon.store import SCORED_JOBS, Changes, Score, Store, StoreError
from coralq_daemon.wire import OverLimit, estimate_message
from coralq_predictor import Dcoral, Model
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Estimate, Job

_EVENTS_PER_LOCK = 64
_EVENTS_PER_COMMIT = 1000
_EXPIRED_PER_COMMIT = 5000
_BULK_EVENTS = 500  # With this many, reading the site's latest jobs back is quicker than learning each.
_LONGEST_WAIT_S = 60 * 86400  # An active job that is this overdue has lost its end.


class Site:
    """Thread-safe."""

    def __init__(self, model: Model, store: Store, settings: Settings, problems: Problems) -> None:
        self._store, self._settings, self._problems = store, settings, problems
        self._estimator = Dcoral(model, quantile=settings.quantile)
        self._estimator.calibration.offset = store.note("calibration") or 0.0
        self._recall = Recall(self._estimator.history, store.reader, settings.retention.jobs_in_memory)
        self._scores = deque(store.scores(), SCORED_JOBS)
        self._writing, self._memory = threading.Lock(), threading.Lock()
        self._uncommitted = self._has_expired = False

    @property
    def model(self) -> Model:
        return self._estimator.model

    @model.setter
    def model(self, model: Model) -> None:
        with self._memory:
            self._estimator.model = model

    def estimate(self, job: Job) -> Estimate:
        with self._memory:
            return self._estimate(job)

    def answer(self, job: Job) -> pb.RuntimeEstimate:
        """The estimate as a message, which also names the model that made it."""
        with self._memory:
            estimate, model_id = self._estimate(job), self.model.id
        return estimate_message(estimate, self._settings.quantile, model_id)

    def report(self, messages: Iterable[pb.Event], forget: Sequence[str] = ()) -> int:
        """Record all the events or none, and drop the active jobs in `forget`. Count the new ends."""
        with self._writing:
            batch = Batch(self._store, list(messages), forget)
            most = self._settings.limits.active_jobs
            if batch.growth > max(most - self._store.counts.active, 0):
                raise OverLimit(
                    f"The daemon tracks at most {most:,} active jobs. Report ends, or raise the limit."
                )
            if batch.events:
                self._record(batch)
            return len(batch.ended)

    def report_many(self, messages: Sequence[pb.Event]) -> None:
        """Record a follower's events in several commits, so that other reports can come between them."""
        for first in range(0, len(messages), _EVENTS_PER_COMMIT):
            self.report(messages[first : first + _EVENTS_PER_COMMIT])

    def active_ids(self) -> list[str]:
        with self._writing:
            return self._store.active_ids()

    def note(self, key: str) -> Any:
        with self._writing:
            return self._store.note(key)

    def save_note(self, key: str, value: Any) -> None:
        with self._writing:
            self._commit(Changes(notes={key: value}))

    def expire(self) -> bool:
        """Delete some of what retention does not keep, and return whether there may be more."""
        retention = self._settings.retention
        with self._writing:
            excess = min(max(self._store.counts.ended - retention.jobs, 0), _EXPIRED_PER_COMMIT)
            expired = self._store.oldest(excess)
            if not expired and retention.age:
                expired = self._store.oldest(_EXPIRED_PER_COMMIT, time.time() - retention.age)
            if expired:
                if not self._has_expired:  # From now on it goes on all the time, so it is said once.
                    log(
                        "retention",
                        f"Deleting the oldest jobs, as retention.{'jobs' if excess else 'age'} asks.",
                    )
                    self._has_expired = True
                self._commit(Changes(expired=expired))
                with self._memory:
                    self._recall.reset({ended.job.user for ended in expired})
        return bool(expired)

    def forget_overdue(self) -> None:
        with self._writing:
            overdue = self._store.unheard_since(time.time() - _LONGEST_WAIT_S)
        self.report([], forget=overdue)

    def status(self) -> pb.StatusResponse:
        with self._memory:
            scores, counts = list(self._scores), self._store.counts
        status = pb.StatusResponse(
            model_id=self.model.id,
            quantile=self._settings.quantile,
            finished_jobs=counts.ran,
            active_jobs=counts.active,
            scored_jobs=len(scores),
        )
        if scores:
            status.mae_s = fmean(abs(score.estimate_s - score.runtime_s) for score in scores)
            status.request_mae_s = fmean(score.request_s - score.runtime_s for score in scores)
            status.underestimated_share = fmean(score.estimate_s < score.runtime_s for score in scores)
        return status

    def _estimate(self, job: Job) -> Estimate:
        self._recall.use(job.user)
        estimate = self._estimator.estimate(job)
        if not self._uncommitted:
            self._recall.trim()
        return estimate

    def _record(self, batch: Batch) -> None:
        calibration, users = self._estimator.calibration, {event.job.user for event in batch.events}
        offset, bulk = calibration.offset, not batch.submitted and len(batch.events) >= _BULK_EVENTS
        self._uncommitted = True
        try:
            estimates, passed_over = self._learn(batch, bulk)
            for active, estimate in zip(batch.submitted, estimates, strict=True):
                active.estimate_s, active.upper_s = estimate.estimate_s, estimate.upper_s
            scores = [
                Score(active.estimate_s, job.request_s, min(runtime_s, job.request_s))
                for active, (job, _, runtime_s, _) in batch.closed
                if runtime_s > 0 and active.estimate_s is not None
            ]
            notes = {"calibration": calibration.offset}
            self._commit(Changes(batch.active, batch.ended, scores=scores, notes=notes))
        except BaseException:
            with self._memory:
                calibration.offset = offset
                self._recall.reset(users)
            raise
        finally:
            self._uncommitted = False
        with self._memory:
            self._scores.extend(scores)
            self._recall.drop(passed_over)  # An estimate may have loaded one of them before the commit.
            if bulk:
                self._recall.reset([])
            for user in self._estimator.history.users & users:
                self._recall.load(user)  # Counts what the user has gained.
            self._recall.trim()

    def _learn(self, batch: Batch, bulk: bool) -> tuple[list[Estimate], set[str]]:
        """Return the submissions' estimates, and the users who were not worth loading just to add to them.

        In `bulk`, those users' events are left out, except where the calibration learns from them.
        """
        self._estimator.calibration.bounds = batch.bounds
        submitters = {active.job.user for active in batch.submitted}
        for user in submitters:
            with self._memory:
                self._recall.load(user)
        estimates, passed_over = [], set()
        for first in range(0, len(batch.events), _EVENTS_PER_LOCK):
            events = batch.events[first : first + _EVENTS_PER_LOCK]
            others = {event.job.user for event in events} - submitters
            with self._memory:
                absent = {user for user in others if user not in self._estimator.history.users}
                if bulk:
                    events = [e for e in events if e.job.user not in absent or e.job.job_id in batch.bounds]
                estimates += self._estimator.process(events)
                self._recall.drop(absent)
            passed_over |= absent
        return estimates, passed_over

    def _commit(self, changes: Changes) -> None:
        try:
            self._store.commit(changes)
        except StoreError as error:
            self._problems.set("store", str(error))
            raise
        self._problems.set("store", None)
