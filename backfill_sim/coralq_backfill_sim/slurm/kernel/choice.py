"""Choosing among the nodes' offers."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.records import BEST_FIT, LEAST_LOADED, NONE
from coralq_common.compiling import inner_kernel


@large_kernel
def choose(machine: Record, nodes: Records, offers: Records, option: Record) -> None:
    """Set `taken`, in CPUs, on the offers that the job gets. Together they are enough."""
    _mark_stretches(machine, nodes, offers, option)
    lacking = option.nodes or option.cpus
    while lacking > 0:
        first = _best_stretch(machine, nodes, offers, option, lacking)
        offers[first].used, end, alone = True, offers[first].end, NONE
        for position in range(first, end):
            enough = (1 if option.nodes else offers[position].cpus) >= lacking
            if enough and (alone == NONE or offers[position].cpus < offers[alone].cpus):
                alone = position
        for position in range(first if alone == NONE else alone, end):
            if lacking > 0:
                offers[position].taken = option.cpus if option.nodes else min(offers[position].cpus, lacking)
                lacking -= 1 if option.nodes else offers[position].cpus


@inner_kernel
def _mark_stretches(machine: Record, nodes: Records, offers: Records, option: Record) -> None:
    first = 0
    for position in range(1, machine.offered):
        node, previous = offers[position].node, offers[position - 1].node
        if option.choice != BEST_FIT or node != previous + 1 or nodes[node].weight != nodes[previous].weight:
            offers[first].end, first = position, position
    offers[first].end = machine.offered


@inner_kernel
def _best_stretch(machine: Record, nodes: Records, offers: Records, option: Record, lacking: int) -> int:
    best, best_rank, first = NONE, (0, False, 0), 0
    while first < machine.offered:
        end, node, cpus = offers[first].end, offers[first].node, 0
        if not offers[first].used:
            for position in range(first, end):
                cpus += offers[position].cpus
            short = (end - first if option.nodes else cpus) < lacking
            rank = (nodes[node].weight, short, -cpus if short else cpus)
            if option.choice != BEST_FIT:
                rank = (nodes[node].weight, False, -cpus if option.choice == LEAST_LOADED else -node)
            if best == NONE or rank < best_rank:
                best, best_rank = first, rank
        first = end
    machine.work += machine.offered
    return best
