"""Placing jobs on nodes, as select/cons_tres does without a topology."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import NamedTuple

from coralq_backfill_sim.slurm.plain.placement import Placement
from coralq_backfill_sim.slurm.plain.runs import Run, Share
from coralq_backfill_sim.slurm.records import BEST_FIT, LEAST_LOADED, NONE, Booking, Option, offer, on_grid
from coralq_backfill_sim.slurm.setup import Setup


class Offer(NamedTuple):
    node: int
    cpus: int


class NodePlacement(Placement):
    def __init__(self, setup: Setup, runs: Collection[Run], now_s: float) -> None:
        super().__init__(setup, runs, now_s)
        self._layout, self._closed = setup.layout, set[int]()
        self._plans: dict[int, list[tuple[float, float]]] = defaultdict(list)
        self._bookings: dict[int, list[Booking]] = defaultdict(list)
        for booking, nodes in zip(setup.layout.bookings, setup.layout.booked_nodes, strict=True):
            for node in nodes.nonzero()[0].tolist():
                self._bookings[node].append(booking)

    def find(self, option: Option, duration_s: float) -> list[Share] | None:
        return self._choose(option, self._offers(option, self.now_s, duration_s, self.runs))

    def fits_if_idle(self, option: Option) -> bool:
        return self._choose(option, self._offers(option, self.now_s, option.limit_s, [])) is not None

    def victims(self, option: Option, candidates: list[Run]) -> list[Run]:
        for count in range(1, len(candidates) + 1):
            staying = [run for run in self.runs if run not in candidates[:count]]
            if shares := self._choose(option, self._offers(option, self.now_s, option.limit_s, staying)):
                nodes = {share.node for share in shares}
                return [run for run in candidates[:count] if any(each.node in nodes for each in run.shares)]
        return []

    def reserve(self, option: Option, duration_s: float) -> bool:
        """Slurm keeps whole nodes, even for a job of one CPU, in steps of bf_resolution."""
        rules = self.setup.rules
        changes_s = {run.planned_end_s for run in self.runs} | {each.end_s for each in self._layout.bookings}
        changes_s |= {end_s for plans in self._plans.values() for _, end_s in plans}
        for start_s in sorted(
            each for each in changes_s if self.now_s < each <= self.now_s + rules.bf_window_s
        ):
            staying = [run for run in self.runs if run.planned_end_s > start_s]
            if shares := self._choose(option, self._offers(option, start_s, duration_s, staying)):
                from_s, until_s = (
                    on_grid(0.0, rules.bf_resolution_s, t) for t in (start_s, start_s + duration_s)
                )
                for share in shares:
                    self._plans[share.node].append((from_s, max(until_s, from_s + rules.bf_resolution_s)))
                return True
        return False

    def close(self, partition: int) -> None:
        self._closed.update(self._layout.partition_nodes[partition].nonzero()[0].tolist())

    def _offers(self, option: Option, start_s: float, duration_s: float, runs: Iterable[Run]) -> list[Offer]:
        """What each node has for the job from `start_s` on, beside these running jobs."""
        layout = self._layout
        cpus, memory, gpus = layout.cpus.tolist(), layout.memory.tolist(), layout.gpus.tolist()
        for share in (share for run in runs for share in run.shares):
            cpus[share.node] -= share.cpus
            memory[share.node] -= share.memory
            gpus[share.node] -= share.gpus
        offers = (
            Offer(node, offer(option, layout.nodes[node].cpus, cpus[node], memory[node], gpus[node]))
            for node in layout.node_sets[option.node_set].nonzero()[0].tolist()
        )
        return [
            each for each in offers if each.cpus and self._is_open(each.node, option, start_s, duration_s)
        ]

    def _is_open(self, node: int, option: Option, start_s: float, duration_s: float) -> bool:
        foreign = (
            each for each in self._bookings[node] if each.owner == NONE or each.owner != option.reservation
        )
        return not (
            node in self._closed
            or any(self.in_the_way(booking, start_s, duration_s) for booking in foreign)
            or any(
                from_s <= start_s + duration_s and start_s < until_s for from_s, until_s in self._plans[node]
            )
        )

    def _choose(self, option: Option, offers: list[Offer]) -> list[Share] | None:
        """Take nodes of the lowest Weight first.

        Of those, take the smallest stretch of neighbours that is enough, or else the largest. Within it, take
        the fullest node that is enough alone, or else nodes in their order.
        """

        def worth(some: Iterable[Offer]) -> int:
            return sum(1 if option.nodes else each.cpus for each in some)

        def rank(stretch: list[Offer]) -> tuple[int, bool, int]:
            weight, cpus = self._layout.nodes[stretch[0].node].weight, sum(each.cpus for each in stretch)
            if option.choice != BEST_FIT:
                return weight, False, -cpus if option.choice == LEAST_LOADED else -stretch[0].node
            return (weight, False, cpus) if worth(stretch) >= lacking else (weight, True, -cpus)

        lacking, shares = option.nodes or option.cpus, []
        if worth(offers) < lacking:
            return None
        stretches = self._stretches(offers) if option.choice == BEST_FIT else [[each] for each in offers]
        while lacking > 0:
            stretches.remove(best := min(stretches, key=rank))
            alone = [each for each in best if worth([each]) >= lacking]
            for each in [min(alone, key=lambda each: each.cpus)] if alone else best:
                if lacking > 0:
                    shares.append(self._share(option, each, lacking))
                    lacking -= worth([each])
        return shares

    def _stretches(self, offers: list[Offer]) -> list[list[Offer]]:
        def stretch(numbered: tuple[int, Offer]) -> tuple[int, int]:
            return numbered[1].node - numbered[0], self._layout.nodes[numbered[1].node].weight

        return [[each for _, each in group] for _, group in groupby(enumerate(offers), stretch)]

    def _share(self, option: Option, offered: Offer, lacking: int) -> Share:
        node, number = self._layout.nodes[offered.node], offered.node
        cpus = option.cpus if option.nodes else min(offered.cpus, lacking)
        memory = option.memory if option.nodes else option.memory * cpus
        if option.whole:
            return Share(number, node.cpus, memory, int(self._layout.gpus[number]))
        return Share(number, min(cpus + -cpus % node.cpus_per_unit, offered.cpus), memory, option.gpus)
