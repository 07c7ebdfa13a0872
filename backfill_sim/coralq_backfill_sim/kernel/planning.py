"""What the scheduler believes about runtimes, and how it corrects that when a job outlives its plan."""

from coralq_backfill_sim.kernel.state import Record, State
from coralq_backfill_sim.modes import delay_s
from coralq_backfill_sim.overrun import planned_end_s, usable_s
from coralq_common.compiling import inner_kernel


@inner_kernel
def adopt_estimates(machine: Record, state: State) -> None:
    """Give the queue the estimates that have come. The jobs that lack one are at its back."""
    queue, known, first = state.queue, min(machine.estimated, machine.arrived), machine.back
    while first > machine.front and queue[first - 1].row >= machine.adopted:
        first -= 1
    for position in range(first, machine.back):
        row = queue[position].row
        if row >= known:
            break
        job, estimate = state.jobs[row], estimate_of(machine, state, row)
        if machine.boosted:
            key = boosted_key(machine, job, estimate)
            slot = position
            while slot > machine.front and queue[slot - 1].key > key:
                queue[slot] = queue[slot - 1]
                slot -= 1
            waiting = queue[slot]
            waiting.row, waiting.size, waiting.planned, waiting.key = row, job.size, job.request, key
        else:
            queue[position].planned = estimate
    machine.adopted = known


@inner_kernel
def boosted_key(machine: Record, job: Record, estimate: float) -> float:
    return float(job.submit + delay_s(machine.window, min(estimate, machine.longest)))


@inner_kernel
def refresh_running(machine: Record, state: State) -> bool:
    """Leave in `running` the jobs that still run, by planned end. Return whether a plan had to grow."""
    running, now, kept, overran = state.running, machine.now, 0, False
    for position in range(machine.listed):
        entry = running[position]
        row, size, end, planned_end = entry.row, entry.size, entry.end, entry.planned_end
        if end <= now:
            continue
        if planned_end <= now:
            planned_end, grew = _plan(machine, state, row)
            overran |= grew
        slot = kept  # An insertion sort, because the list is nearly in order.
        while slot and running[slot - 1].planned_end > planned_end:
            running[slot] = running[slot - 1]
            slot -= 1
        entry = running[slot]
        entry.row, entry.size, entry.end, entry.planned_end = row, size, end, planned_end
        kept += 1
    machine.listed = kept
    return overran


@inner_kernel
def _plan(machine: Record, state: State, row: int) -> tuple[float, bool]:
    """A running job's planned end, and whether it has outlived its first one."""
    job = state.jobs[row]
    estimate = job.request if machine.boosted else estimate_of(machine, state, row)
    end = planned_end_s(machine.overrun, estimate, job.request, job.start, machine.now)
    return end, job.start + estimate <= machine.now


@inner_kernel
def estimate_of(machine: Record, state: State, row: int) -> float:
    return usable_s(state.answers[row, machine.column], state.jobs[row].request)
