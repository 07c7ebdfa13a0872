"""Backfill's reservations of whole nodes."""

import numpy as np

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.heap import pop, push
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.kernel.bookings import unbooked_from_s
from coralq_backfill_sim.slurm.kernel.choice import add_offer, choose, enough
from coralq_backfill_sim.slurm.kernel.state import Resources
from coralq_backfill_sim.slurm.records import NONE, offer, on_grid
from coralq_common.compiling import inner_kernel


@large_kernel
def reserve(machine: Record, resources: Resources, option: Record, duration_s: float) -> bool:
    """No time will do before enough nodes could each take part, so leap to that time, and repeat."""
    nodes, start_s, last_s = resources.nodes, machine.now, machine.now + machine.bf_window_s
    for number in range(len(nodes)):
        usable = resources.node_sets[option.node_set, number]
        nodes[number].ready_s = -np.inf if usable else np.inf
    while start_s <= last_s:
        enough_s = _update_ready(machine, resources, option, start_s, duration_s)
        if enough_s == start_s:
            enough_s = _gather_at(machine, resources, option, start_s)
            if enough_s == start_s:
                choose(machine, nodes, resources.offers, option)
                _keep(machine, resources, start_s, duration_s)
                return True
        start_s = enough_s
    return False


@inner_kernel
def _update_ready(
    machine: Record, resources: Resources, option: Record, start_s: float, duration_s: float
) -> float:
    """Set each node's `ready_s`, from `start_s` on. Return when as many are ready as the job needs."""
    needed, kept, latest = max(option.nodes, 1), 0, resources.best  # The heap has the latest on top.
    machine.work += len(resources.nodes)
    for number in range(len(resources.nodes)):
        node = resources.nodes[number]
        if node.ready_s < start_s:
            from_s = (
                start_s if node.ready_s > -np.inf else max(start_s, _free_s(resources.shares, node, option))
            )
            node.ready_s = _unreserved_s(machine, resources, number, option, from_s, duration_s)
        if node.ready_s < (np.inf if kept < needed else -latest[0].key):
            if kept == needed:
                pop(latest, kept)
                kept -= 1
            push(latest, kept, -node.ready_s, number)
            kept += 1
    return -latest[0].key if kept == needed else np.inf


@inner_kernel
def _free_s(shares: Records, node: Record, option: Record) -> float:
    """When enough of the node's running jobs will have ended for it to take part."""
    cpus, memory, gpus = node.free_cpus, node.free_memory, node.free_gpus
    time_s, number = -np.inf, node.first_share
    while not offer(option, node.cpus, cpus, memory, gpus):
        if number == NONE:
            return np.inf
        share = shares[number]
        cpus, memory, gpus = cpus + share.cpus, memory + share.memory, gpus + share.gpus
        time_s, number = share.end_s, share.next_on_node
    return time_s


@inner_kernel
def _unreserved_s(
    machine: Record, resources: Resources, node: int, option: Record, start_s: float, duration_s: float
) -> float:
    number, before_s = resources.nodes[node].first_plan, -np.inf
    while before_s < start_s:
        while number != NONE and resources.plans[number].from_s <= start_s + duration_s:
            start_s, number = max(start_s, resources.plans[number].until_s), resources.plans[number].next
        before_s, start_s = start_s, unbooked_from_s(machine, resources, node, option, start_s, duration_s)
    return start_s


@inner_kernel
def _gather_at(machine: Record, resources: Resources, option: Record, start_s: float) -> float:
    """List the offers for this time. Return it if they are enough, or else the next time that they grow."""
    growth_s, machine.offered = np.inf, 0
    for number in range(len(resources.nodes)):
        node = resources.nodes[number]
        if node.ready_s > start_s:
            growth_s = min(growth_s, node.ready_s)
            continue
        cpus, memory, gpus, share = node.free_cpus, node.free_memory, node.free_gpus, node.first_share
        while share != NONE and resources.shares[share].end_s <= start_s:
            ended = resources.shares[share]
            cpus, memory, gpus = cpus + ended.cpus, memory + ended.memory, gpus + ended.gpus
            share = ended.next_on_node
        if share != NONE:
            growth_s = min(growth_s, resources.shares[share].end_s)
        add_offer(machine, resources.offers, number, offer(option, node.cpus, cpus, memory, gpus))
    return start_s if enough(machine, resources.offers, resources.best, option) else growth_s


@inner_kernel
def _keep(machine: Record, resources: Resources, start_s: float, duration_s: float) -> None:
    plans, step_s = resources.plans, machine.bf_resolution_s
    from_s = on_grid(0.0, step_s, start_s)
    until_s = max(on_grid(0.0, step_s, start_s + duration_s), from_s + step_s)
    for position in range(machine.offered):
        if resources.offers[position].taken:
            node = resources.nodes[resources.offers[position].node]
            before, after = NONE, node.first_plan
            while after != NONE and plans[after].from_s < from_s:
                before, after = after, plans[after].next
            plan = plans[machine.planned]
            plan.from_s, plan.until_s, plan.next = from_s, until_s, after
            if before == NONE:
                node.first_plan = machine.planned
            else:
                plans[before].next = machine.planned
            machine.planned += 1
