"""What estimators remember, for training, replay and serving alike.

The memory is each user's last `USER_MEMORY` finished jobs, the site's last `SITE_MEMORY`, and the jobs now
queued or running. It depends on which events were seen and not on their order, so a store can rebuild it.
"""

import zlib
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_workloads.estimator import Job

USER_MEMORY = 4000  # So that one large job array does not wipe out all that came before it.
SITE_MEMORY = 300

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

FINISHED = np.dtype(
    [
        ("end", "f8"),
        ("submit", "f8"),
        ("runtime", "f8"),
        ("request", "f8"),
        ("size", "i4"),
        ("name", "u4"),
        ("context", "u4"),  # The account and the queue.
        ("failed", "f4"),
        ("log_runtime", "f4"),
        ("log_request", "f4"),
    ]
)
ACTIVE = np.dtype([("submit", "f8"), ("start", "f8"), ("request", "f8"), ("size", "f8")])
_FAILED_STATES = frozenset({"failed", "cancelled"})


@lru_cache(maxsize=4096)
def label_code(*texts: str) -> int:
    """A number that stands for some text, the same in every process. Zero means unknown."""
    return zlib.crc32("\0".join(texts).encode(errors="replace")) | 1 if any(texts) else 0


@njit(inline="always")
def _order(job: Record) -> tuple[Any, ...]:
    return (job.end, job.submit, job.runtime, job.request, job.size, job.name, job.context, job.failed)


@njit(inline="always")
def _insert(rows: Records, count: int, new: Record) -> None:
    """Add a job to the first `count` rows, keeping them sorted by end."""
    while count and _order(rows[count - 1]) > _order(new):
        rows[count] = rows[count - 1]
        count -= 1
    rows[count] = new


@njit(cache=True)
def _remember(
    user_rows: Records,
    user_count: int,
    site_rows: Records,
    site_count: int,
    end: float,
    submit: float,
    runtime: float,
    request: float,
    size: int,
    name: int,
    context: int,
    failed: bool,
) -> None:
    """One call with plain numbers, because entering compiled code costs more than the work in it."""
    new = user_rows[-1]  # Always spare.
    new.end, new.submit, new.runtime, new.request = end, submit, min(runtime, request), request
    new.size, new.name, new.context, new.failed = size, name, context, failed
    new.log_runtime, new.log_request = np.log(new.runtime), np.log(request)
    _insert(user_rows, user_count, new)
    _insert(site_rows, site_count, new)


class FinishedJobs:
    """The latest finished jobs, oldest first, in `rows[first:count]`."""

    __slots__ = ("count", "first", "memory", "rows")

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self.rows = np.zeros(4, FINISHED)
        self.first = self.count = 0

    def make_room(self) -> int:
        """Count one more job, and return how many rows were in use before it."""
        if self.count + 1 == len(self.rows):
            kept = self.latest()
            self.rows = np.concatenate([kept, np.zeros(len(kept) // 4 + 8, FINISHED)])
            self.first, self.count = 0, len(kept)
        self.count += 1
        if self.count - self.first > self.memory:
            self.first += 1
        return self.count - 1

    def latest(self) -> Records:
        return self.rows[self.first : self.count]


class ActiveJobs:
    """The queued and running jobs, in no order, in `rows[:len(ids)]`. A queued job starts at infinity."""

    __slots__ = ("ids", "rows", "slots")

    def __init__(self) -> None:
        self.rows = np.zeros(2, ACTIVE)
        self.ids: list[str] = []
        self.slots: dict[str, int] = {}

    def put(self, job: Job, start_s: float) -> None:
        slot = self.slots.setdefault(job.job_id, len(self.ids))
        if slot == len(self.ids):
            self.ids.append(job.job_id)
            if slot == len(self.rows):
                self.rows = np.concatenate([self.rows, self.rows])
        self.rows[slot] = (job.submit_s, start_s, job.request_s, job.processors)

    def remove(self, job_id: str) -> None:
        slot = self.slots.pop(job_id, None)
        if slot is not None and (last := self.ids.pop()) != job_id:
            self.ids[slot], self.slots[last], self.rows[slot] = last, slot, self.rows[len(self.ids)]


class UserHistory:
    __slots__ = ("active", "finished")

    def __init__(self) -> None:
        self.finished = FinishedJobs(USER_MEMORY)
        self.active = ActiveJobs()


class History:
    """Not thread-safe. Tell it of each end once, and of nothing about a job after its end."""

    def __init__(self) -> None:
        self.site = FinishedJobs(SITE_MEMORY)
        self.users: dict[str, UserHistory] = {}
        self._nobody = UserHistory()

    def of(self, user: str) -> UserHistory:
        """For reading only: asking about a user does not make the history remember them."""
        return self.users.get(user, self._nobody)

    def submitted(self, job: Job) -> None:
        active = self._remembered(job.user).active
        if job.job_id not in active.slots:
            active.put(job, np.inf)

    def started(self, job: Job, time_s: float) -> None:
        self._remembered(job.user).active.put(job, time_s)

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        user = self._remembered(job.user)
        user.active.remove(job.job_id)
        if runtime_s > 0:
            user_count, site_count = user.finished.make_room(), self.site.make_room()
            _remember(
                user.finished.rows,
                user_count,
                self.site.rows,
                site_count,
                float(time_s),
                float(job.submit_s),
                float(runtime_s),
                float(job.request_s),
                job.processors,
                label_code(job.name),
                label_code(job.account, job.queue),
                state in _FAILED_STATES,
            )

    def _remembered(self, user: str) -> UserHistory:
        return self.users.get(user) or self.users.setdefault(user, UserHistory())
