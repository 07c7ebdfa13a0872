"""Making room for a job by preempting others."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.heap import push
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.kernel import nodes
from coralq_backfill_sim.slurm.kernel.choice import choose
from coralq_backfill_sim.slurm.kernel.state import Accounting, Queue, Resources, State
from coralq_backfill_sim.slurm.records import NEVER, NONE, REQUEUE, VICTIM_SEARCHES
from coralq_common.compiling import inner_kernel


@inner_kernel
def has_victims(machine: Record, accounting: Accounting, option: Record) -> bool:
    """Whether any job runs that this one may preempt, now or later."""
    for other in range(len(accounting.preemptable) if machine.preemptable else 0):
        if accounting.preemptable[other] and accounting.preempts[option.preempt_class, other]:
            return True
    return False


@large_kernel
def preempt_for(machine: Record, state: State, option: Record) -> None:
    """Lift candidates off the machine until the job fits, put them back, and stop those in its way."""
    queue, resources, victims = state.queue, state.resources, state.resources.victims
    candidates = list_candidates(machine, state, option)
    if machine.pooled and option.processors <= machine.free:
        return
    lift(machine, queue, resources, 0, candidates, -1)
    hopeless = not _fits(machine, resources, option)
    lift(machine, queue, resources, 0, candidates, 1)
    if hopeless:
        return
    lifted = 0
    for search in range(1 if machine.pooled else min(VICTIM_SEARCHES, candidates)):
        _most_useful_first(machine, queue, resources, lifted)
        lifted = 0
        while not _fits(machine, resources, option):
            for position in range(lifted + 1, 0 if search else candidates):
                if _order(machine, queue, victims[position]) < _order(machine, queue, victims[lifted]):
                    victims[lifted], victims[position] = victims[position], victims[lifted]
            lift(machine, queue, resources, lifted, lifted + 1, -1)
            lifted += 1
        if not machine.pooled:
            choose(machine, resources.nodes, resources.offers, option)
        lift(machine, queue, resources, 0, lifted, 1)
    for position in range(lifted):
        job = queue.jobs[victims[position]]
        if not job.preempted and (machine.pooled or _nodes_in_the_way(machine, resources, job)):
            _stop(machine, state.events.ends, job, queue.options[job.option], victims[position])


@large_kernel
def list_candidates(machine: Record, state: State, option: Record) -> int:
    """Put in `victims` the jobs that it may preempt now, on nodes that it may use."""
    candidates = 0
    for position in range(machine.ending):
        row = state.events.ends[position].index
        job = state.queue.jobs[row]
        other = state.queue.options[job.option]
        exempt = other.preempt_mode == NEVER or job.start_s + other.exempt_s > machine.now
        if state.accounting.preempts[option.preempt_class, other.preempt_class] and not exempt:
            resources, share = state.resources, job.first_share
            while share != NONE and not resources.node_sets[option.node_set, resources.shares[share].node]:
                share = resources.shares[share].next_of_job
            resources.victims[candidates] = row
            candidates += machine.pooled or share != NONE
    machine.work += machine.ending
    return candidates


@large_kernel
def lift(machine: Record, queue: Queue, resources: Resources, first: int, end: int, jobs: int) -> None:
    for position in range(first, end):
        job = queue.jobs[resources.victims[position]]
        machine.free -= jobs * queue.options[job.option].processors
        nodes.hold(machine, resources.nodes, resources.shares, job, jobs)


@inner_kernel
def _fits(machine: Record, resources: Resources, option: Record) -> bool:
    if machine.pooled:
        return bool(option.processors <= machine.free)
    return nodes.gather(machine, resources, option, option.limit_s, True)


@inner_kernel
def _order(machine: Record, queue: Queue, row: int) -> tuple[bool, int, float, int]:
    job = queue.jobs[row]
    option = queue.options[job.option]
    size = float(option.processors if machine.pooled else job.nodes)
    return (
        not job.preempted,
        option.preempt_level,
        -job.start_s if machine.preempt_youngest_first else size,
        row,
    )


@inner_kernel
def _most_useful_first(machine: Record, queue: Queue, resources: Resources, lifted: int) -> None:
    """The one that made the job fit comes first, and then the others by their nodes in its way."""
    victims = resources.victims
    for position in range(1, lifted):
        row, slot = victims[position], position
        useful = _nodes_in_the_way(machine, resources, queue.jobs[row])
        while slot and (
            position == lifted - 1
            or _nodes_in_the_way(machine, resources, queue.jobs[victims[slot - 1]]) < useful
        ):
            victims[slot] = victims[slot - 1]
            slot -= 1
        victims[slot] = row


@large_kernel
def _nodes_in_the_way(machine: Record, resources: Resources, job: Record) -> int:
    share, count = job.first_share, 0
    while share != NONE:
        for position in range(machine.offered):
            offered = resources.offers[position]
            count += offered.taken and offered.node == resources.shares[share].node
        share = resources.shares[share].next_of_job
    return count


@inner_kernel
def _stop(machine: Record, ends: Records, job: Record, option: Record, row: int) -> None:
    job.preempted = True
    if machine.now + option.grace_s < job.end_s:
        job.end_s, job.requeued = machine.now + option.grace_s, option.preempt_mode == REQUEUE
        slot = 0
        while ends[slot].index != row:
            slot += 1
        push(ends, slot, job.end_s, row)  # It rises from its own slot.
