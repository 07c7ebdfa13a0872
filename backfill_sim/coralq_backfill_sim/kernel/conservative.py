"""Conservative backfilling (Mu'alem and Feitelson).

Every job is promised a start when it arrives. When a job ends, each waiting job in turn moves to the earliest
start that delays no other. When a job outlives its plan the promises cannot be kept, and are all made anew.

The profile is the planned number of free processors: `free[i]` from `times[i]` until `times[i + 1]`.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_backfill_sim.kernel.machine import start_job
from coralq_backfill_sim.kernel.planning import planned_end, refresh_running
from coralq_backfill_sim.kernel.state import Record, Records, Rows, uncounted

Times = NDArray[np.float64]


@njit
def schedule_conservative(
    machine: Record, jobs: Records, queue: Rows, running: Rows, ends: Rows, log: Records
) -> None:
    """`queue` holds exactly the waiting jobs, in order of arrival."""
    broken = refresh_running(machine, jobs, running)
    for row in queue:
        broken |= jobs[row].reserved < machine.now
    if broken:
        for row in queue:
            jobs[row].reserved = np.inf
    times, free, points = _build_profile(machine, jobs, queue, running)
    previous, not_before = jobs[queue[0]], machine.now
    for row in queue:
        job = jobs[row]
        if machine.released or job.reserved == np.inf:
            # What kept the previous job from starting sooner also blocks one that is as large and as long.
            if job.size < previous.size or job.planned < previous.planned or job.reserved < not_before:
                not_before = machine.now
            earliest = _earliest_start(times[:points], free, job, not_before)
            if earliest < job.reserved:
                if job.reserved < np.inf:
                    points = _add(times, free, points, job.reserved, job.reserved + job.planned, job.size)
                points = _add(times, free, points, earliest, earliest + job.planned, -job.size)
                job.reserved = earliest
            previous, not_before = job, earliest
        if job.reserved == machine.now:
            start_job(machine, jobs, running, ends, log, row)


@njit
def _build_profile(machine: Record, jobs: Records, queue: Rows, running: Rows) -> tuple[Times, Rows, int]:
    changes = [(planned_end(jobs[row]), jobs[row].size) for row in running[: machine.listed]]
    for row in queue:
        job = jobs[row]
        if job.reserved < np.inf:
            changes.append((job.reserved, -job.size))
            changes.append((job.reserved + job.planned, job.size))
    room = 1 + len(changes) + 2 * len(queue)
    times, free, points = np.empty(room), np.empty(room, np.int64), 1
    times[0], free[0] = machine.now, machine.free
    for position in np.argsort(np.array([time for time, _ in changes]), kind="mergesort"):
        time, change = changes[position]
        if time > times[points - 1]:
            times[points], free[points] = time, free[points - 1]
            points += 1
        free[points - 1] += change
    return times, free, points


@uncounted
def _earliest_start(times: Times, free: Rows, job: Record, not_before: float) -> float:
    """The job's earliest start. From its present reservation on, its processors are already its own."""
    size, planned, reserved = job.size, job.planned, job.reserved
    start = not_before
    for point in range(np.searchsorted(times, not_before), len(times)):
        if times[point] >= min(start + planned, reserved):
            break
        if free[point] < size:
            start = times[point + 1]
    return start


@njit
def _add(times: Times, free: Rows, points: int, start: float, end: float, change: int) -> int:
    """Change the free processors from `start` until `end`, and return the new number of points."""
    first, points = _split_at(times, free, points, start)
    last, points = _split_at(times, free, points, end)
    free[first:last] += change
    return points


@uncounted
def _split_at(times: Times, free: Rows, points: int, time: float) -> tuple[int, int]:
    position = int(np.searchsorted(times[:points], time))
    if position < points and times[position] == time:
        return position, points
    for point in range(points, position - 1, -1):
        times[point], free[point] = times[point - 1], free[point - 1]
    times[position] = time
    return position, points + 1
