"""Sorting the news in a report from its repeats.

Events come twice, late and out of order, from hooks, followers and imports. An id alone does not name a job:
Slurm reuses ids after a wrap-around or a reset, a requeued job keeps its id, and every imported log starts
at 1. So two accounts are of the same job when the id and the user agree, and the times can.
"""

import time
from collections import defaultdict
from collections.abc import Sequence

from coralq_daemon.store import Active, Ended, Reader
from coralq_daemon.wire import read_event, read_head, with_details
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Event, Job

_SLACK_S = 1.0  # Schedulers keep whole seconds.
_RETRY_S = 86400  # For so long after a job's end, an event with its id and no time is a retry.
_ZONE_STEP_S, _ZONE_SPAN_S = 900, 26 * 3600


class Batch:
    """What a report changes. Building one changes nothing else, so an invalid event spoils nothing."""

    def __init__(
        self,
        store: Reader,
        messages: Sequence[pb.Event],
        forget: Sequence[str],
        heard_s: float,
        future_s: float,
    ) -> None:
        """Events dated from `future_s` on are for the store, and not for the estimator."""
        job_ids = list({*(message.job.job_id for message in messages), *forget})
        self._now_s, self._heard_s, self._future_s = time.time(), heard_s, future_s
        self._stored = {active.job.job_id: active for active in store.active_among(job_ids)}
        self._ends: defaultdict[str, list[Ended]] = defaultdict(list)
        for ended in store.ends_among(job_ids):
            self._ends[ended.job.job_id].append(ended)
        self.events: list[Event] = []  # For the estimator.
        self.receipts = {job_id: a.receipt for job_id, a in self._stored.items() if a.receipt}
        self.submitted: list[Active] = []  # One for each submission in `events`.
        self.active: dict[str, Active | None] = {}
        self.ended: list[Ended] = []  # Of jobs that were not active.
        self.closed: list[tuple[Active, Ended]] = []
        self.future_events = 0
        self._had_future_jobs = any(map(self._is_future, self._stored.values()))
        self.growth = 0  # In the number of active jobs.
        for message in messages:
            self._add(message)
        for job_id in forget:
            self._forget(job_id)

    @property
    def new_ends(self) -> int:
        return len(self.ended) + len(self.closed)

    @property
    def touches_future(self) -> bool:
        return self._had_future_jobs or self.future_events > 0

    def _add(self, message: pb.Event) -> None:
        job_id = message.job.job_id
        known, ends = self._active(job_id), self._ends.get(job_id)
        same = known if known and _is_about(message, known.job) else None
        if ends and same is None and _leans_on_ended(message, ends):
            read_head(message)  # Even a repeat must be well formed.
            return
        event = read_event(message, same.job, same.start_s) if same else read_event(message)
        if future := event.time_s >= self._future_s:
            self.future_events += 1
        elif event.job.submit_s >= self._future_s:  # It has started, so that is untrue.
            event = event._replace(job=event.job._replace(submit_s=max(event.time_s - event.runtime_s, 0.0)))
        kind, repeat = event.kind, False
        if kind == "submitted" and same and same.job.submit_s >= self._future_s and not future:
            same = None  # It takes the place of the job whose date is in doubt.
        if ends:
            ends = [end for end in ends if future or end.end_s < self._future_s]
            timed = same is not None or message.job.HasField("submit_s") or message.HasField("time_s")
            repeat = any(self._repeats(event, timed, end) for end in ends if end.job.user == event.job.user)
        if kind == "finished" and not repeat:
            self._finish(event, same, known)
        elif kind == "finished" and same:
            self._forget(job_id)
        elif same is None and not repeat:
            self._begin(event, known)
        elif kind == "started" and same and (same.start_s is None or self._is_future(same)):
            submit_s = same.job.submit_s if same.job.submit_s < self._future_s else event.job.submit_s
            same.job = with_details(same.job, event.job)._replace(submit_s=submit_s)
            same.start_s, same.heard_s = event.time_s, self._heard_s
            self.active[job_id] = same
            self._teach(event._replace(job=same.job))

    def _forget(self, job_id: str) -> None:
        """Drop an active job whose end is unknown. If that end comes after all, it counts."""
        if known := self._active(job_id):
            self.active[job_id] = None
            self.growth -= 1
            self.events.append(Event("finished", self._now_s, known.job))

    def _begin(self, event: Event, known: Active | None) -> None:
        job = event.job
        future = event.time_s >= self._future_s
        if known and not self._is_future(known) and (future or known.job.submit_s > job.submit_s):
            return  # A newer job holds the id, or one whose date is not in doubt.
        self._forget(job.job_id)
        self.active[job.job_id] = active = Active(job, self._heard_s)
        self.growth += 1
        if event.kind == "started":
            active.start_s = event.time_s
        elif not future:
            self.submitted.append(active)
        self._teach(event)

    def _finish(self, event: Event, same: Active | None, known: Active | None) -> None:
        ended = Ended(event.job, event.time_s, event.runtime_s, event.state)
        self._ends[event.job.job_id].append(ended)
        if same:
            self.active[event.job.job_id] = None
            self.growth -= 1
            self.closed.append((same, ended))
        else:
            self.ended.append(ended)
            if known:  # The estimator must not take this for the end of the job that now holds the id.
                event = event._replace(job=event.job._replace(job_id=""))
        self._teach(event)

    def _teach(self, event: Event) -> None:
        if event.time_s < self._future_s:
            self.events.append(event)

    def _is_future(self, active: Active) -> bool:
        return max(active.job.submit_s, active.start_s or 0) >= self._future_s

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
        return self.active[job_id] if job_id in self.active else self._stored.get(job_id)


def _leans_on_ended(message: pb.Event, ends: Sequence[Ended]) -> bool:
    """Whether an event omits what an active job would supply, and that job may be one of `ends`."""
    told = message.job
    if message.kind == pb.Event.SUBMITTED:
        return False
    if not told.request_s:
        return True
    lacks_runtime = message.kind == pb.Event.FINISHED and not message.HasField("runtime_s")
    return lacks_runtime and any(end.job.user == told.user for end in ends)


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
