"""Conservative backfilling (Mu'alem and Feitelson).

Every job is promised a start when it arrives. When a job ends, each waiting job in turn moves to the earliest
start that delays no other. When a job outlives its plan the promises cannot be kept, and are all made anew.
Of a large burst, only the first few waiting jobs hold promises.
"""

import numpy as np

from coralq_backfill_sim.bursts import PROMISED_OF_A_BURST
from coralq_backfill_sim.kernel import profile
from coralq_backfill_sim.kernel.machine import close_gaps, start
from coralq_backfill_sim.kernel.planning import estimate_of, refresh_running
from coralq_backfill_sim.kernel.state import Record, State
from coralq_common.compiling import inner_kernel


@inner_kernel
def schedule_conservative(machine: Record, state: State) -> None:
    _update_profile(machine, state)
    queue, first_gap = state.queue, len(state.queue)
    previous, not_before = queue[machine.front], machine.now
    machine.work += (machine.back - machine.front) * machine.points
    position, burst, promised = machine.front - 1, -1, 0
    while position + 1 < machine.back:
        position += 1
        job, in_burst = queue[position], False
        if len(state.bursts) and state.bursts[job.row].first >= 0:
            promised = promised if state.bursts[job.row].first == burst else 0
            burst, in_burst = state.bursts[job.row].first, True
            if promised == PROMISED_OF_A_BURST:
                continue
            _admit_next(machine, state, position)
        if machine.released or job.key == np.inf:
            # What kept the previous job from starting sooner also blocks one that is as large and as long.
            if job.size < previous.size or job.planned < previous.planned or job.key < not_before:
                not_before = machine.now
            _move_forward(machine, state, job, not_before)
            previous, not_before = job, job.key
        if job.key == machine.now:
            first_gap = min(first_gap, position)
            start(machine, state, job)
            state.running[machine.listed - 1].planned_end = machine.now + job.planned
        else:
            promised += in_burst
    close_gaps(machine, state, min(first_gap, machine.back))


@inner_kernel
def _admit_next(machine: Record, state: State, position: int) -> None:
    """If the next job of this one's burst is held, put it in the queue behind this one."""
    queue, row = state.queue, state.queue[position].row + 1
    if row < len(state.bursts) and state.bursts[row].held:
        for moved in range(machine.back, position, -1):
            queue[moved] = queue[moved - 1]
        waiting, state.bursts[row].held = queue[position + 1], False
        waiting.row, waiting.planned, waiting.key = row, estimate_of(machine, state, row), np.inf
        machine.back += 1
        machine.held -= 1


@inner_kernel
def _update_profile(machine: Record, state: State) -> None:
    """Hand back what jobs that ended early had left, or start afresh if a promise is broken."""
    broken = machine.points == 0
    for position in range(machine.front, machine.back):
        broken |= state.queue[position].key < machine.now
    if not broken:
        profile.drop_past(machine, state.profile)
        for position in range(machine.listed):
            job = state.running[position]
            if job.end <= machine.now < job.planned_end:
                profile.add(machine, state.profile, machine.now, job.planned_end, job.size)
    if refresh_running(machine, state) or broken:
        profile.of_running(machine, state.profile, state.running)
        for position in range(machine.front, machine.back):
            state.queue[position].key = np.inf


@inner_kernel
def _move_forward(machine: Record, state: State, job: Record, not_before: float) -> None:
    earliest = profile.earliest_start(machine, state.profile, job, not_before)
    if earliest < job.key:
        # Where the old and the new stretch overlap, nothing changes.
        end = earliest + job.planned
        profile.add(machine, state.profile, earliest, min(end, job.key), -job.size)
        if job.key < np.inf:
            profile.add(machine, state.profile, max(end, job.key), job.key + job.planned, job.size)
        job.key = earliest
