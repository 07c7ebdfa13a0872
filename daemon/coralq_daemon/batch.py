"""Sorting the news in a report from its repeats.

Events come twice, late and out of order, from hooks, followers and imports. An id alone does not name a job:
Slurm reuses ids after a wrap-around or a reset, a requeued job keeps its id, and every imported log starts
at 1. So two accounts are of the same job when the id and the user agree, and the times can.
"""

import time

from coralq_daemon.store import Active, Ended, Reader
from coralq_daemon.wire import read_event, read_kind
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Event, Job

_SLACK_S = 1.0  # Schedulers keep whole seconds.
_RETRY_S = 86400  # For so long after a job's end, an event with its id and no time is a retry.
_ZONE_STEP_S, _ZONE_SPAN_S = 900, 26 * 3600


class Batch:
    """What a report changes. Building one changes nothing else, so an invalid event spoils nothing."""

    def __init__(self, store: Reader) -> None:
        self._store, self._now_s = store, time.time()
        self._ends: dict[str, list[Ended]] = {}
        self.events: list[Event] = []  # For the estimator.
        self.bounds: dict[str, float] = {}  # For its calibration: the upper bounds given earlier.
        self.submitted: list[Active] = []  # One for each submission in `events`.
        self.active: dict[str, Active | None] = {}
        self.ended: list[Ended] = []
        self.closed: list[tuple[Active, Ended]] = []
        self.growth = 0  # In the number of active jobs.

    def add(self, message: pb.Event) -> None:
        kind, told = read_kind(message), message.job
        known = self._active(told.job_id)
        same = known if known and _is_about(message, known.job) else None
        ends = [end for end in self._ends_of(told.job_id) if not told.request_s or end.job.user == told.user]
        # These events lean on an active job, which was dropped when its end was first told.
        leans = not told.request_s or (kind == "finished" and not message.HasField("runtime_s"))
        if ends and leans and same is None and kind != "submitted":
            return
        event = read_event(message, same.job, same.start_s) if same else read_event(message)
        timed = same is not None or told.HasField("submit_s") or message.HasField("time_s")
        repeat = any(self._repeats(event, timed, end) for end in ends if end.job.user == event.job.user)
        if kind == "finished" and not repeat:
            self._finish(event, same, known)
        elif kind == "finished" and same:
            self.forget(told.job_id)
        elif same is None and not repeat:
            self._begin(event, known)
        elif kind == "started" and same and same.start_s is None:
            same.start_s, same.heard_s = event.time_s, self._now_s
            self.active[told.job_id] = same
            self.events.append(event._replace(job=same.job))

    def forget(self, job_id: str) -> None:
        """Drop an active job whose end is unknown. If that end comes after all, it counts."""
        if known := self._active(job_id):
            self.active[job_id] = None
            self.growth -= 1
            self.events.append(Event("finished", self._now_s, known.job))

    def _begin(self, event: Event, known: Active | None) -> None:
        job = event.job
        if known and known.job.submit_s > job.submit_s:
            return  # A newer job holds the id.
        self.forget(job.job_id)
        self.active[job.job_id] = active = Active(job, self._now_s)
        self.growth += 1
        if event.kind == "started":
            active.start_s = event.time_s
        else:
            self.submitted.append(active)
        self.events.append(event)

    def _finish(self, event: Event, same: Active | None, known: Active | None) -> None:
        ended = Ended(event.job, event.time_s, event.runtime_s, event.state)
        self.ended.append(ended)
        self._ends_of(event.job.job_id).append(ended)
        if same:
            self.active[event.job.job_id] = None
            self.growth -= 1
            self.closed.append((same, ended))
        elif known:  # The estimator must not take this for the end of the job that now holds the id.
            event = event._replace(job=event.job._replace(job_id=""))
        self.events.append(event)

    def _repeats(self, event: Event, timed: bool, end: Ended) -> bool:
        """Whether an event is about a job that has ended."""
        job = event.job
        if abs(job.submit_s - end.job.submit_s) < _SLACK_S:
            return True
        if event.kind == "finished" and abs(event.time_s - end.end_s) < _SLACK_S:
            return True
        if not timed:
            return end.end_s > self._now_s - _RETRY_S
        if event.kind != "finished":
            return event.time_s < end.end_s
        same_run = abs(min(event.runtime_s, job.request_s) - min(end.runtime_s, end.job.request_s)) < _SLACK_S
        overlap = job.submit_s < end.end_s and end.job.submit_s < event.time_s
        # An export names no time zone, so an import may be some quarters of an hour off the follower.
        shift_s = abs(event.time_s - end.end_s)
        return same_run and (overlap or (shift_s <= _ZONE_SPAN_S and shift_s % _ZONE_STEP_S == 0))

    def _active(self, job_id: str) -> Active | None:
        if job_id in self.active:
            return self.active[job_id]
        known = self._store.active(job_id)
        if known and known.upper_s is not None:
            self.bounds[job_id] = known.upper_s
        return known

    def _ends_of(self, job_id: str) -> list[Ended]:
        if job_id not in self._ends:
            self._ends[job_id] = self._store.ends_of(job_id)
        return self._ends[job_id]


def _is_about(message: pb.Event, job: Job) -> bool:
    """Whether an event is about the active job that holds its id."""
    told = message.job
    if not told.request_s:
        return True
    if told.user != job.user:
        return False
    dated = message.HasField("time_s")
    if not told.HasField("submit_s") and not (dated and message.kind == pb.Event.SUBMITTED):
        return not dated or message.time_s > job.submit_s - _SLACK_S
    submit_s = told.submit_s if told.HasField("submit_s") else message.time_s
    if abs(submit_s - job.submit_s) < _SLACK_S:
        return True
    # The active job's submission may be a guess, made later than the truth, when its first event named none.
    return submit_s < job.submit_s and (not dated or message.time_s > job.submit_s)
