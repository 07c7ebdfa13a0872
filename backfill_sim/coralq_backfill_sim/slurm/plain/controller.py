"""What Slurm's controller keeps from one pass to the next."""

from coralq_backfill_sim.overrun import SLURM, planned_end_s
from coralq_backfill_sim.seam import ActiveJob
from coralq_backfill_sim.slurm.plain.fair_share import FairShare
from coralq_backfill_sim.slurm.plain.limits import Counters
from coralq_backfill_sim.slurm.plain.nodes import NodePlacement
from coralq_backfill_sim.slurm.plain.placement import Placement, PoolPlacement
from coralq_backfill_sim.slurm.plain.queue import Entry, Queue
from coralq_backfill_sim.slurm.plain.runs import Run, Share
from coralq_backfill_sim.slurm.records import NONE, Option, billing
from coralq_backfill_sim.slurm.setup import Setup


class Controller:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.rules = setup, setup.rules
        self.fair_share = FairShare(setup)
        self.queue, self.counters = Queue(setup, self.fair_share), Counters(setup)
        self.runs: dict[ActiveJob, Run] = {}
        self._has_run: set[ActiveJob] = set()

    def arrive(self, job: ActiveJob, now_s: float) -> None:
        self.queue.add(job, now_s if job in self._has_run else None)

    def try_start(self, entry: Entry, shares: list[Share], now_s: float) -> bool:
        """Start the job on these nodes, unless a limit forbids that."""
        option = entry.option
        planned_s = self.duration_s(entry, now_s) if self.rules.soft_ends else option.limit_s
        run = Run(entry.job, option, shares, now_s, planned_s, now_s + planned_s)
        if self.counters.refuse(run):
            return False
        self.queue.remove(entry.job)
        self.runs[entry.job] = run
        self._has_run.add(entry.job)
        self._count(run, 1, now_s)
        return True

    def end(self, job: ActiveJob, now_s: float) -> Run:
        run = self.runs.pop(job)
        self._count(run, -1, now_s)
        return run

    def placement(self, now_s: float) -> Placement:
        """The machine with nothing planned on it."""
        for run in self.runs.values():
            run.planned_end_s = planned_end_s(SLURM, run.planned_s, run.option.limit_s, run.start_s, now_s)
        return (PoolPlacement if self.rules.pooled else NodePlacement)(self.setup, self.runs.values(), now_s)

    def duration_s(self, entry: Entry, now_s: float) -> float:
        """What backfill plans with. The daemon withdraws a soft limit that could run into a reservation."""
        limit_s, bookings = entry.option.limit_s, self.setup.layout.bookings
        near = any(each.known_s <= now_s < each.end_s and each.start_s < now_s + limit_s for each in bookings)
        return limit_s if near else entry.siblings.soft_s

    def outside_its_reservation(self, option: Option, now_s: float) -> bool:
        return option.reservation != NONE and not any(
            each.owner == option.reservation and each.start_s <= now_s < each.end_s
            for each in self.setup.layout.bookings
        )

    def _count(self, run: Run, jobs: int, now_s: float) -> None:
        option = run.option
        self.counters.count(run, jobs)
        self.fair_share.charge(
            option.association, option.usage_factor * billing(option, *run.totals), jobs, now_s
        )
