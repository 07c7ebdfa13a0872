"""Jobs arriving, starting and ending."""

import numpy as np

from coralq_backfill_sim.kernel.heap import pop, push
from coralq_backfill_sim.kernel.state import GONE, Record, State
from coralq_common.compiling import inner_kernel
from coralq_workloads.timeline import FINISHED, STARTED, SUBMITTED


@inner_kernel
def next_instant(machine: Record, state: State) -> None:
    jobs, ends = state.jobs, state.ends
    next_end = ends[0].key if machine.ending else np.inf
    next_arrival = jobs[machine.arrived].submit if machine.arrived < len(jobs) else np.inf
    machine.now, machine.released = min(next_end, next_arrival), 0
    while machine.ending and ends[0].key <= machine.now:
        row = pop(ends, machine.ending)
        machine.ending -= 1
        machine.free += jobs[row].size
        machine.released += 1
        _log(machine, state, FINISHED, row)
    while machine.arrived < len(jobs) and jobs[machine.arrived].submit <= machine.now:
        waiting, row = state.queue[machine.back], machine.arrived
        waiting.row, waiting.size, waiting.key = row, jobs[row].size, np.inf
        held = len(state.bursts) > 0 and state.bursts[row].held
        machine.back += not held
        machine.held += held
        machine.arrived += 1
        machine.demand += waiting.size
        machine.smallest = min(machine.smallest, waiting.size)
        _log(machine, state, SUBMITTED, row)


@inner_kernel
def start(machine: Record, state: State, waiting: Record) -> None:
    """Start a job, leaving a gap in the queue."""
    row, job, running = waiting.row, state.jobs[waiting.row], state.running[machine.listed]
    job.start, waiting.row = machine.now, GONE
    running.row, running.size, running.end = row, job.size, machine.now + job.runtime
    running.planned_end = -np.inf  # Its estimate may not have come yet.
    push(state.ends, machine.ending, running.end, row)
    machine.ending += 1
    machine.listed += 1
    machine.free -= job.size
    machine.demand -= job.size
    machine.newest_started = max(machine.newest_started, row)
    _log(machine, state, STARTED, row)


@inner_kernel
def start_from_front(machine: Record, state: State) -> None:
    while machine.front < machine.back and state.queue[machine.front].size <= machine.free:
        start(machine, state, state.queue[machine.front])
        machine.front += 1


@inner_kernel
def close_gaps(machine: Record, state: State, first: int) -> None:
    """There is no gap in the queue before the position `first`."""
    queue, kept = state.queue, first
    for position in range(first, machine.back):
        if queue[position].row != GONE:
            queue[kept] = queue[position]
            kept += 1
    machine.back = kept


@inner_kernel
def _log(machine: Record, state: State, kind: int, row: int) -> None:
    if len(state.log):
        event = state.log[machine.logged]
        event.kind, event.time, event.row = kind, machine.now, row
        machine.logged += 1
