"""The records that the kernel works on.

The queue and the list of running jobs repeat the few fields that a scan needs, so that it reads memory in
order.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coralq_workloads.timeline import Answers, Timeline

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any


JOB = np.dtype(
    [
        ("submit", "f8"),
        ("runtime", "f8"),
        ("request", "f8"),
        ("size", "i8"),
        ("start", "f8"),
    ]
)
# For conservative, where the log has large bursts. A job is `held` out of the queue until the one before it
# has a promise.
BURST = np.dtype([("first", "i8"), ("held", "?")], align=True)

GONE = -1  # The row of a waiting job that has just started.
WAITING = np.dtype(
    [
        ("row", "i8"),
        ("size", "i8"),
        ("planned", "f8"),  # The runtime that reservations assume.
        ("key", "f8"),  # The time that boost sorts by, or the start that conservative has promised.
    ]
)

NO_SIZE = 1 << 62  # In `tree`, that of a range in which no job waits.

RUNNING = np.dtype([("row", "i8"), ("size", "i8"), ("end", "f8"), ("planned_end", "f8")])

HEAP = np.dtype([("key", "f8"), ("index", "i8")])

POINT = np.dtype([("time", "f8"), ("free", "i8")])

MACHINE = np.dtype(
    [
        ("backfills", "?"),  # These four are the switches of a `PoolPolicy`.
        ("shortest_first", "?"),
        ("promises", "?"),
        ("boosted", "?"),
        ("overrun", "i8"),
        ("window", "f8"),
        ("longest", "f8"),  # Under boost, longer jobs rank as if they were this long.
        ("column", "i8"),  # Of the answers: what the policy plans with, or under boost sorts by.
        ("now", "f8"),
        ("free", "i8"),
        ("demand", "i8"),  # The sum of the waiting jobs' sizes,
        ("smallest", "i8"),  # and a size that none of them is below.
        ("arrived", "i8"),  # The first so many jobs have been submitted,
        ("estimated", "i8"),  # the first so many have an estimate,
        ("adopted", "i8"),  # and the first so many have it in the queue too.
        ("newest_started", "i8"),  # The highest row that has started.
        ("front", "i8"),  # The waiting jobs are `queue[front:back]`.
        ("back", "i8"),
        ("held", "i8"),  # Further waiting jobs, of large bursts.
        ("listed", "i8"),  # The used length of `running`, which drops ended jobs only when a plan is made,
        ("ending", "i8"),  # of `ends`,
        ("points", "i8"),  # of `profile`, or zero when that is out of date,
        ("logged", "i8"),  # and of `log`.
        ("released", "i8"),  # How many jobs have ended since the policy last ran.
        ("paused", "i8"),
        ("work", "i8"),  # Roughly the steps taken since Python last had control.
    ],
    align=True,
)


class State(NamedTuple):
    machines: Records  # MACHINE; there is one.
    jobs: Records  # JOB
    answers: Answers  # A row for each job.
    queue: Records  # WAITING
    running: Records  # RUNNING
    ends: Records  # HEAP of the running jobs' rows, by their true end.
    shortest: Records  # HEAP of positions in the queue for SJBF, or of ranges for `indexed`.
    profile: Records  # POINT, for conservative.
    bursts: Records  # BURST by row, or empty.
    tree: Records  # WAITING, for `indexed`, or empty. Each has the least of its range, and `row` is by `key`.
    log: Timeline  # Empty when nobody listens.


def new_state(
    machines: Records, jobs: Records, answers: Answers, log: Timeline, bursts: Records, indexed: bool
) -> State:
    """Every array has room for the worst case, which costs nothing until it is used."""
    count = len(jobs)
    tree = np.empty(2 << count.bit_length() if indexed else 0, WAITING)
    tree["size"], tree["planned"], tree["key"] = NO_SIZE, np.inf, np.inf
    return State(
        machines,
        jobs,
        answers,
        np.empty(count, WAITING),
        np.empty(count, RUNNING),
        np.empty(count, HEAP),
        np.empty(count, HEAP),
        np.empty(4 * count + 2, POINT),
        bursts,
        tree,
        log,
    )
