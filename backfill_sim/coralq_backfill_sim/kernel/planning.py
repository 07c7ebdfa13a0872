"""What the scheduler believes about the running jobs, and how it corrects that when one outlives its plan."""

import numpy as np
from numba import njit

from coralq_backfill_sim.kernel.state import Overrun, Record, Records, Rows, uncounted

# Tsafrir, Etsion and Feitelson's corrections, each added to the first estimate.
_STEPS_S = np.array([1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000]) * 60.0


@njit(inline="always")
def planned_end(job: Record) -> float:
    return float(job.start + job.planned)


@njit
def _extend_plan(job: Record, rule: int) -> None:
    longer = job.request
    if rule == Overrun.STEPS and job.overruns < len(_STEPS_S):
        longer = job.estimate + _STEPS_S[job.overruns]
    elif rule == Overrun.SLURM:
        longer = job.planned + np.ceil((job.request - job.planned) / 2)
    elif rule == Overrun.PBS:
        longer = job.estimate * (job.overruns + 2)
    job.planned = min(longer, job.request)
    job.overruns += 1


@uncounted
def refresh_running(machine: Record, jobs: Records, running: Rows) -> bool:
    """Leave in `running` the jobs that still run, by planned end. Return whether a plan had to grow."""
    kept, overran = 0, False
    for row in running[: machine.listed]:
        job = jobs[row]
        if job.end <= machine.now:
            continue
        while planned_end(job) <= machine.now:
            _extend_plan(job, machine.overrun)
            overran = True
        slot = kept  # An insertion sort, because the list is nearly in order.
        while slot and planned_end(jobs[running[slot - 1]]) > planned_end(job):
            running[slot] = running[slot - 1]
            slot -= 1
        running[slot] = row
        kept += 1
    machine.listed = kept
    return overran
