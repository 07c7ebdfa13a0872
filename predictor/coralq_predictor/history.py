"""What estimators remember, for training, replay and serving alike.

A user has three segments in a row, each oldest first: the last `USER_MEMORY` finished jobs, the last
`ACTIVE_MEMORY` that started and still run, and as many that still wait. The site has its last `SITE_MEMORY`
finished jobs. So no event costs more for an array's size.

The memory depends on which events were seen and not on their order, so a store can rebuild it. The one
exception is a user with more running or waiting jobs than it holds: one that was pushed out does not return.
"""

from collections.abc import KeysView, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from coralq_common.compiling import inner_kernel
from coralq_predictor.encoding import JOB, encode_job, encode_log
from coralq_predictor.segments import SEGMENT, Record, Records, make_room, repacked
from coralq_workloads.compiling import entry_kernel
from coralq_workloads.estimator import Event, Job
from coralq_workloads.timeline import EVENT, FINISHED, REVISED, STARTED, SUBMITTED, Timeline

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

USER_MEMORY = 4000  # So that one large job array does not wipe out all that came before it.
ACTIVE_MEMORY = 256
SITE_MEMORY = 300

RUNNING, WAITING, USER_SEGMENTS = 1, 2, 3  # From a user's first segment, which holds the finished jobs.
SITE, NOBODY, _FIRST_USER = 1, USER_SEGMENTS, 2 * USER_SEGMENTS  # Segments. Nobody's stay empty.
_KINDS = {"finished": FINISHED, "submitted": SUBMITTED, "started": STARTED}

REMEMBERED = np.dtype(
    [
        ("id", "i8"),
        ("time", "f8"),  # A finished job's end, a running job's start, or a waiting job's submission.
        ("submit", "f8"),
        ("runtime", "f8"),
        ("request", "f8"),
        ("size", "i4"),
        *((label, "u4") for label in ("array", "name", "step", "family", "context", "resources")),
        ("failed", "f4"),
        ("log_runtime", "f4"),
        ("log_request", "f4"),
    ]
)


class History:
    """Not thread-safe. Tell it of each end once, and of nothing about a job after its end."""

    def __init__(self) -> None:
        self.rows, self.segments = np.empty(0, REMEMBERED), np.zeros(_FIRST_USER, SEGMENT)
        self._segment_of: dict[str, int] = {}
        self._unused: list[int] = []

    @property
    def users(self) -> KeysView[str]:
        return self._segment_of.keys()

    def segment_of(self, user: str) -> int:
        """For reading only: asking about a user does not make the history remember them."""
        return self._segment_of.get(user, NOBODY)

    def remember(self, user: str) -> int:
        """Return the user's first segment, and make it if need be."""
        segment = self._segment_of.get(user)
        if segment is None:
            if not self._unused:
                count = len(self.segments)
                self.segments = np.concatenate([self.segments, np.zeros(count, SEGMENT)])
                self._unused += range(2 * count - USER_SEGMENTS, count - 1, -USER_SEGMENTS)
            segment = self._segment_of[user] = self._unused.pop()
        return segment

    def count(self, user: str) -> int:
        """How many of the user's jobs it holds, finished or not."""
        segment = self.segment_of(user)
        return sum(stop - first for _, first, stop, _ in self.segments[segment:][:USER_SEGMENTS].tolist())

    def learn(self, events: Sequence[Event], *, site: bool = True) -> None:
        """Without `site`, only the users' memories change."""
        self._learn(*self.encode(events), SITE if site else NOBODY)

    def forget(self, user: str) -> None:
        if segment := self._segment_of.pop(user, 0):
            self.segments[segment : segment + USER_SEGMENTS] = 0
            self._unused.append(segment)

    def reset_site(self, events: Sequence[Event]) -> None:
        """Replace the site's latest jobs, and leave the users' as they are."""
        self.segments[SITE] = 0
        self._learn(*self.encode(events, remember=False), SITE)

    def encode(self, events: Sequence[Event], *, remember: bool = True) -> tuple[Records, Timeline]:
        """The events as kernels take them: a `JOB` for each, and a timeline of those."""
        jobs = [
            encode_job(job, self.remember(job.user) if remember else NOBODY, runtime_s, state)
            for _, _, job, runtime_s, state in events
        ]
        timeline = [(_KINDS[event[0]], event[1], row) for row, event in enumerate(events)]
        return np.array(jobs, JOB), np.array(timeline, EVENT)

    def encode_question(self, job: Job, time_s: float) -> tuple[Records, Timeline]:
        jobs = np.array([encode_job(job, self.segment_of(job.user))], JOB)
        return jobs, np.array([(REVISED, time_s, 0)], EVENT)

    def encode_log(self, workload: "Workload") -> Records:
        return encode_log(workload, self.remember)

    def repack(self) -> None:
        """Call this when a kernel has stopped for want of room."""
        self.rows = repacked(self.rows, self.segments)

    def _learn(self, jobs: Records, timeline: Timeline, site: int) -> None:
        done = 0
        while (done := _learn(self.rows, self.segments, site, jobs, timeline, done)) < len(timeline):
            self.repack()


@entry_kernel
def _learn(rows: Records, segments: Records, site: int, jobs: Records, timeline: Timeline, first: int) -> int:
    """Return the position of the first event that there was no room for."""
    for position in range(first, len(timeline)):
        event = timeline[position]
        if not prepare(rows, segments, site, jobs[event.row], event):
            return position
        apply(rows, segments, site, jobs[event.row], event)
    return len(timeline)


@inner_kernel
def prepare(rows: Records, segments: Records, site: int, job: Record, event: Record) -> bool:
    """Make the room that `apply` needs, and return whether there is enough."""
    if event.kind == FINISHED:
        return make_room(rows, segments, segments[job.segment]) and make_room(rows, segments, segments[site])
    if event.kind == STARTED or event.kind == SUBMITTED:
        return make_room(
            rows, segments, segments[job.segment + (RUNNING if event.kind == STARTED else WAITING)]
        )
    return True


@inner_kernel
def apply(rows: Records, segments: Records, site: int, job: Record, event: Record) -> None:
    if event.kind == FINISHED and job.runtime > 0 and site != NOBODY:
        _add_finished(rows, segments[site], SITE_MEMORY, job, event.time)
    if event.kind == REVISED or job.segment == NOBODY:
        return
    running, waiting = segments[job.segment + RUNNING], segments[job.segment + WAITING]
    if event.kind == SUBMITTED:
        if _find(rows, running, job) < 0 and _find(rows, waiting, job) < 0:
            _add_active(rows, waiting, job, job.submit)
        return
    if not _remove(rows, running, job):
        _remove(rows, waiting, job)
    if event.kind == STARTED:
        _add_active(rows, running, job, event.time)
    elif event.kind == FINISHED and job.runtime > 0:
        _add_finished(rows, segments[job.segment], USER_MEMORY, job, event.time)


@inner_kernel
def _find(rows: Records, segment: Record, job: Record) -> int:
    for slot in range(segment.first, segment.stop):
        if rows[slot].id == job.id:
            return slot
    return -1


@inner_kernel
def _remove(rows: Records, segment: Record, job: Record) -> bool:
    """Jobs mostly leave in the order in which they came, so it is the earlier ones that close the gap."""
    found = _find(rows, segment, job)
    if found >= 0:
        for slot in range(found, segment.first, -1):
            rows[slot] = rows[slot - 1]
        segment.first += 1
    return found >= 0


@inner_kernel
def _add_active(rows: Records, segment: Record, job: Record, time: float) -> None:
    slot = segment.stop
    while slot > segment.first and rows[slot - 1].time > time:
        rows[slot] = rows[slot - 1]
        slot -= 1
    _write(rows[slot], job, time)
    segment.stop += 1
    segment.first = max(segment.first, segment.stop - ACTIVE_MEMORY)


@inner_kernel
def _add_finished(rows: Records, segment: Record, memory: int, job: Record, end: float) -> None:
    """Keep the segment sorted by end. Jobs that end together sort by the rest, so order never matters."""
    runtime, slot = min(job.runtime, job.request), segment.stop
    order = (end, job.submit, runtime, job.request, job.size, job.failed, _labels(job))
    while slot > segment.first and rows[slot - 1].time >= end and _order(rows[slot - 1]) > order:
        rows[slot] = rows[slot - 1]
        slot -= 1
    new = rows[slot]
    _write(new, job, end)
    new.runtime, new.failed = runtime, job.failed
    new.log_runtime, new.log_request = np.log(runtime), np.log(job.request)
    segment.stop += 1
    segment.first = max(segment.first, segment.stop - memory)


@inner_kernel
def _write(row: Record, job: Record, time: float) -> None:
    row.id, row.time, row.submit, row.request, row.size = job.id, time, job.submit, job.request, job.size
    row.array, row.name, row.step, row.family = job.array, job.name, job.step, job.family
    row.context, row.resources = job.context, job.resources


@inner_kernel
def _order(job: Record) -> tuple[Any, ...]:
    return (job.time, job.submit, job.runtime, job.request, job.size, job.failed, _labels(job))


@inner_kernel
def _labels(job: Record) -> int:
    """One number that differs when any label does, but for chance."""
    return int(job.name + 2 * job.step + 4 * job.resources + 8 * job.array)
