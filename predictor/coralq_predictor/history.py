"""What estimators remember, for training, replay and serving alike.

The memory is each user's last `USER_MEMORY` finished jobs, the site's last `SITE_MEMORY`, and the jobs now
queued or running. It depends on which events were seen and not on their order, so a store can rebuild it.

A user has two shelves in a row: finished jobs, oldest first, then active jobs, in no order.
"""

import zlib
from collections.abc import KeysView, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from coralq_common.compiling import inner_kernel
from coralq_predictor.shelves import SHELF, Record, Records, make_room, repacked
from coralq_workloads.compiling import entry_kernel
from coralq_workloads.estimator import Event, Job
from coralq_workloads.timeline import EVENT, FINISHED, STARTED, SUBMITTED, WITHDRAWN, Timeline, job_ids

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

USER_MEMORY = 4000  # So that one large job array does not wipe out all that came before it.
SITE_MEMORY = 300

SITE, NOBODY, _FIRST_USER = 1, 2, 4  # Shelves. Nobody's stay empty.
ASKED = -1  # A kind of event beside the timeline's: a question, which changes nothing.
_KINDS = {"finished": FINISHED, "submitted": SUBMITTED, "started": STARTED}
_FAILED_STATES = ("failed", "cancelled")

JOB = np.dtype(
    [
        ("id", "i8"),  # A hash, which need only tell one user's active jobs apart.
        ("shelf", "i8"),
        ("submit", "f8"),
        ("request", "f8"),
        ("size", "i8"),
        ("name", "u4"),
        ("context", "u4"),  # The account and the queue.
        ("runtime", "f8"),  # These two are read only when the job ends.
        ("failed", "i8"),
    ]
)
REMEMBERED = np.dtype(
    [
        ("id", "i8"),
        ("time", "f8"),  # A finished job's end, a running job's start, or infinity for a queued one.
        ("submit", "f8"),
        ("runtime", "f8"),
        ("request", "f8"),
        ("size", "i4"),
        ("name", "u4"),
        ("context", "u4"),
        ("failed", "f4"),
        ("log_runtime", "f4"),
        ("log_request", "f4"),
    ]
)


class History:
    """Not thread-safe. Tell it of each end once, and of nothing about a job after its end."""

    def __init__(self) -> None:
        self.rows, self.shelves = np.empty(0, REMEMBERED), np.zeros(_FIRST_USER, SHELF)
        self._shelf_of: dict[str, int] = {}
        self._unused: list[int] = []

    @property
    def users(self) -> KeysView[str]:
        return self._shelf_of.keys()

    def shelf_of(self, user: str) -> int:
        """For reading only: asking about a user does not make the history remember them."""
        return self._shelf_of.get(user, NOBODY)

    def count(self, user: str) -> int:
        """How many of the user's jobs it holds, finished or not."""
        shelf = self.shelf_of(user)
        return sum(stop - first for _, first, stop, _ in self.shelves[shelf : shelf + 2].tolist())

    def learn(self, events: Sequence[Event], *, site: bool = True) -> None:
        """Without `site`, only the users' memories change."""
        self._learn(*self.encode(events), SITE if site else NOBODY)

    def load(self, events: Sequence[Event]) -> None:
        """Bring back users that it does not hold, from one event a job. The site's memory stays as it is."""
        self._learn(*self.encode(events), NOBODY, search=False)

    def forget(self, user: str) -> None:
        if shelf := self._shelf_of.pop(user, 0):
            self.shelves[shelf : shelf + 2] = 0
            self._unused.append(shelf)

    def reset_site(self, events: Sequence[Event]) -> None:
        """Replace the site's latest jobs, and leave the users' as they are."""
        self.shelves[SITE] = 0
        self._learn(*self.encode(events, remember=False), SITE)

    def encode(self, events: Sequence[Event], *, remember: bool = True) -> tuple[Records, Timeline]:
        """The events as kernels take them: a `JOB` for each, and a timeline of those."""
        jobs = [
            _encode(job, self._remembered(job.user) if remember else NOBODY, runtime_s, state)
            for _, _, job, runtime_s, state in events
        ]
        timeline = [(_KINDS[event[0]], event[1], row) for row, event in enumerate(events)]
        return np.array(jobs, JOB), np.array(timeline, EVENT)

    def encode_question(self, job: Job) -> tuple[Records, Timeline]:
        jobs = np.array([_encode(job, self.shelf_of(job.user), 0.0, "")], JOB)
        return jobs, np.array([(ASKED, job.submit_s, 0)], EVENT)

    def encode_log(self, workload: "Workload") -> Records:
        """A `JOB` for each row of the log."""
        table, jobs = workload.jobs.reset_index(drop=True), np.empty(len(workload), JOB)
        jobs["id"] = np.fromiter(map(hash, job_ids(workload)), np.int64, len(jobs))
        jobs["submit"], jobs["request"] = table["submit_s"], table["request_s"]
        jobs["size"], jobs["runtime"] = table["processors"], workload.clipped_runtime_s
        jobs["failed"] = table["state"].isin(_FAILED_STATES)
        for field, columns, code in (
            ("shelf", ["user"], self._remembered),
            ("name", ["name"], _label_code),
            ("context", ["account", "queue"], _label_code),
        ):
            groups = table.groupby(columns, sort=False).ngroup().to_numpy()
            distinct = table[columns].iloc[np.unique(groups, return_index=True)[1]].to_numpy().tolist()
            jobs[field] = np.array([code(*texts) for texts in distinct], np.int64)[groups]
        return jobs

    def repack(self) -> None:
        """Call this when a kernel has stopped for want of room."""
        self.rows = repacked(self.rows, self.shelves)

    def _learn(self, jobs: Records, timeline: Timeline, site: int, *, search: bool = True) -> None:
        done = 0
        while (done := _learn(self.rows, self.shelves, site, search, jobs, timeline, done)) < len(timeline):
            self.repack()

    def _remembered(self, user: str) -> int:
        shelf = self._shelf_of.get(user)
        if shelf is None:
            if not self._unused:
                count = len(self.shelves)
                self.shelves = np.concatenate([self.shelves, np.zeros(count, SHELF)])
                self._unused += range(2 * count - 2, count - 1, -2)
            shelf = self._shelf_of[user] = self._unused.pop()
        return shelf


def _encode(job: Job, shelf: int, runtime_s: float, state: str) -> tuple[Any, ...]:
    name, context = _label_code(job.name), _label_code(job.account, job.queue)
    facts = (hash(job.job_id), shelf, job.submit_s, job.request_s, job.processors, name, context)
    return (*facts, runtime_s, state in _FAILED_STATES)


@lru_cache(maxsize=4096)
def _label_code(*texts: str) -> int:
    """A number that stands for some text, the same in every process. Zero means unknown."""
    return zlib.crc32("\0".join(texts).encode(errors="replace")) | 1 if any(texts) else 0


@entry_kernel
def _learn(
    rows: Records, shelves: Records, site: int, search: bool, jobs: Records, timeline: Timeline, first: int
) -> int:
    """Return the position of the first event that there was no room for."""
    for position in range(first, len(timeline)):
        event = timeline[position]
        if not prepare(rows, shelves, site, jobs[event.row], event):
            return position
        apply(rows, shelves, site, jobs[event.row], event, search)
    return len(timeline)


@inner_kernel
def prepare(rows: Records, shelves: Records, site: int, job: Record, event: Record) -> bool:
    """Make the room that `apply` needs, and return whether there is enough."""
    if event.kind == FINISHED:
        return make_room(rows, shelves, shelves[job.shelf]) and make_room(rows, shelves, shelves[site])
    return event.kind == ASKED or make_room(rows, shelves, shelves[job.shelf + 1])


@inner_kernel
def apply(rows: Records, shelves: Records, site: int, job: Record, event: Record, search: bool) -> None:
    """Without `search`, the job is taken not to be among the active ones."""
    active = shelves[job.shelf + 1]
    slot = active.first if search else active.stop
    while slot < active.stop and rows[slot].id != job.id:
        slot += 1
    if (event.kind == FINISHED or event.kind == WITHDRAWN) and slot < active.stop:
        active.stop -= 1
        rows[slot] = rows[active.stop]
    if event.kind == FINISHED:
        if job.runtime > 0 and job.shelf != NOBODY:
            _add_finished(rows, shelves[job.shelf], USER_MEMORY, job, event.time)
        if job.runtime > 0 and site != NOBODY:
            _add_finished(rows, shelves[site], SITE_MEMORY, job, event.time)
    elif job.shelf != NOBODY and (event.kind == STARTED or (event.kind == SUBMITTED and slot == active.stop)):
        _write(rows[slot], job, event.time if event.kind == STARTED else np.inf)
        active.stop = max(active.stop, slot + 1)


@inner_kernel
def _add_finished(rows: Records, shelf: Record, memory: int, job: Record, end: float) -> None:
    """Keep the shelf sorted by end. Jobs that end together sort by the rest, so that order never matters."""
    runtime, slot = min(job.runtime, job.request), shelf.stop
    order = (end, job.submit, runtime, job.request, job.size, job.name, job.context, job.failed)
    while slot > shelf.first and rows[slot - 1].time >= end and _order(rows[slot - 1]) > order:
        rows[slot] = rows[slot - 1]
        slot -= 1
    new = rows[slot]
    _write(new, job, end)
    new.runtime, new.failed = runtime, job.failed
    new.log_runtime, new.log_request = np.log(runtime), np.log(job.request)
    shelf.stop += 1
    shelf.first = max(shelf.first, shelf.stop - memory)


@inner_kernel
def _write(row: Record, job: Record, time: float) -> None:
    row.id, row.time, row.submit, row.request = job.id, time, job.submit, job.request
    row.size, row.name, row.context = job.size, job.name, job.context


@inner_kernel
def _order(job: Record) -> tuple[Any, ...]:
    return (job.time, job.submit, job.runtime, job.request, job.size, job.name, job.context, job.failed)
