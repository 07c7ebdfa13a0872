"""FCFS, and the policies that reserve for the first waiting job alone: EASY, SJBF and boost."""

import numpy as np
from numba import njit

from coralq_backfill_sim.kernel.machine import start_job
from coralq_backfill_sim.kernel.planning import planned_end, refresh_running
from coralq_backfill_sim.kernel.state import Policy, Record, Records, Rows, uncounted


@njit
def schedule_easy(
    machine: Record, jobs: Records, queue: Rows, running: Rows, ends: Rows, log: Records
) -> None:
    """`queue` holds exactly the waiting jobs."""
    if machine.policy == Policy.BOOST:
        _sort_queue(jobs, queue)
    first = 0
    while first < len(queue) and jobs[queue[first]].size <= machine.free:
        start_job(machine, jobs, running, ends, log, queue[first])
        first += 1
    if machine.policy == Policy.FCFS or machine.free == 0 or first + 1 >= len(queue):
        return
    refresh_running(machine, jobs, running)
    shadow_time, spare = _reservation(machine, jobs, running, jobs[queue[first]].size)
    candidates = queue[first + 1 :]
    if machine.policy == Policy.SJBF:
        candidates = _shortest_first(jobs, candidates, machine.free)
    for row in candidates:
        job = jobs[row]
        ends_in_time = machine.now + job.planned <= shadow_time
        if job.size <= machine.free and (ends_in_time or job.size <= spare):
            if not ends_in_time:
                spare -= job.size
            start_job(machine, jobs, running, ends, log, row)
            if machine.free == 0:
                return


@uncounted
def _reservation(machine: Record, jobs: Records, running: Rows, size: int) -> tuple[float, int]:
    """When `size` processors are planned to be free, and how many more are free then."""
    time, free = machine.now, machine.free
    for row in running[: machine.listed]:
        if free >= size and planned_end(jobs[row]) > time:
            break
        time = planned_end(jobs[row])
        free += jobs[row].size
    return time, free - size


@uncounted
def _sort_queue(jobs: Records, queue: Rows) -> None:
    """A stable insertion sort, because only the new arrivals are out of place."""
    for position in range(1, len(queue)):
        row, slot = queue[position], position
        while slot and jobs[queue[slot - 1]].queue_key > jobs[row].queue_key:
            queue[slot] = queue[slot - 1]
            slot -= 1
        queue[slot] = row


@njit
def _shortest_first(jobs: Records, rows: Rows, free: int) -> Rows:
    fitting, lengths, count = np.empty_like(rows), np.empty(len(rows)), 0
    for row in rows:
        if jobs[row].size <= free:
            fitting[count], lengths[count] = row, jobs[row].planned
            count += 1
    return fitting[np.argsort(lengths[:count], kind="mergesort")]
