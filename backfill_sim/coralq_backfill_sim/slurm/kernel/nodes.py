"""What each node holds, and what it can offer a job now."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.kernel.bookings import unbooked_from_s
from coralq_backfill_sim.slurm.kernel.choice import add_offer, enough
from coralq_backfill_sim.slurm.kernel.state import Resources
from coralq_backfill_sim.slurm.records import NONE, offer
from coralq_common.compiling import inner_kernel


@large_kernel
def gather(
    machine: Record, resources: Resources, option: Record, duration_s: float, everything: bool
) -> bool:
    """List the offers, and return whether they are enough. Without `everything`, it may stop early."""
    if machine.open_old:
        machine.open_count, machine.open_old = 0, False
        for number in range(len(resources.nodes)):
            resources.open_nodes[machine.open_count] = number
            machine.open_count += resources.nodes[number].free_cpus > 0
    machine.offered = 0
    machine.work += machine.open_count
    for position in range(machine.open_count if option.nodes <= machine.open_count else 0):
        number = resources.open_nodes[position]
        node = resources.nodes[number]
        cpus = offer(option, node.cpus, node.free_cpus, node.free_memory, node.free_gpus)
        if cpus and _is_open(machine, resources, number, option, duration_s):
            add_offer(machine, resources.offers, number, cpus)
            if not (everything or option.spread) and machine.offered == option.nodes:
                break
    return machine.offered > 0 and enough(machine, resources.offers, resources.best, option)


@inner_kernel
def fits_if_idle(machine: Record, resources: Resources, option: Record) -> bool:
    machine.offered = 0
    for number in range(len(resources.nodes)):
        node = resources.nodes[number]
        cpus = offer(option, node.cpus, node.cpus, node.memory, node.gpus)
        if cpus and _is_open(machine, resources, number, option, option.limit_s):
            add_offer(machine, resources.offers, number, cpus)
    return enough(machine, resources.offers, resources.best, option)


@inner_kernel
def _is_open(machine: Record, resources: Resources, number: int, option: Record, duration_s: float) -> bool:
    """Every plan ends after now, so the first one decides."""
    node = resources.nodes[number]
    if node.closed or not resources.node_sets[option.node_set, number]:
        return False
    if node.first_plan != NONE and resources.plans[node.first_plan].from_s <= machine.now + duration_s:
        return False
    return bool(unbooked_from_s(machine, resources, number, option, machine.now, duration_s) == machine.now)


@inner_kernel
def make_shares(machine: Record, resources: Resources, job: Record, option: Record) -> None:
    """Turn the offers that were taken into the job's shares. The nodes do not hold them yet."""
    job.nodes = job.cpus = job.gpus = 0
    left, to_come = option.spread, 0
    for position in range(machine.offered):
        to_come += resources.offers[position].taken
    for position in range(machine.offered):
        offered = resources.offers[position]
        if offered.taken:
            to_come -= 1
            cpus = min(offered.cpus, left - to_come) if option.spread else option.cpus
            left -= cpus
            number, node = machine.free_share, resources.nodes[offered.node]
            share = resources.shares[number]
            machine.free_share = share.next_of_job
            share.next_of_job, job.first_share = job.first_share, number
            share.node, share.memory = offered.node, option.memory * (cpus if option.spread else 1)
            share.cpus, share.gpus = cpus + -cpus % node.cpus_per_unit, option.gpus
            if option.whole:
                share.cpus, share.gpus = node.cpus, node.gpus
            job.nodes += 1
            job.cpus += share.cpus
            job.gpus += share.gpus


@inner_kernel
def drop_shares(machine: Record, shares: Records, job: Record) -> None:
    while job.first_share != NONE:
        number = job.first_share
        job.first_share, shares[number].next_of_job = shares[number].next_of_job, machine.free_share
        machine.free_share = number


@large_kernel
def hold(machine: Record, nodes: Records, shares: Records, job: Record, jobs: int) -> None:
    """Put the job's shares on their nodes (`jobs` is 1), or take them off (−1)."""
    number = job.first_share
    while number != NONE:
        share = shares[number]
        node = nodes[share.node]
        machine.open_old |= node.free_cpus == 0 or node.free_cpus == jobs * share.cpus
        node.free_cpus -= jobs * share.cpus
        node.free_memory -= jobs * share.memory
        node.free_gpus -= jobs * share.gpus
        before, after = NONE, node.first_share
        while after != NONE and after != number and (jobs < 0 or shares[after].end_s < job.planned_end_s):
            before, after = after, shares[after].next_on_node
        if jobs > 0:
            share.end_s, share.next_on_node = job.planned_end_s, after
        following = number if jobs > 0 else share.next_on_node
        if before == NONE:
            node.first_share = following
        else:
            shares[before].next_on_node = following
        number = share.next_of_job
