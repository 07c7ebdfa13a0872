"""The event loop."""

import numpy as np
from numba import njit

from coralq_backfill_sim.kernel.conservative import schedule_conservative
from coralq_backfill_sim.kernel.easy import schedule_easy
from coralq_backfill_sim.kernel.machine import finish_next_job, log_event, start_job
from coralq_backfill_sim.kernel.state import SUBMITTED, Policy, Record, Records, Rows, uncounted

_BOOST_SHORTEST_S = 10.0  # Under boost, a job this short keeps its place,
_BOOST_DAY_S = 86400.0  # and one this long goes back by the whole window.
_INSTANTS_PER_CALL = 2000  # Returning now and then lets Ctrl-C and progress bars work.


@njit(cache=True)
def advance(
    machines: Records, jobs: Records, queue: Rows, running: Rows, ends: Rows, log: Records
) -> tuple[int, bool]:
    """Run until estimates are needed, or for a while. Return the events logged, and whether all is over.

    An empty `log` means that nobody listens, and that every estimate is already there.
    """
    machine = machines[0]
    machine.logged = 0
    if len(log):
        machine.estimated = machine.arrived  # The caller has answered the previous call's log.
    for _ in range(_INSTANTS_PER_CALL):
        if not machine.paused:
            if machine.arrived == len(jobs) and machine.ending == 0:
                return machine.logged, True
            _next_instant(machine, jobs, queue, ends, log)
        waiting = queue[: machine.waiting]
        smallest, total = _demand(jobs, waiting)
        machine.paused = False
        if total <= machine.free:
            for row in waiting:
                start_job(machine, jobs, running, ends, log, row)
            machine.waiting = 0
        elif smallest <= machine.free or machine.policy == Policy.CONSERVATIVE:
            if machine.policy != Policy.FCFS and machine.estimated < machine.arrived:
                machine.paused = True
                break
            _run_policy(machine, jobs, waiting, running, ends, log)
        machine.released = 0
    return machine.logged, False


@uncounted
def _next_instant(machine: Record, jobs: Records, queue: Rows, ends: Rows, log: Records) -> None:
    next_end = jobs[ends[0]].end if machine.ending else np.inf
    next_arrival = jobs[machine.arrived].submit if machine.arrived < len(jobs) else np.inf
    machine.now = min(next_end, next_arrival)
    while machine.ending and jobs[ends[0]].end <= machine.now:
        finish_next_job(machine, jobs, ends, log)
    while machine.arrived < len(jobs) and jobs[machine.arrived].submit <= machine.now:
        log_event(machine, log, SUBMITTED, machine.arrived)
        queue[machine.waiting] = machine.arrived
        machine.waiting += 1
        machine.arrived += 1


@uncounted
def _demand(jobs: Records, waiting: Rows) -> tuple[int, int]:
    """The smallest waiting job's size, and the sum of all."""
    smallest, total = np.iinfo(np.int64).max, 0
    for row in waiting:
        smallest = min(smallest, jobs[row].size)
        total += jobs[row].size
    return smallest, total


@njit
def _run_policy(
    machine: Record, jobs: Records, waiting: Rows, running: Rows, ends: Rows, log: Records
) -> None:
    _adopt_estimates(machine, jobs)
    free_before = machine.free
    if machine.policy == Policy.CONSERVATIVE:
        schedule_conservative(machine, jobs, waiting, running, ends, log)
    else:
        schedule_easy(machine, jobs, waiting, running, ends, log)
    if machine.free < free_before:
        machine.waiting = 0
        for row in waiting:
            if jobs[row].start == np.inf:
                waiting[machine.waiting] = row
                machine.waiting += 1


@uncounted
def _adopt_estimates(machine: Record, jobs: Records) -> None:
    for row in range(machine.adopted, machine.arrived):
        job = jobs[row]
        job.estimate = min(job.estimate if job.estimate > 1.0 else 1.0, job.request)
        if machine.policy == Policy.BOOST:
            length = np.log(max(job.estimate, _BOOST_SHORTEST_S) / _BOOST_SHORTEST_S)
            job.queue_key = job.submit + machine.window * length / np.log(_BOOST_DAY_S / _BOOST_SHORTEST_S)
            job.planned = job.request
        else:
            job.planned = job.estimate
    machine.adopted = machine.arrived
