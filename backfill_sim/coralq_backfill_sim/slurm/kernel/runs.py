"""Jobs starting and ending, in a pool or on nodes."""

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
    job.first_share, job.cpus, job.nodes, job.gpus = (
        NONE,
        option.least_cpus,
        option.least_nodes,
        option.least_gpus,
    )
    if not machine.pooled:
        choose(machine, resources.nodes, resources.offers, option)
        nodes.make_shares(machine, resources, job, option)
    if limits.refuse(machine, state.accounting, resources.shares, job, option):
        nodes.drop_shares(machine, resources.shares, job)
        return False
    job.planned_s = option.limit_s
    if machine.soft_ends:
        job.planned_s = backfill_duration_s(machine, resources, option, queue.groups[entry.group])
    job.start_s, job.end_s, job.planned_end_s = (
        machine.now,
        machine.now + job.runtime_s,
        machine.now + job.planned_s,
    )
    if machine.listed > 2 * machine.running:
        pool.tidy_running(machine, resources.running, queue.jobs)
    listed = resources.running[machine.listed]
    listed.row, listed.size, listed.start_s = row, option.processors, machine.now
    machine.listed += 1
    job.option, job.preempted, job.requeued = entry.option, False, False
    leave(machine, queue, row)
    count_run(machine, state, job, 1)
    if machine.points:
        pool.take(machine, resources.profile, machine.now, job.planned_end_s, option.processors)
    push(state.events.ends, machine.ending, job.end_s, row)
    machine.ending += 1
    log(machine, state.events.log, STARTED, row)
    return True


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
