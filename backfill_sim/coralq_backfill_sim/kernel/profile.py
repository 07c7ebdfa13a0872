"""The planned number of free processors over time: each point's `free` holds until the next point's time."""

from coralq_backfill_sim.kernel.state import Record, Records
from coralq_common.compiling import inner_kernel


@inner_kernel
def of_running(machine: Record, points: Records, running: Records) -> None:
    """Start afresh from the running jobs, which are in order of planned end."""
    last = 0
    points[0].time, points[0].free = machine.now, machine.free
    for position in range(machine.listed):
        job = running[position]
        if job.planned_end > points[last].time:
            last += 1
            points[last].time, points[last].free = job.planned_end, points[last - 1].free
        points[last].free += job.size
    machine.points = last + 1


@inner_kernel
def drop_past(machine: Record, points: Records) -> None:
    """Also drop the points that no longer change anything."""
    present, kept = _holding(machine, points, machine.now), 1
    points[0].time, points[0].free = machine.now, points[present].free
    for point in range(present + 1, machine.points):
        if points[point].free != points[kept - 1].free:
            points[kept] = points[point]
            kept += 1
    machine.points = kept


@inner_kernel
def earliest_start(machine: Record, points: Records, job: Record, not_before: float) -> float:
    """A waiting job's earliest start. From its promised start on, its processors are already its own."""
    size, planned, promised = job.size, job.planned, job.key
    start, end = not_before, min(not_before + planned, promised)
    for point in range(_holding(machine, points, not_before), machine.points - 1):
        following = points[point + 1].time
        blocked = points[point].free < size
        start = following if blocked else start
        end = min(following + planned, promised) if blocked else end
        if following >= end:
            break
    return start


@inner_kernel
def add(machine: Record, points: Records, start: float, end: float, change: int) -> None:
    """Change the free processors from `start` until `end`."""
    first = _split_at(machine, points, start)
    for point in range(first, _split_at(machine, points, end)):
        points[point].free += change


@inner_kernel
def _split_at(machine: Record, points: Records, time: float) -> int:
    """The point at this time, which is inserted if there is none."""
    found = _holding(machine, points, time)
    if points[found].time == time:
        return found
    for point in range(machine.points, found, -1):
        points[point] = points[point - 1]
    points[found + 1].time = time
    machine.points += 1
    return found + 1


@inner_kernel
def _holding(machine: Record, points: Records, time: float) -> int:
    """The last point that is not after `time`."""
    found, span = 0, machine.points
    while span > 1:
        half = span // 2
        found += half * (points[found + half].time <= time)
        span -= half
    return found
