"""The records that the kernel works on."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
Rows: TypeAlias = NDArray[np.int64]  # Row numbers in the array of jobs.

# For functions that allocate nothing. Counting references to the arrays passed would take half their time.
uncounted = njit(_nrt=False)


class Policy(IntEnum):
    FCFS = 0
    EASY = 1
    SJBF = 2
    CONSERVATIVE = 3
    BOOST = 4


class Overrun(IntEnum):
    JUMP = 0
    STEPS = 1
    SLURM = 2
    PBS = 3


FINISHED, SUBMITTED, STARTED = range(3)
EVENT = np.dtype([("kind", "i8"), ("time", "f8"), ("row", "i8")])

JOB = np.dtype(
    [
        ("submit", "f8"),
        ("runtime", "f8"),
        ("request", "f8"),
        ("size", "i8"),
        ("estimate", "f8"),  # What the policy acts on: it plans with it, or under boost sorts by it.
        ("planned", "f8"),  # The runtime that reservations assume. It grows when the job outlives it.
        ("overruns", "i8"),
        ("queue_key", "f8"),
        ("reserved", "f8"),  # The start that conservative has promised.
        ("start", "f8"),
        ("end", "f8"),
    ]
)

MACHINE = np.dtype(
    [
        ("policy", "i8"),
        ("overrun", "i8"),
        ("window", "f8"),
        ("now", "f8"),
        ("free", "i8"),
        ("arrived", "i8"),  # The first so many jobs have been submitted,
        ("estimated", "i8"),  # the first so many have an estimate,
        ("adopted", "i8"),  # and the first so many have `planned` and `queue_key`.
        ("waiting", "i8"),  # The used length of `queue`,
        ("listed", "i8"),  # of `running`, which drops ended jobs only when a plan is made,
        ("ending", "i8"),  # of the heap `ends`,
        ("logged", "i8"),  # and of `log`.
        ("released", "i8"),  # How many jobs have ended since the policy last ran.
        ("paused", "i8"),
    ]
)
