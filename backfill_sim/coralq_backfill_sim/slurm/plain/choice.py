"""Choosing among the nodes' offers, as select/cons_tres does without a topology."""

from itertools import groupby
from typing import NamedTuple

from coralq_backfill_sim.slurm.layout import Layout
from coralq_backfill_sim.slurm.plain.runs import Share
from coralq_backfill_sim.slurm.records import BEST_FIT, LEAST_LOADED, Option


class Offer(NamedTuple):
    node: int
    cpus: int


def choose_nodes(layout: Layout, option: Option, offers: list[Offer]) -> list[Share] | None:
    """Where the nodes that it would take hold too few CPUs, it tries again without the smallest offers."""
    if not _enough(option, offers):
        return None
    while not _enough(option, chosen := _take(layout, option, offers)):
        smallest = min(each.cpus for each in offers)
        spare = [each for each in offers if each.cpus == smallest]
        larger = [each for each in offers if each.cpus > smallest]
        offers = sorted(larger + spare[: max(option.nodes - len(larger), 0)])
    return [_share(layout, option, *each) for each in zip(chosen, _cpus_taken(option, chosen), strict=True)]


def _enough(option: Option, offers: list[Offer]) -> bool:
    largest = sorted((each.cpus for each in offers), reverse=True)[: option.nodes or None]
    return len(offers) >= option.nodes and sum(largest) >= option.spread


def _take(layout: Layout, option: Option, offers: list[Offer]) -> list[Offer]:
    """Nodes of the lowest Weight come first.

    Of those, take the smallest stretch of neighbours that is enough, or else the largest. Within it, take
    the fullest node that is enough alone, or else nodes in their order.
    """

    def rank(stretch: list[Offer]) -> tuple[int, bool, int]:
        weight, cpus = layout.nodes[stretch[0].node].weight, sum(each.cpus for each in stretch)
        if option.choice != BEST_FIT:
            return weight, False, -cpus if option.choice == LEAST_LOADED else -stretch[0].node
        return (weight, False, cpus) if len(stretch) >= nodes and cpus >= spread else (weight, True, -cpus)

    def stretch_of(numbered: tuple[int, Offer]) -> tuple[int, int]:
        position, (node, _) = numbered
        return node - position * (option.choice == BEST_FIT), layout.nodes[node].weight

    stretches = [[each for _, each in group] for _, group in groupby(enumerate(offers), stretch_of)]
    nodes, spread, chosen = option.nodes, option.spread, []  # The first two are what is still lacking.
    while (nodes if option.nodes else spread) > 0:
        stretches.remove(best := min(stretches, key=rank))
        alone = [each for each in best if nodes <= 1 and each.cpus >= spread]
        for each in [min(alone, key=lambda each: each.cpus)] if alone else best:
            if (nodes if option.nodes else spread) > 0:
                chosen.append(each)
                nodes, spread = nodes - 1, spread - each.cpus
    return sorted(chosen)


def _cpus_taken(option: Option, chosen: list[Offer]) -> list[int]:
    """Each node in turn gives all that it offers, but leaves a CPU for each node still to come."""
    taken, left = [], option.spread
    for to_come, offer in zip(range(len(chosen) - 1, -1, -1), chosen, strict=True):
        taken.append(min(offer.cpus, left - to_come) if option.spread else option.cpus)
        left -= taken[-1]
    return taken


def _share(layout: Layout, option: Option, offer: Offer, cpus: int) -> Share:
    node, memory = layout.nodes[offer.node], option.memory * cpus if option.spread else option.memory
    if option.whole:
        return Share(offer.node, node.cpus, memory, int(layout.gpus[offer.node]))
    return Share(offer.node, cpus + -cpus % layout.cpus_per_unit[offer.node], memory, option.gpus)
