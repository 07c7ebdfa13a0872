"""The site's own history: the estimator in memory, kept equal to the store on disk.

Two locks keep estimates from waiting for the disk. `_writing` is held through a whole report, and `_memory`
only while the estimator is in use. A report is learned first, because the estimates that it yields are stored
with it; if the commit then fails, memory goes back to what the store holds.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from math import fsum
from operator import itemgetter, lt, sub
from typing import Any, TypeVar

from coralq_daemon.batch import Batch
from coralq_daemon.clock import SteadyClock
from coralq_daemon.future_jobs import FutureJobs
from coralq_daemon.logs import Problems
from coralq_daemon.recall import Recall
from coralq_daemon.retention import JOBS_PER_COMMIT, Expiry
from coralq_daemon.settings import Settings
from coralq_daemon.store import SCORED_JOBS, Applied, Changes, Ended, Score, Selection, Store, StoreError
from coralq_daemon.waits import RecentWaits
from coralq_daemon.wire import OverLimit, estimate_message
from coralq_predictor import Model, RuntimeDistribution
from coralq_predictor.restorable import RestorableDcoral
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Estimate, Job

_Answer = TypeVar("_Answer")
_EVENTS_PER_LOCK = 64
_EVENTS_PER_COMMIT = 1000
_BULK_EVENTS = 500  # With this many, reading the site's latest jobs back is quicker than learning each.


class Site:
    """Thread-safe."""

    def __init__(self, model: Model, store: Store, settings: Settings, problems: Problems) -> None:
        self._store, self._settings, self._problems = store, settings, problems
        store.health.watch(lambda damage: problems.set("store's file", damage))
        self._clock = SteadyClock(store.note("clock_s") or store.last_heard_s(time.time()))
        self._future = FutureJobs(store, problems)
        self._expiry = Expiry(store, settings.retention, self._clock, problems)
        # Format 1 did not say whose its estimates were. They count as those of the next model to serve it.
        self._first_model, self._model_since = store.note("first_model") or model.id, time.monotonic()
        self._unsaved_notes = {"first_model": self._first_model}
        self._estimator = RestorableDcoral(model, quantile=settings.quantile)
        self._estimator.site_offset = store.note("calibration") or 0.0
        self._recall = Recall(self._estimator, store.reader, settings.retention.jobs_in_memory)
        self._scores = deque(store.scores(), SCORED_JOBS)
        self._waits = RecentWaits(store)
        self._writing, self._memory = threading.Lock(), threading.Lock()
        self._uncommitted = False
        self._ends_by_user: Counter[str] = Counter()  # Stored or deleted since the start.

    @property
    def model(self) -> Model:
        return self._estimator.model

    @model.setter
    def model(self, model: Model) -> None:
        with self._writing, self._memory:  # A report's estimates are all by one model.
            if model.id != self.model.id:
                self._model_since = time.monotonic()
            self._estimator.model = model

    def estimate(self, job: Job) -> Estimate:
        with self._memory:
            return self._estimate(job)

    def news_of(self, user: str) -> tuple[str, int]:
        """This changes with the model, and whenever the user's history of ended jobs does."""
        return self.model.id, self._ends_by_user[user]

    def answer(self, job: Job) -> pb.RuntimeEstimate:
        """The estimate as a message, which also names the model that made it."""
        with self._memory:
            estimate, model_id = self._estimate(job), self.model.id
        return estimate_message(estimate, self._settings.quantile, model_id)

    def revise(self, job: Job, time_s: float, start_s: float | None) -> pb.RuntimeEstimate:
        with self._memory:
            estimate = self._ask(job.user, lambda: self._estimator.revise(job, time_s, start_s))
            return estimate_message(estimate, self._settings.quantile, self.model.id)

    def distribution(
        self, job: Job, time_s: float | None = None, start_s: float | None = None
    ) -> RuntimeDistribution:
        with self._memory:
            return self._ask(job.user, lambda: self._estimator.distribution(job, time_s, start_s))

    def report(self, messages: Iterable[pb.Event], forget: Sequence[str] = ()) -> int:
        """Record all the events or none, and drop the active jobs in `forget`. Count the new ends."""
        return self.acknowledge(messages, forget).new_ends

    def acknowledge(self, messages: Iterable[pb.Event], forget: Sequence[str] = ()) -> pb.ReportResponse:
        """`report`, with the whole answer."""
        with self._writing:
            self._reread(self._future.update())
            batch = Batch(self._store, list(messages), forget, self._clock.read(), self._future.from_s)
            most = self._settings.limits.active_jobs
            if batch.growth > max(most - self._store.counts.active, 0):
                raise OverLimit(
                    f"The daemon tracks at most {most:,} active jobs. Report ends, or raise the limit."
                )
            if batch.active or batch.ended:
                self._record(batch)
                self._waits.add(batch)
                if batch.touches_future:
                    self._reread(self._future.update(changed=True))
            return pb.ReportResponse(new_ends=batch.new_ends, future_events=batch.future_events)

    def report_many(self, messages: Sequence[pb.Event]) -> None:
        """Record a follower's events in several commits, so that other reports can come between them."""
        for first in range(0, len(messages), _EVENTS_PER_COMMIT):
            self.report(messages[first : first + _EVENTS_PER_COMMIT])

    def record_applied(self, applied: Sequence[Applied]) -> None:
        """Keep the site factors and soft limits that jobs really have, once those jobs have been reported."""
        for first in range(0, len(applied), _EVENTS_PER_COMMIT):
            with self._writing:
                self._commit(Changes(applied=applied[first : first + _EVENTS_PER_COMMIT]))

    def active_ids(self) -> list[str]:
        with self._writing:
            return self._store.active_ids()

    def note(self, key: str) -> Any:
        with self._writing:
            return self._store.note(key)

    def save_note(self, key: str, value: Any) -> None:
        self.save_notes({key: value})

    def save_notes(self, notes: Mapping[str, Any]) -> None:
        with self._writing:
            self._commit(Changes(notes=notes))

    @property
    def finished_jobs(self) -> int:
        return self._store.counts.ran

    def ended_since(self, time_s: float, most: int) -> int:
        with self._writing:
            return self._store.ended_since(time_s, self._future.from_s, most)

    def expire(self) -> bool:
        """Delete some of what retention does not keep, and return whether there may be more."""
        with self._writing:
            self._reread(self._future.update())
            return self._delete(self._expiry.ended()) > 0

    def forget_overdue(self) -> None:
        with self._writing:
            overdue = self._expiry.overdue()
        self.report([], forget=overdue)

    def remove(self, chosen: Selection, *, dry_run: bool = False) -> pb.RemoveJobsResponse:
        """Delete jobs in several commits, so that reports can come between them."""
        with self._writing:
            active = self._store.active_ids(chosen)
            if dry_run:
                ended = self._store.count_ended(chosen)
                return pb.RemoveJobsResponse(ended_jobs=ended, active_jobs=len(active))
        for first in range(0, len(active), JOBS_PER_COMMIT):
            self.report([], forget=active[first : first + JOBS_PER_COMMIT])
        removed = pb.RemoveJobsResponse(active_jobs=len(active))
        while True:
            with self._writing:
                count = self._delete(self._store.oldest(JOBS_PER_COMMIT, chosen))
                removed.ended_jobs += count
                if count < JOBS_PER_COMMIT:
                    self._expiry.removed(chosen)
                    users = set() if chosen.user is None else {chosen.user}
                    self._commit(Changes(left_users=users))
                    self._reread(users)
                    return removed
            time.sleep(0.001)  # Python's locks are not fair.

    def status(self) -> pb.StatusResponse:
        self._store.health.check_file()
        with self._memory:
            scores, counts, model_id = list(self._scores), self._store.counts, self.model.id
        names = {model_id, ""} if model_id == self._first_model else {model_id}
        scores = [score for score in scores if score.model_id in names]
        status = pb.StatusResponse(
            model_id=model_id,
            model_uptime_s=time.monotonic() - self._model_since,
            quantile=self._settings.quantile,
            finished_jobs=counts.ran,
            active_jobs=counts.active,
            future_jobs=self._future.count,
            scored_jobs=len(scores),
        )
        if scores:
            estimates, requests, runtimes = (list(map(itemgetter(at), scores)) for at in range(3))
            status.mae_s = fsum(map(abs, map(sub, estimates, runtimes))) / len(scores)
            status.request_mae_s = fsum(map(sub, requests, runtimes)) / len(scores)
            status.underestimated_share = sum(map(lt, estimates, runtimes)) / len(scores)
        self._waits.describe(status)
        return status

    def _delete(self, jobs: list[Ended]) -> int:
        if jobs:
            users = {ended.job.user for ended in jobs}
            self._commit(Changes(expired=jobs, left_users=users))
            self._reread(users | self._future.update(changed=jobs[-1].end_s >= self._future.from_s))
        return len(jobs)

    def _reread(self, users: set[str]) -> None:
        if users:
            with self._memory:
                self._recall.reset(users)

    def _estimate(self, job: Job) -> Estimate:
        return self._ask(job.user, lambda: self._estimator.estimate(job))

    def _ask(self, user: str, question: Callable[[], _Answer]) -> _Answer:
        self._recall.use(user)
        answer = question()
        if not self._uncommitted:
            self._recall.trim()
        return answer

    def _record(self, batch: Batch) -> None:
        users, offset = {event.job.user for event in batch.events}, self._estimator.site_offset
        bulk = not batch.submitted and len(batch.events) >= _BULK_EVENTS
        stored = self._store.track_records(list(users))
        track_records = dict(stored)
        self._uncommitted = True
        try:
            estimates, passed_over = self._learn(batch, bulk, track_records)
            for active, estimate in zip(batch.submitted, estimates, strict=True):
                active.estimate_s, active.upper_s = estimate.estimate_s, estimate.upper_s
                active.model_id, active.receipt = self.model.id, batch.receipts.get(active.job.job_id, b"")
            scores = [
                Score(active.estimate_s, job.request_s, min(runtime_s, job.request_s), active.model_id)
                for active, (job, end_s, runtime_s, _) in batch.closed
                if runtime_s > 0 and active.estimate_s is not None and end_s < self._future.from_s
            ]
            changes = Changes(batch.active, batch.ended, batch.closed, scores=scores)
            changes.notes = {"calibration": self._estimator.site_offset}
            changes.track_records = dict(track_records.items() - stored.items())
            self._commit(changes)
        except BaseException:
            with self._memory:
                self._estimator.site_offset = offset
                self._recall.reset(users)
            raise
        finally:
            self._uncommitted = False
        with self._memory:
            self._scores.extend(scores)
            self._recall.drop(passed_over)  # An estimate may have loaded one of them before the commit.
            if bulk:
                self._recall.reset([])
            for user in self._estimator.users & users:
                self._recall.load(user)  # Counts what the user has gained.
            self._recall.trim()

    def _learn(
        self, batch: Batch, bulk: bool, track_records: dict[str, bytes]
    ) -> tuple[list[Estimate], set[str]]:
        """Return the submissions' estimates, and the users who were not worth loading just to add to them.

        In `bulk`, those users' events are left out, except where the calibration learns from them.
        """
        submitters = {active.job.user for active in batch.submitted}
        for user in submitters:
            with self._memory:
                self._recall.load(user)
        estimates, passed_over = [], set()
        for first in range(0, len(batch.events), _EVENTS_PER_LOCK):
            events = batch.events[first : first + _EVENTS_PER_LOCK]
            others = {event.job.user for event in events} - submitters
            with self._memory:
                absent = {user for user in others if user not in self._estimator.users}
                if bulk:
                    events = [e for e in events if e.job.user not in absent or e.job.job_id in batch.receipts]
                estimates += self._estimator.resume(events, batch.receipts, track_records)
                self._recall.drop(absent)
            passed_over |= absent
        return estimates, passed_over

    def _commit(self, changes: Changes) -> None:
        clock_s = self._clock.read() // 60 * 60  # A note is written only when it changes.
        changes.notes = {**changes.notes, **self._unsaved_notes, "clock_s": clock_s}
        try:
            self._store.commit(changes)
        except StoreError as error:
            if not self._store.health.damage:  # That is listed already.
                self._problems.set("store", str(error))
            raise
        self._unsaved_notes = {}
        ends = chain(changes.ended, changes.expired, (ended for _, ended in changes.closed))
        self._ends_by_user.update(ended.job.user for ended in ends)
        self._problems.set("store", None)
