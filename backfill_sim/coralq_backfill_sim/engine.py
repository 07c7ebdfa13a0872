"""The readable simulator, on which any `Scheduler` runs.

Time jumps from one instant with events to the next. At each, jobs end, then jobs arrive, then users withdraw
jobs, and then the scheduler runs once. How long a job runs is asked only when it starts.
"""

import heapq
import math
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_backfill_sim.checks import check_jobs, pool_size
from coralq_backfill_sim.feed import Feed, open_feed
from coralq_backfill_sim.overrun import planned_end_s, rule_named
from coralq_backfill_sim.schedule import Schedule
from coralq_backfill_sim.seam import ActiveJob, Scheduler
from coralq_common.errors import CoralQError
from coralq_workloads import timeline
from coralq_workloads.estimator import Estimate
from coralq_workloads.table import Workload
from coralq_workloads.timeline import ESTIMATE, RANK, UPPER, Listener

# Of the events at one instant, these come in this order.
_END, _ARRIVAL, _RETURN, _WITHDRAWAL, _TIMER = range(5)
_IDLE_INSTANTS = 1_000_000
_JOBS_PER_PROGRESS = 200


class Engine:
    """Runs a scheduler on a log, in one go with `run`, or an instant at a time with `step`.

    `runtime` is asked for a job's runtime when it starts, and by default gives the log's. No job runs past
    its request. The engine is also the `SchedulerState` that the scheduler is shown.
    """

    def __init__(
        self,
        workload: Workload,
        scheduler: Scheduler,
        estimator: Listener | ArrayLike | None = None,
        *,
        overrun: str = "jump",
        runtime: Callable[[ActiveJob], float] | None = None,
    ) -> None:
        check_jobs(workload)
        pool_size(workload)
        feed = open_feed(workload, estimator, (ESTIMATE, UPPER, RANK), events=1024)
        self._begin(workload, scheduler, feed, overrun, runtime)

    def _begin(
        self,
        workload: Workload,
        scheduler: Scheduler,
        feed: Feed,
        overrun: str,
        runtime: Callable[[ActiveJob], float] | None,
    ) -> None:
        self._workload, self._scheduler, self._feed = workload, scheduler, feed
        self._rule, self._logged = rule_named(overrun), 0
        self._recorded_s = workload.clipped_runtime_s.tolist()
        self._runtime = runtime or (lambda job: self._recorded_s[job.row])
        records = timeline.job_records(workload)
        self._jobs = [ActiveJob(row, job, Estimate.point(job.request_s)) for row, job in enumerate(records)]
        self._events = [(job.submit_s, _ARRIVAL, row) for row, job in enumerate(records)]  # A heap.
        self._queue: dict[int, ActiveJob] = {}
        self._running: dict[int, ActiveJob] = {}
        self._preempted: dict[int, float | None] = {}  # By row: how long after its end it returns.
        self._start_s, self._end_s = np.full((2, len(records)), np.nan)
        self._submitted, self._idle = 0, count()
        self.now_s, self.processors = -math.inf, workload.processors or 0
        self.free = self.processors
        self.arrived: list[ActiveJob] = []
        self.ended: list[ActiveJob] = []
        self.withdrawn: list[ActiveJob] = []

    def step(self) -> bool:
        """Go through the next instant. Return False, having done nothing, when there is none."""
        self._drop_void_events()
        if not self._events or not (self._queue or self._running or self._more_will_come()):
            self._tell()
            return False
        self.now_s, self.arrived, self.ended, self.withdrawn = self._events[0][0], [], [], []
        while self._events and self._events[0][0] <= self.now_s:
            _, kind, row = heapq.heappop(self._events)
            if kind != _TIMER:
                (self._end, self._arrive, self._return, self._withdraw)[kind](self._jobs[row])
            self._drop_void_events()
        self._adopt_estimates(self.arrived)
        for job in self._decisions():
            self._start(job)
        if self._running or self._more_will_come():
            self._idle = count()
        elif next(self._idle) > _IDLE_INSTANTS:
            self._events.clear()  # Its timers would go on for ever.
        return True

    def run(self, progress: Callable[[int, int], None] | None = None) -> Schedule:
        """Go on to the end. `progress` is called with (jobs submitted, jobs in all)."""
        start_s, end_s = self._finish(progress)
        if self._queue:
            raise CoralQError(
                f"{self._name} never started job {self.queue[0].job.job_id}, though the machine was idle and "
                "nothing more would happen. It must start every job, or set a timer with `wake_at`."
            )
        as_recorded = np.array_equal(end_s, start_s + self._recorded_s)
        estimate_s = self._feed.scored_s(UPPER, self._workload)
        return Schedule(self._workload, start_s, estimate_s, None if as_recorded else end_s - start_s)

    # What the scheduler sees and may ask. `SchedulerState` describes each.

    @property
    def queue(self) -> list[ActiveJob]:
        return list(self._queue.values())

    @property
    def running(self) -> list[ActiveJob]:
        return list(self._running.values())

    def planned_end_s(self, job: ActiveJob) -> float:
        self._require(job, self._running, "asked for the planned end of", "running")
        start_s = float(self._start_s[job.row])
        return planned_end_s(self._rule, job.planned_s, job.job.request_s, start_s, self.now_s)

    def wake_at(self, time_s: float) -> None:
        if not self.now_s < time_s < math.inf:
            raise CoralQError(f"{self._name} set a timer for {time_s}, which is not after {self.now_s}.")
        heapq.heappush(self._events, (time_s, _TIMER, 0))

    def revise(self, job: ActiveJob) -> None:
        self._require(job, self._queue, "asked to revise", "waiting")
        self._log(timeline.REVISED, job)
        self._adopt_estimates([job])

    def preempt(self, job: ActiveJob, grace_s: float = 0.0, requeue_after_s: float | None = 0.0) -> None:
        self._require(job, self._running, "preempted", "running")
        if not (0 <= grace_s < math.inf and 0 <= (requeue_after_s or 0) < math.inf):
            raise CoralQError(f"{self._name} preempted job {job.job.job_id} with a time below zero.")
        if (end_s := self.now_s + grace_s) < self._end_s[job.row]:
            self._end_s[job.row], self._preempted[job.row] = end_s, requeue_after_s
            heapq.heappush(self._events, (end_s, _END, job.row))

    # Events.

    def _end(self, job: ActiveJob) -> None:
        del self._running[job.row]
        self.free += job.processors
        self.ended.append(job)
        if (after_s := self._preempted.pop(job.row, None)) is not None:
            heapq.heappush(self._events, (self.now_s + after_s, _RETURN, job.row))
        elif self._start_s[job.row] + self._recorded_s[job.row] == self.now_s:
            self._log(timeline.FINISHED, job)
        else:  # An estimator can be told only the log's runtime.
            self._log(timeline.WITHDRAWN, job)

    def _arrive(self, job: ActiveJob) -> None:
        self._submitted += 1
        self._log(timeline.SUBMITTED, job)
        self._return(job)

    def _return(self, job: ActiveJob) -> None:
        job.start_s, self._queue[job.row] = None, job
        self.arrived.append(job)

    def _withdraw(self, job: ActiveJob) -> None:
        del self._queue[job.row]
        self.withdrawn.append(job)
        self._log(timeline.WITHDRAWN, job)

    def _start(self, job: ActiveJob) -> None:
        self._require(job, self._queue, "started", "waiting")
        if job.processors > self.free:
            raise CoralQError(
                f"{self._name} started job {job.job.job_id} at {self.now_s:.15g} s, which needs "
                f"{job.processors} processors, when {self.free} were free."
            )
        job.start_s, self._running[job.row] = self.now_s, self._queue.pop(job.row)
        self.free -= job.processors
        if not (runtime_s := self._runtime(job)) >= 0:
            raise CoralQError(f"The runtime of job {job.job.job_id} must be zero or more, not {runtime_s}.")
        end_s = self.now_s + min(runtime_s, job.job.request_s)
        self._start_s[job.row], self._end_s[job.row] = self.now_s, end_s
        heapq.heappush(self._events, (end_s, _END, job.row))
        self._log(timeline.STARTED, job)

    def _drop_void_events(self) -> None:
        """The end of a run that was preempted, and the withdrawal of a job that has started."""
        while self._events:
            time_s, kind, row = self._events[0]
            void_end = kind == _END and (row not in self._running or self._end_s[row] != time_s)
            void_withdrawal = kind == _WITHDRAWAL and not math.isnan(self._start_s[row])
            if not (void_end or void_withdrawal):
                return
            heapq.heappop(self._events)

    def _more_will_come(self) -> bool:
        return self._submitted < len(self._jobs) or any(kind == _RETURN for _, kind, _ in self._events)

    # The estimator.

    def _log(self, kind: int, job: ActiveJob) -> None:
        if self._feed.tell:
            if self._logged == len(self._feed.log):
                self._tell()
            self._feed.log[self._logged] = kind, self.now_s, job.row
            self._logged += 1

    def _tell(self) -> None:
        if self._feed.tell and self._logged:
            self._feed.tell(0, self._logged)
            self._logged = 0

    def _adopt_estimates(self, jobs: list[ActiveJob]) -> None:
        if jobs:
            self._tell()
        columns = [self._feed.column(wanted) for wanted in (ESTIMATE, UPPER, RANK)]
        for job in jobs:
            job.estimate = Estimate(*self._feed.answers[job.row, columns].tolist())

    # The scheduler.

    @property
    def _name(self) -> str:
        return type(self._scheduler).__name__

    def _decisions(self) -> Iterable[ActiveJob]:
        decisions: object = self._scheduler.schedule(self)
        if not isinstance(decisions, Iterable):
            raise CoralQError(f"{self._name}.schedule returned {decisions!r}. Return the jobs to start.")
        return decisions

    def _require(self, job: object, among: dict[int, ActiveJob], deed: str, state: str) -> None:
        if not isinstance(job, ActiveJob):
            raise CoralQError(f"{self._name} {deed} {job!r}, which is not one of the jobs that it was shown.")
        if among.get(job.row) is not job:
            raise CoralQError(f"{self._name} {deed} job {job.job.job_id}, which was not {state}.")

    def _finish(
        self, progress: Callable[[int, int], None] | None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        shown = 0
        while self.step():
            if progress and self._submitted >= shown + _JOBS_PER_PROGRESS:
                shown = self._submitted
                progress(shown, len(self._jobs))
        if progress:
            progress(len(self._jobs), len(self._jobs))
        return self._start_s, self._end_s


class QueueEngine(Engine):
    """The engine of a scheduler that keeps account of the machine itself, and of jobs that never ran.

    A job with a finite `withdraw_s` leaves the queue then, unless it has started.
    """

    def __init__(
        self, workload: Workload, scheduler: Scheduler, feed: Feed, withdraw_s: NDArray[np.float64]
    ) -> None:
        self._begin(workload, scheduler, feed, "jump", None)
        self.processors = self.free = int(workload.jobs["processors"].sum())
        for row in np.flatnonzero(np.isfinite(withdraw_s)).tolist():
            heapq.heappush(self._events, (float(withdraw_s[row]), _WITHDRAWAL, row))

    def times(
        self, progress: Callable[[int, int], None] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Go on to the end. Return when each job's last run began and ended, or NaN if it never ran."""
        return self._finish(progress)
