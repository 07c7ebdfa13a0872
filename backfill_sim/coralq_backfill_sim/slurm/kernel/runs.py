"""Jobs starting and ending, in a pool or on nodes."""

import numpy as np

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.heap import push
from coralq_backfill_sim.kernel.state import Record
from coralq_backfill_sim.overrun import SLURM, planned_end_s
from coralq_backfill_sim.slurm.kernel import limits, nodes, pool
from coralq_backfill_sim.slurm.kernel.bookings import backfill_duration_s
from coralq_backfill_sim.slurm.kernel.choice import choose
from coralq_backfill_sim.slurm.kernel.fair_share import charge
from coralq_backfill_sim.slurm.kernel.queue import leave
from coralq_backfill_sim.slurm.kernel.state import State
from coralq_backfill_sim.slurm.records import NEVER, NONE, billing
from coralq_common.compiling import inner_kernel
from coralq_workloads.timeline import STARTED, Timeline

_FINE_S = 600.0  # The coarse grid's first step is `coarseness` times this.


@inner_kernel
def fits(machine: Record, state: State, option: Record, duration_s: float, to_start: bool) -> bool:
    """With `to_start`, the offers are left ready for `try_start`."""
    if machine.pooled:
        return pool.fits(machine, state.resources, state.queue.jobs, option, duration_s)
    return nodes.gather(machine, state.resources, option, duration_s, to_start)


@large_kernel
def try_start(machine: Record, state: State, row: int, entry: Record) -> bool:
    queue, resources = state.queue, state.resources
    job, option = queue.jobs[row], queue.options[entry.option]
    job.cpus, job.nodes, job.gpus = option.least_cpus, option.least_nodes, option.least_gpus
    job.first_share = NONE
    if not machine.pooled:
        choose(machine, resources.nodes, resources.offers, option)
        nodes.make_shares(machine, resources, job, option)
    if limits.refuse(machine, state.accounting, resources.shares, job, option):
        nodes.drop_shares(machine, resources.shares, job)
        return False
    job.planned_s = option.limit_s
    if machine.soft_ends:
        job.planned_s = backfill_duration_s(machine, resources, option, queue.groups[entry.group])
    job.start_s, job.planned_end_s = machine.now, machine.now + job.planned_s
    job.option, job.preempted, job.requeued = entry.option, False, False
    leave(machine, queue, row)
    begin_run(machine, state, row)
    log(machine, state.events.log, STARTED, row)
    if row == machine.awaited:
        machine.until_s = machine.now
    return True


@large_kernel
def begin_run(machine: Record, state: State, row: int) -> None:
    """The job has its start, its plan and its shares."""
    resources, job = state.resources, state.queue.jobs[row]
    size = state.queue.options[job.option].processors
    job.end_s = job.start_s + job.runtime_s
    if machine.coarseness:
        before_s, after_s = coarse_s(machine, job.end_s)
        later = after_s - job.end_s < job.end_s - before_s and after_s <= job.planned_end_s
        job.end_s = max(after_s if later else before_s, machine.now)
    if machine.listed > 2 * machine.running:
        pool.tidy_running(machine, resources.running, state.queue.jobs)
    listed = resources.running[machine.listed]
    listed.row, listed.size, listed.start_s = row, size, job.start_s
    machine.listed += 1
    count_run(machine, state, job, 1)
    if machine.points:
        pool.take(machine, resources.profile, machine.now, job.planned_end_s, size)
    push(state.events.ends, machine.ending, job.end_s, row)
    machine.ending += 1


@inner_kernel
def coarse_s(machine: Record, time_s: float) -> tuple[float, float]:
    """The two times around this one, on a grid whose steps grow by `coarseness` with each."""
    step = np.floor(np.log1p((time_s - machine.origin_s + 0.5) / _FINE_S) / machine.coarseness)
    before_s = np.floor(_FINE_S * np.expm1(step * machine.coarseness))
    after_s = np.floor(_FINE_S * np.expm1((step + 1) * machine.coarseness))
    return machine.origin_s + before_s, machine.origin_s + after_s


@large_kernel
def count_run(machine: Record, state: State, job: Record, jobs: int) -> None:
    """The job starts (`jobs` is 1) or ends (−1)."""
    option, resources, accounting = state.queue.options[job.option], state.resources, state.accounting
    job.running = jobs > 0
    machine.running += jobs
    machine.free -= jobs * option.processors
    nodes.hold(machine, resources.nodes, resources.shares, job, jobs)
    limits.count(accounting, resources.shares, job, option, jobs)
    rate = option.usage_factor * billing(option, job.cpus, option.least_memory, job.nodes, job.gpus)
    charge(machine, accounting.tree[option.association], rate, jobs)
    if option.preempt_mode != NEVER:
        accounting.preemptable[option.preempt_class] += jobs
        machine.preemptable += jobs
    if jobs < 0:
        nodes.drop_shares(machine, resources.shares, job)


@inner_kernel
def extend_soft_ends(machine: Record, state: State) -> None:
    resources = state.resources
    for position in range(machine.ending):
        job = state.queue.jobs[state.events.ends[position].index]
        if job.planned_end_s <= machine.now:
            limit_s = state.queue.options[job.option].limit_s
            job.planned_end_s = planned_end_s(SLURM, job.planned_s, limit_s, job.start_s, machine.now)
            nodes.hold(machine, resources.nodes, resources.shares, job, -1)
            nodes.hold(machine, resources.nodes, resources.shares, job, 1)


@inner_kernel
def log(machine: Record, events: Timeline, kind: int, row: int) -> None:
    if len(events):
        event = events[machine.logged]
        event.kind, event.time, event.row = kind, machine.now, row
        machine.logged += 1
