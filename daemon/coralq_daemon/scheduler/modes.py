"""What each mode may do to a job, and when it may not. Nothing here calls Slurm."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from coralq_backfill_sim.debts import after_loss_s
from coralq_backfill_sim.modes import Mode as Mode
from coralq_backfill_sim.modes import (
    SiteFactor,
    factor_scale,
    merit,
    merit_points,
    soft_limit_s,
    window_points,
)
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_slurm import Job, Partition, values

SOFT_LIMIT_OPTION = "time_min_as_soft_limit"
_SOFT_LIMIT_SINCE = (23, 11)
_FEWEST_POINTS = 10
LARGEST_FACTOR = 2147483645
# A factor is written again once it is off by this share of the largest. Waiting alone then costs 50 updates.
_TOLERANCE = 0.02
# A soft limit is withdrawn this long before it could carry a job into a reservation, which leaves time for
# a long queue or a restart of the daemon.
_RESERVATION_MARGIN_S = 3600
_FIRST_FEDERATED_ID = 1 << 26  # The bits above hold the id of the job's own cluster.


@dataclass(frozen=True)
class Cluster:
    """Slurm's configuration at one moment. `reserved` gives each partition's reservations as (start, end)."""

    config: Mapping[str, str] = field(default_factory=dict)
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    reserved: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    cpus: int = 1

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.config.get("SLURM_VERSION", ""))[:2]))

    @property
    def has_soft_limits(self) -> bool:
        # Older versions accept the option, and ignore it.
        options = self.config.get("SchedulerParameters", "").lower().split(",")
        return self.version >= _SOFT_LIMIT_SINCE and SOFT_LIMIT_OPTION in options

    @cached_property
    def lacks_soft_limits(self) -> bool:
        """Whether it is known to take `time_min` for a limit."""
        return bool(self.config) and not self.has_soft_limits

    @property
    def has_accounting(self) -> bool:
        return self.config.get("AccountingStorageType", "").endswith("slurmdbd")

    @property
    def max_age_s(self) -> int:
        return values.seconds(self.config.get("PriorityMaxAge")) or 0

    @cached_property
    def points_per_second(self) -> float:
        """What a second of waiting adds to a job's priority."""
        return self.weight("Age") / self.max_age_s if self.max_age_s else 0.0

    @cached_property
    def factor_scale(self) -> float:
        return factor_scale(self.weight("FairShare"), self.weight("Age"))

    def weight(self, factor: str) -> int:
        """Such as that of "Age". Releases differ in how they capitalise the names."""
        wanted = f"PriorityWeight{factor}".lower()
        return next((values.integer(v) or 0 for key, v in self.config.items() if key.lower() == wanted), 0)

    def size_of(self, requested: str | None, cpus: int | None, nodes: int | None) -> float:
        """The CPUs that a job will hold. Where nodes are not shared, that may be more than it asks for."""
        partition = self.partitions.get(next(iter(self.partitions_of(requested)), ""))
        is_linear = self.config.get("SelectType") == "select/linear"
        if partition and partition.total_nodes and (is_linear or partition.oversubscribe == "EXCLUSIVE"):
            return max(cpus or 1, (nodes or 1) * partition.total_cpus / partition.total_nodes)
        return cpus or 1

    def partitions_of(self, requested: str | None) -> list[str]:
        """A job may name several partitions, or leave the choice to the default."""
        return values.words(requested) or [name for name, p in self.partitions.items() if p.is_default]

    def default_limit(self, requested: str | None) -> int | None:
        """The minutes that a job gets if it asks for none."""
        partition = self.partitions.get(next(iter(self.partitions_of(requested)), ""))
        return (partition.default_time or partition.max_time) if partition else None


def largest_points(window_s: float, cluster: Cluster, shape: SiteFactor | None) -> float:
    """The most that `priority` mode gives a job. With no `shape`, that is the window's worth of ageing."""
    return shape.strength * cluster.factor_scale if shape else cluster.points_per_second * window_s


def why_unsafe(mode: Mode, window_s: float, cluster: Cluster, shape: SiteFactor | None = None) -> str | None:
    """Say why this cluster cannot run `mode`, and what would let it."""
    config = cluster.config
    if mode == "soft-limit":
        if cluster.version < _SOFT_LIMIT_SINCE:
            return (
                f"Slurm {config.get('SLURM_VERSION')} has no soft limits, and would kill jobs at their "
                "estimates. Upgrade to 23.11 or later, or use priority mode."
            )
        if not cluster.has_soft_limits:
            return (
                f"Without {SOFT_LIMIT_OPTION}, Slurm would kill jobs at their estimates. "
                "Add it to SchedulerParameters in slurm.conf."
            )
        if config.get("SchedulerType") != "sched/backfill":
            return "Only the backfill scheduler uses soft limits. Set SchedulerType=sched/backfill."
    if mode == "priority":
        if config.get("PriorityType") != "priority/multifactor":
            return "Only multifactor priority uses site factors. Set PriorityType=priority/multifactor."
        if not config.get("PrioritySiteFactorPlugin", "none").endswith("none"):
            return "PrioritySiteFactorPlugin already owns the site factor. Remove it, or use another mode."
        if shape:
            return _why_unpriced(largest_points(window_s, cluster, shape))
        if window_s > cluster.max_age_s / 2:
            return (
                f"The window of {window_s / 3600:g} h is over half of PriorityMaxAge, where ageing stops, so "
                "long jobs could starve. Shorten the window, or raise PriorityMaxAge."
            )
        if cluster.points_per_second * window_s < _FEWEST_POINTS:
            return (
                f"Waiting through the whole window earns under {_FEWEST_POINTS} priority points, which is "
                "too few to rank by. Raise PriorityWeightAge."
            )
    return None


def _why_unpriced(points: float) -> str | None:
    if points < _FEWEST_POINTS:
        return (
            f"The site factor would be under {_FEWEST_POINTS} points, which is too few to rank by. Raise "
            "`strength`, PriorityWeightFairshare or PriorityWeightAge."
        )
    if points > LARGEST_FACTOR:
        return f"The site factor would exceed Slurm's limit of {LARGEST_FACTOR:,} points. Lower `strength`."
    return None


@dataclass(frozen=True)
class Policy:
    """The mode in force. With `only` empty it covers every partition; elsewhere jobs get advice alone."""

    mode: Mode = "advisory"
    window_s: float = 0.0
    only: frozenset[str] = frozenset()
    cluster: Cluster = field(default_factory=Cluster)
    comments: bool = True  # Whether CoralQ may write `admin_comment`.
    shape: SiteFactor | None = None  # Of the site factor. With None it is a head start within `window_s`.
    by_request: bool = False  # Whether the factor rests on the time limit, with no learning.

    @cached_property
    def tolerance(self) -> float:
        """The points by which a job's factor may be off."""
        return _TOLERANCE * largest_points(self.window_s, self.cluster, self.shape)

    def mode_for(self, requested: str | None) -> Mode:
        partitions = self.cluster.partitions_of(requested)
        covered = not self.only or (partitions and self.only.issuperset(partitions))
        return self.mode if covered else "advisory"

    def factor(self, rank_s: float, base: int = 0, size: float = 1, waited_s: float = 0) -> int:
        """The points to add to a site factor of `base`."""
        shape, cluster = self.shape, self.cluster
        if shape:
            points = merit_points(
                shape, cluster.factor_scale, merit(shape, rank_s, size, cluster.cpus), waited_s
            )
        else:
            points = window_points(cluster.points_per_second, self.window_s, rank_s)
        return min(points, LARGEST_FACTOR - max(base, 0))

    def priced(
        self,
        mark: Mark,
        rank_s: float,
        limit_min: int,
        loss: int,
        base: int,
        size: float,
        waited_s: float = 0,
    ) -> Mark:
        """`mark`, with a job's factor and what that rests on. `loss` is the user's, in percent."""
        limit_s = 60 * limit_min
        rank_s, loss = (limit_s, 0) if self.by_request else (math.ceil(rank_s), loss)
        factor = self.factor(after_loss_s(rank_s, limit_s, loss), base, size, waited_s)
        return mark._replace(factor=factor, base=base, rank_s=rank_s, loss=loss or None)

    def asked_limit(self, job: Job, marked_limit: int | None) -> int | None:
        """The job's limit, if it is known to have one of its own.

        Slurm shows MaxTime for a job with no limit in a partition with no DefaultTime. Only the submission
        hook, through the mark, can tell that job from one that asked for MaxTime.
        """
        for name in self.cluster.partitions_of(job.partition):
            partition = self.cluster.partitions.get(name)
            if partition and not partition.default_time and job.time_limit == partition.max_time:
                return job.time_limit if job.time_limit == marked_limit else None
        return job.time_limit

    def why_no_soft_limit(self, job: QueuedJob, limit_min: int | None, now_s: float) -> str | None:
        """Name the hazard that a soft limit holds for this job, even on a cluster that has them."""
        if job.array_id:
            return "array"  # Backfill may leave it as the limit of the tasks after one that it starts.
        if job.id >= _FIRST_FEDERATED_ID:
            return "federated"  # It may start on a cluster that has no soft limits.
        if job.prefer:
            return "prefer"  # Backfill leaves it as the limit if the preference is dropped during a cycle.
        if job.heterogeneous_id:
            return "heterogeneous"  # Its limit would be cut to the estimate.
        if job.deadline:
            return "deadline"  # Its limit would be cut to fit the deadline.
        if limit_min is None:
            return "no-limit"  # It would outlive MaxTime.
        if "MaxWall" in (job.state_reason or ""):
            return "above-max-time"  # Of its QOS or its association.
        if re.search("Minutes|RunMins", job.state_reason or ""):
            return "tres-minutes"  # Checked against the soft limit, it would start, and may be killed there.
        if job.reservation:
            return "reservation"
        latest_end_s = now_s + limit_min * 60 + _RESERVATION_MARGIN_S
        for name in self.cluster.partitions_of(job.partition):
            if name not in self.cluster.partitions:
                return "unknown-partition"
            if limit_min > (self.cluster.partitions[name].max_time or math.inf):
                return "above-max-time"  # It would be allowed to run.
            if any(
                start < latest_end_s and end > now_s for start, end in self.cluster.reserved.get(name, ())
            ):
                return "reservation"  # It would run into it.
        return None


def soft_limit_minutes(upper_s: float, limit_min: float) -> int | None:
    """The soft limit, or None where it would be no shorter than the hard one."""
    soft_s = soft_limit_s(upper_s, limit_min * 60)
    return round(soft_s / 60) if soft_s < limit_min * 60 else None
