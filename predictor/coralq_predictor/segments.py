"""Many growing lists of jobs in one array, so that a kernel can reach them all.

Segment `n` holds `rows[segments[n].first : segments[n].stop]`, within its room from `base` to `limit`. One
that outgrows its room moves to the free space. When that runs out, `repacked` closes the holes and adds more.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel
from coralq_workloads.compiling import entry_kernel

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

SEGMENT = np.dtype([("base", "i8"), ("first", "i8"), ("stop", "i8"), ("limit", "i8")])
FREE = 0  # The segment whose room is the free space.


@njit(inline="always")  # An inner kernel cannot return an array.
def jobs_in(rows: Records, segment: Record) -> Records:
    return rows[segment.first : segment.stop]


@inner_kernel
def make_room(rows: Records, segments: Records, segment: Record) -> bool:
    """For one more job. Return False if the free space is too small."""
    if segment.stop < segment.limit:
        return True
    room, free = _room_for(segment.stop - segment.first), segments[FREE]
    if segment.limit - segment.base < room:
        if free.limit - free.base < room:
            return False
        segment.base, segment.limit = free.base, free.base + room
        free.base += room
    _move_to_base(rows, segment)
    return True


def repacked(rows: Records, segments: Records) -> Records:
    """Works in place, since a copy would double the daemon's largest array. Keep no view of `rows`."""
    rows = np.require(rows, requirements=["OWNDATA", "WRITEABLE"])  # An unpickled one may be neither.
    used = _close_holes(rows, segments, np.argsort(segments["base"]))
    longest = int((segments["stop"] - segments["first"]).max())
    rows.resize(used + used // 8 + 4 * longest + 256, refcheck=False)  # Any three segments can then move.
    segments[FREE] = (used, used, used, len(rows))
    return rows


@entry_kernel
def _close_holes(rows: Records, segments: Records, order: NDArray[np.int64]) -> int:
    used = 0
    for each in order:
        segment = segments[each]
        jobs = segment.stop - segment.first
        room = min(segment.limit - segment.base, _room_for(jobs)) if jobs else 0
        segment.base, segment.limit = used, used + room
        _move_to_base(rows, segment)
        used += room
    return used


@inner_kernel
def _room_for(jobs: int) -> int:
    return jobs + jobs // 4 + 4


@inner_kernel
def _move_to_base(rows: Records, segment: Record) -> None:
    jobs = segment.stop - segment.first
    for job in range(jobs):
        rows[segment.base + job] = rows[segment.first + job]
    segment.first, segment.stop = segment.base, segment.base + jobs
