"""The waiting jobs, and their order."""

from dataclasses import dataclass, field
from typing import NamedTuple

from coralq_backfill_sim import modes
from coralq_backfill_sim.overrun import usable_s
from coralq_backfill_sim.seam import ActiveJob
from coralq_backfill_sim.slurm.plain.fair_share import FairShare
from coralq_backfill_sim.slurm.records import HIGHEST_PRIORITY, NONE, Option, applied_points, stay_in_order
from coralq_backfill_sim.slurm.setup import Setup


@dataclass(eq=False)
class Siblings:
    """Waiting jobs that differ in nothing but their age. They share their latest estimate."""

    kind: int
    rank_s: float
    soft_s: float
    jobs: list[ActiveJob] = field(default_factory=list)


class Entry(NamedTuple):
    """A waiting job in one of its partitions."""

    job: ActiveJob
    option: Option
    siblings: Siblings
    priority: int
    waited_s: float


class Queue:
    def __init__(self, setup: Setup, fair_share: FairShare) -> None:
        self._setup, self._rules, self._fair_share = setup, setup.rules, fair_share
        self._since_s: list[float] = setup.arrivals.since_s.tolist()
        self._siblings: dict[ActiveJob, Siblings] = {}
        self._newest: dict[int, Siblings] = {}

    def __len__(self) -> int:
        return len(self._siblings)

    def add(self, job: ActiveJob, requeued_s: float | None) -> None:
        """A job that was requeued ages anew from then."""
        if requeued_s is not None:
            self._since_s[job.row] = requeued_s
        kind = int(self._setup.kinds[job.row])
        rank_s, soft_s = self._estimates(job)
        newest = self._newest.get(kind)
        if not (newest and newest.jobs and self._follows(job, newest, rank_s, soft_s)):
            newest = self._newest[kind] = Siblings(kind, rank_s, soft_s)
        newest.rank_s, newest.soft_s = rank_s, soft_s
        newest.jobs.append(job)
        self._siblings[job] = newest

    def remove(self, job: ActiveJob) -> None:
        self._siblings.pop(job).jobs.remove(job)

    def of_users(self, users: set[int]) -> list[Siblings]:
        return [
            each
            for each in dict.fromkeys(self._siblings.values())
            if self._options(each.kind)[0].user in users
        ]

    def adopt_revision(self, siblings: Siblings) -> None:
        siblings.rank_s, _ = self._estimates(siblings.jobs[0])

    def in_order(self, now_s: float) -> list[Entry]:
        entries = [
            Entry(
                job, option, siblings, self._priority(job, option, siblings), now_s - self._since_s[job.row]
            )
            for job, siblings in self._siblings.items()
            for option in self._options(siblings.kind)
        ]
        return sorted(entries, key=lambda each: (-each.option.precedence, -each.priority, each.job.row))

    def _priority(self, job: ActiveJob, option: Option, siblings: Siblings) -> int:
        rules, shape = self._rules, self._setup.factor
        waited_s = max(self._fair_share.calculated_s - self._since_s[job.row], 0.0)
        points = option.points + rules.weight_age * min(waited_s / rules.max_age_s, 1.0)
        if rules.weight_fair_share:
            points += rules.weight_fair_share * self._fair_share.factor(option.association)
        if rules.by_window:
            points += modes.window_points(rules.points_per_second, rules.window_s, siblings.rank_s)
        if rules.by_merit:
            merit = modes.merit(shape, siblings.rank_s, option.processors, rules.processors)
            points += modes.merit_points(shape, rules.factor_scale, merit, waited_s)
        if self._setup.applied:
            points += applied_points(self._setup.applied[job.row], waited_s)
        return int(min(max(points, 1), HIGHEST_PRIORITY))

    def _estimates(self, job: ActiveJob) -> tuple[float, float]:
        """What the mode ranks the job by, and its soft limit. Without the mode, each is the time limit."""
        rules, option = self._rules, self._options(int(self._setup.kinds[job.row]))[0]
        ranked = rules.by_window or rules.by_merit
        soft = rules.soft_limits and not option.array and option.reservation == NONE
        return (
            usable_s(job.estimate.rank_s, option.limit_s) if ranked else option.limit_s,
            modes.soft_limit_s(job.planned_s, option.limit_s) if soft else option.limit_s,
        )

    def _follows(self, job: ActiveJob, siblings: Siblings, rank_s: float, soft_s: float) -> bool:
        last, withdraw_s = siblings.jobs[-1].row, self._setup.arrivals.withdraw_s
        in_order = last < job.row and self._since_s[last] <= self._since_s[job.row]
        shared = self._rules.live or self._options(siblings.kind)[0].array
        alike = shared or (rank_s, soft_s) == (siblings.rank_s, siblings.soft_s)
        if applied := self._setup.applied:
            alike &= stay_in_order(applied[last], applied[job.row])
        return bool(in_order and alike and withdraw_s[last] == withdraw_s[job.row])

    def _options(self, kind: int) -> list[Option]:
        first_option = self._setup.first_option
        return self._setup.options[first_option[kind] : first_option[kind + 1]]
