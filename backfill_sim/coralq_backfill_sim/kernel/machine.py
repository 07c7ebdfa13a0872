"""Starting and ending jobs. `ends` is a binary heap of the running jobs, by their true end."""

from numba import njit

from coralq_backfill_sim.kernel.state import FINISHED, STARTED, Record, Records, Rows, uncounted


@njit(inline="always")
def log_event(machine: Record, log: Records, kind: int, row: int) -> None:
    if len(log):
        event = log[machine.logged]
        event.kind, event.time, event.row = kind, machine.now, row
        machine.logged += 1


@njit(inline="always")
def _ends_before(jobs: Records, row: int, other: int) -> bool:
    return bool(jobs[row].end < jobs[other].end or (jobs[row].end == jobs[other].end and row < other))


@uncounted
def start_job(machine: Record, jobs: Records, running: Rows, ends: Rows, log: Records, row: int) -> None:
    job = jobs[row]
    job.start, job.end = machine.now, machine.now + job.runtime
    machine.free -= job.size
    running[machine.listed] = row
    machine.listed += 1
    log_event(machine, log, STARTED, row)
    slot = machine.ending
    machine.ending += 1
    while slot and _ends_before(jobs, row, ends[(slot - 1) // 2]):
        ends[slot] = ends[(slot - 1) // 2]
        slot = (slot - 1) // 2
    ends[slot] = row


@uncounted
def finish_next_job(machine: Record, jobs: Records, ends: Rows, log: Records) -> None:
    machine.free += jobs[ends[0]].size
    machine.released += 1
    log_event(machine, log, FINISHED, ends[0])
    machine.ending -= 1
    last, slot = ends[machine.ending], 0
    while 2 * slot + 1 < machine.ending:
        child = 2 * slot + 1
        if child + 1 < machine.ending and _ends_before(jobs, ends[child + 1], ends[child]):
            child += 1
        if _ends_before(jobs, last, ends[child]):
            break
        ends[slot], slot = ends[child], child
    ends[slot] = last
