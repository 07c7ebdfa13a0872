"""Many growing lists of jobs in one array, so that a kernel can reach them all.

Shelf `n` holds `rows[shelves[n].first : shelves[n].stop]`, within its room from `base` to `limit`. One that
outgrows its room moves to the free space, and when that runs out, `repacked` closes the holes and adds more.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel
from coralq_workloads.compiling import entry_kernel

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

SHELF = np.dtype([("base", "i8"), ("first", "i8"), ("stop", "i8"), ("limit", "i8")])
FREE = 0  # The shelf whose room is the free space.


@njit(inline="always")  # An inner kernel cannot return an array.
def jobs_on(rows: Records, shelf: Record) -> Records:
    return rows[shelf.first : shelf.stop]


@inner_kernel
def make_room(rows: Records, shelves: Records, shelf: Record) -> bool:
    """For one more job. Return False if the free space is too small."""
    if shelf.stop < shelf.limit:
        return True
    room, free = _room_for(shelf.stop - shelf.first), shelves[FREE]
    if shelf.limit - shelf.base < room:
        if free.limit - free.base < room:
            return False
        shelf.base, shelf.limit = free.base, free.base + room
        free.base += room
    _move_to_base(rows, shelf)
    return True


def repacked(rows: Records, shelves: Records) -> Records:
    """Works in place, since a copy would double the daemon's largest array. Keep no view of `rows`."""
    rows = np.require(rows, requirements=["OWNDATA", "WRITEABLE"])  # An unpickled one may be neither.
    used = _close_holes(rows, shelves, np.argsort(shelves["base"]))
    longest = int((shelves["stop"] - shelves["first"]).max())
    rows.resize(used + used // 8 + 3 * longest + 256, refcheck=False)  # Any two shelves can then move.
    shelves[FREE] = (used, used, used, len(rows))
    return rows


@entry_kernel
def _close_holes(rows: Records, shelves: Records, order: NDArray[np.int64]) -> int:
    used = 0
    for each in order:
        shelf = shelves[each]
        jobs = shelf.stop - shelf.first
        room = min(shelf.limit - shelf.base, _room_for(jobs)) if jobs else 0
        shelf.base, shelf.limit = used, used + room
        _move_to_base(rows, shelf)
        used += room
    return used


@inner_kernel
def _room_for(jobs: int) -> int:
    return jobs + jobs // 4 + 4


@inner_kernel
def _move_to_base(rows: Records, shelf: Record) -> None:
    jobs = shelf.stop - shelf.first
    for job in range(jobs):
        rows[shelf.base + job] = rows[shelf.first + job]
    shelf.first, shelf.stop = shelf.base, shelf.base + jobs
