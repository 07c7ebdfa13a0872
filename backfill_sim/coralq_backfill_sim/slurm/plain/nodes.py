"""What nodes can offer a job, now and later."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from coralq_backfill_sim.slurm.plain.choice import Offer, choose_nodes
from coralq_backfill_sim.slurm.plain.placement import Placement
from coralq_backfill_sim.slurm.plain.runs import Run, Share
from coralq_backfill_sim.slurm.records import NONE, VICTIM_SEARCHES, Booking, Option, offer, on_grid
from coralq_backfill_sim.slurm.setup import Setup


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
        """Each search takes the candidates in order until the job fits."""
        in_the_way: dict[Run, int] = {}
        for _ in range(min(VICTIM_SEARCHES, len(candidates))):
            if not (in_the_way := self._first_victims(option, candidates)):
                break
            *others, last = in_the_way
            candidates = [last, *sorted(others, key=in_the_way.__getitem__, reverse=True)]
        return [run for run, nodes in in_the_way.items() if nodes]

    def _first_victims(self, option: Option, candidates: list[Run]) -> dict[Run, int]:
        """The fewest that make room, and how many of the chosen nodes each is on."""
        for count in range(len(candidates) + 1):
            staying = [run for run in self.runs if run not in candidates[:count]]
            if shares := self._choose(option, self._offers(option, self.now_s, option.limit_s, staying)):
                nodes = {share.node for share in shares}
                return {run: sum(each.node in nodes for each in run.shares) for run in candidates[:count]}
        return {}

    def reserve(self, option: Option, duration_s: float, preemptable: list[Run]) -> bool:
        """Slurm keeps whole nodes, even for a job of one CPU, in steps of bf_resolution."""
        rules = self.setup.rules
        changes_s = {run.planned_end_s for run in self.runs} | {each.end_s for each in self._layout.bookings}
        changes_s |= {end_s for plans in self._plans.values() for _, end_s in plans}
        last_s = self.now_s + rules.bf_window_s
        for start_s in (self.now_s, *sorted(each for each in changes_s if self.now_s < each <= last_s)):
            staying = [run for run in self.runs if run.planned_end_s > start_s and run not in preemptable]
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
        return choose_nodes(self._layout, option, offers)
