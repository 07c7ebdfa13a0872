"""What each node holds, and what it can offer a job now."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.kernel.bookings import unbooked_from_s
from coralq_backfill_sim.slurm.kernel.state import Resources
from coralq_backfill_sim.slurm.records import NONE, offer
from coralq_common.compiling import inner_kernel


@large_kernel
def gather(
    machine: Record, resources: Resources, option: Record, duration_s: float, everything: bool
) -> bool:
    """List the nodes' offers, and return whether they are enough. Without `everything`, stop when they are."""
    if machine.open_old:
        machine.open_count, machine.open_old = 0, False
        for number in range(len(resources.nodes)):
            resources.open_nodes[machine.open_count] = number
            machine.open_count += resources.nodes[number].free_cpus > 0
    lacking, machine.offered = option.nodes or option.cpus, 0
    machine.work += machine.open_count
    for position in range(machine.open_count if option.nodes <= machine.open_count else 0):
        number = resources.open_nodes[position]
        node = resources.nodes[number]
        cpus = offer(option, node.cpus, node.free_cpus, node.free_memory, node.free_gpus)
        if cpus and _is_open(machine, resources, number, option, duration_s):
            lacking -= add_offer(machine, resources.offers, option, number, cpus)
            if lacking <= 0 and not everything:
                break
    return bool(lacking <= 0)


@inner_kernel
def fits_if_idle(machine: Record, resources: Resources, option: Record) -> bool:
    lacking = option.nodes or option.cpus
    for number in range(len(resources.nodes)):
        node = resources.nodes[number]
        cpus = offer(option, node.cpus, node.cpus, node.memory, node.gpus)
        if cpus and _is_open(machine, resources, number, option, option.limit_s):
            lacking -= 1 if option.nodes else cpus
            if lacking <= 0:
                return True
    return False


@inner_kernel
def add_offer(machine: Record, offers: Records, option: Record, node: int, cpus: int) -> int:
    """Return what the offer is worth: a node, or its CPUs."""
    offered = offers[machine.offered]
    offered.node, offered.cpus, offered.taken, offered.used = node, cpus, 0, False
    machine.offered += 1
    return 1 if option.nodes else cpus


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
    for position in range(machine.offered):
        offered = resources.offers[position]
        if offered.taken:
            number, node = machine.free_share, resources.nodes[offered.node]
            share = resources.shares[number]
            machine.free_share, share.next_of_job, job.first_share = (
                share.next_of_job,
                job.first_share,
                number,
            )
            share.node, share.memory = offered.node, option.memory * (1 if option.nodes else offered.taken)
            share.cpus, share.gpus = (
                min(offered.taken + -offered.taken % node.cpus_per_unit, offered.cpus),
                option.gpus,
            )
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
