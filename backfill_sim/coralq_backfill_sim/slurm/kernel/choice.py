"""Choosing among the nodes' offers."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.heap import pop, push
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.records import BEST_FIT, LEAST_LOADED, NONE
from coralq_common.compiling import inner_kernel


@inner_kernel
def add_offer(machine: Record, offers: Records, node: int, cpus: int) -> None:
    offers[machine.offered].node, offers[machine.offered].cpus = node, cpus
    machine.offered += 1


@large_kernel
def enough(machine: Record, offers: Records, largest: Records, option: Record) -> bool:
    """Whether the offers can hold the job. `largest` is room for a heap."""
    if machine.offered < option.nodes or not option.spread:
        return bool(machine.offered >= option.nodes)
    kept, cpus = 0, 0.0
    for position in range(machine.offered):
        cpus += offers[position].cpus
        if option.nodes:
            push(largest, kept, offers[position].cpus, position)
            if kept == option.nodes:
                cpus -= largest[0].key
                pop(largest, kept + 1)
            else:
                kept += 1
    return bool(cpus >= option.spread)


@large_kernel
def choose(machine: Record, nodes: Records, offers: Records, option: Record) -> None:
    """Mark the offers that the job takes. Together, the offers are enough."""
    while _take(machine, nodes, offers, option) > 0:
        smallest, larger, kept = offers[0].cpus, 0, 0
        for position in range(machine.offered):
            smallest = min(smallest, offers[position].cpus)
        for position in range(machine.offered):
            larger += offers[position].cpus > smallest
        spare = option.nodes - larger
        for position in range(machine.offered):
            spare -= offers[position].cpus == smallest
            if offers[position].cpus > smallest or spare >= 0:
                offers[kept] = offers[position]
                kept += 1
        machine.offered = kept


@inner_kernel
def _take(machine: Record, nodes: Records, offers: Records, option: Record) -> int:
    """Return the CPUs that the nodes taken lack."""
    _mark_stretches(machine, nodes, offers, option)
    count, spread = option.nodes, option.spread  # What is still lacking.
    while (count if option.nodes else spread) > 0:
        first = _best_stretch(machine, nodes, offers, option, count, spread)
        offers[first].tried, end, alone = True, offers[first].end, NONE
        for position in range(first, end if count <= 1 else first):
            if offers[position].cpus >= spread and (
                alone == NONE or offers[position].cpus < offers[alone].cpus
            ):
                alone = position
        for position in range(first if alone == NONE else alone, end):
            if (count if option.nodes else spread) > 0:
                offers[position].taken = True
                count, spread = count - 1, spread - offers[position].cpus
    return int(spread)


@inner_kernel
def _mark_stretches(machine: Record, nodes: Records, offers: Records, option: Record) -> None:
    first = 0
    for position in range(machine.offered):
        offers[position].tried = offers[position].taken = False
        node, previous = offers[position].node, offers[max(position - 1, 0)].node
        if option.choice != BEST_FIT or node != previous + 1 or nodes[node].weight != nodes[previous].weight:
            offers[first].end, first = position, position
    offers[first].end = machine.offered


@inner_kernel
def _best_stretch(
    machine: Record, nodes: Records, offers: Records, option: Record, count: int, spread: int
) -> int:
    best, best_rank, first = NONE, (0, False, 0), 0
    while first < machine.offered:
        end, node, cpus = offers[first].end, offers[first].node, 0
        if not offers[first].tried:
            for position in range(first, end):
                cpus += offers[position].cpus
            short = end - first < count or cpus < spread
            rank = (nodes[node].weight, short, -cpus if short else cpus)
            if option.choice != BEST_FIT:
                rank = (nodes[node].weight, False, -cpus if option.choice == LEAST_LOADED else -node)
            if best == NONE or rank < best_rank:
                best, best_rank = first, rank
        first = end
    machine.work += machine.offered
    return best
