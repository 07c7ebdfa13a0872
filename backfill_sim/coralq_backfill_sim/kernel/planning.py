"""What the scheduler believes about runtimes, and how it corrects that when a job outlives its plan."""

import numpy as np

from coralq_backfill_sim.kernel.state import Overrun, Policy, Record, State
from coralq_common.compiling import inner_kernel

# Tsafrir, Etsion and Feitelson's corrections, each added to the first estimate.
_STEPS_S = np.array([1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000]) * 60.0
_BOOST_SHORTEST_S = 10.0  # Under boost, a job this short keeps its place,
_BOOST_DAY_S = 86400.0  # and one this long goes back by the whole window.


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
        job, estimate = state.jobs[row], _estimate(machine, state, row)
        if machine.policy == Policy.BOOST:
            length = np.log(max(estimate, _BOOST_SHORTEST_S) / _BOOST_SHORTEST_S)
            turn = job.submit + machine.window * length / np.log(_BOOST_DAY_S / _BOOST_SHORTEST_S)
            slot = position
            while slot > machine.front and queue[slot - 1].turn > turn:
                queue[slot] = queue[slot - 1]
                slot -= 1
            waiting = queue[slot]
            waiting.row, waiting.size, waiting.planned, waiting.turn = row, job.size, job.request, turn
        else:
            queue[position].planned = estimate
    machine.adopted = known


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
    estimate = job.request if machine.policy == Policy.BOOST else _estimate(machine, state, row)
    planned, overruns = estimate, 0
    if machine.overrun == Overrun.PBS:  # Skip the many steps that a tiny estimate would take.
        overruns = max(int((machine.now - job.start) / estimate) - 2, 0)
        planned = estimate * (overruns + 1)
    while job.start + planned <= machine.now:
        longer = job.request
        if machine.overrun == Overrun.STEPS and overruns < len(_STEPS_S):
            longer = estimate + _STEPS_S[overruns]
        elif machine.overrun == Overrun.SLURM:
            longer = planned + np.ceil((job.request - planned) / 2)
        elif machine.overrun == Overrun.PBS:
            longer = estimate * (overruns + 2)
        planned, overruns = min(longer, job.request), overruns + 1
    return job.start + planned, overruns > 0


@inner_kernel
def _estimate(machine: Record, state: State, row: int) -> float:
    """At least a second, also in place of a NaN, and at most the request."""
    estimate = state.answers[row, machine.column]
    return float(min(estimate if estimate > 1.0 else 1.0, state.jobs[row].request))
