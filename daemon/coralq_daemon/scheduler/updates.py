"""Deciding what to write to one Slurm job. Nothing here calls Slurm.

An update is not atomic. Slurm writes the comment, the limit and `time_min`; then a check of the partition may
fail; the site factor comes last. It ignores `time_min`, silently, once the job has started. So a value is
recorded no later than it is written, and its record goes only once the value is known to be gone. Whichever
part of a change takes effect, the mark covers all that is CoralQ's. No change lowers a time limit.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster, Policy, soft_limit_minutes
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, WAITING_STATES
from coralq_slurm import Job
from coralq_workloads.estimator import Estimate

# Reasons to skip a job that squeue's columns show only at times, or never. They last until its limit changes.
_SETTLED = ("own-time-min", "no-gain", "tres-minutes")


class Need(IntEnum):
    """What a job needs, the most urgent first."""

    RESTORE = 0  # Slurm has cut its limit.
    WITHDRAW = 1  # Its soft limit must go.
    CONFIRM = 2  # Its soft limit may be gone, or the limit in its mark is out of date.
    UNDO = 3
    ADVISE = 4
    MOVE = 5  # Its mark is right, but the settings keep marks elsewhere.


@dataclass(frozen=True)
class Change:
    """`first` is written alone, and must succeed. Then the job gets `mark`, and `values` with it.

    Both hold `JobSubmitDescription`'s attributes.
    """

    mark: Mark | None
    values: Mapping[str, Any] = field(default_factory=dict)
    first: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Goal:
    """What the jobs should be like. Without `estimate`, CoralQ's changes are to be undone.

    `latest` holds estimates by job id, against which those jobs' factors are kept current.
    """

    policy: Policy
    now_s: float
    estimate: Callable[[QueuedJob], Estimate] | None = None
    only_soft_limits: bool = False
    latest: Mapping[int, Estimate] = field(default_factory=dict)
    loss_of: Callable[[int | None], int] = lambda user_id: 0  # In percent.

    def shortfall(self, job: QueuedJob, mark: Mark | None) -> int:
        """The points that the job's factor lacks. It is negative for a factor that is too large."""
        if not (estimate := self.latest.get(job.id)):
            return 0
        mark = mark or Mark()
        return (self._priced(mark, job, estimate, mark.base or 0).factor or 0) - (mark.factor or 0)

    def need(self, job: QueuedJob, mark: Mark | None) -> Need | None:
        """As far as squeue's columns show."""
        if job.state in FINAL_STATES:
            return None
        if mark and mark.time_min is not None:
            return self._need_of_soft_limit(job, mark)
        if self.only_soft_limits or job.state not in WAITING_STATES:
            return None
        if not self._advises(job):
            return None if mark is None else Need.UNDO
        return Need.ADVISE if mark is None or self._is_stale(job, mark) else None

    def reads_time_min(self, job: QueuedJob, mark: Mark | None) -> bool:
        """Whether `change` needs the job in detail."""
        if mark and mark.time_min is not None:
            return True
        return self._advises(job) and not self._hazard(job, mark or Mark())

    def change(
        self, job: QueuedJob, mark: Mark | None, site_factors: Callable[[], Mapping[int, int]]
    ) -> Change | None:
        """The next step towards the goal, or None while there is none to take."""
        had_soft_limit = mark is not None and mark.time_min is not None
        if mark and had_soft_limit:
            change = _settle_soft_limit(job, mark, self.policy.cluster)
            mark = change.mark
            if self.only_soft_limits or job.state not in WAITING_STATES or (mark and mark.time_min):
                return change
        if self.only_soft_limits or job.state not in WAITING_STATES:
            return None
        old, advises = mark or Mark(), self._advises(job)
        gets_factor = advises and self.policy.mode_for(job.partition) == "priority"
        may_show = job.priority != 0 and (gets_factor or old.factor is not None)  # sprio omits held jobs.
        shown = site_factors().get(job.id) if may_show else None
        own = _own_factor(old, shown)
        undo = {"site_factor": own} if own != shown and (old.factor or old.old_factor) else {}
        if self.estimate is None or not advises:
            return Change(None, first=undo)
        limit_min = self.policy.asked_limit(job, old.limit_min)
        has_advice = mark is not None and not had_soft_limit and old.limit_min == limit_min
        if gets_factor and shown is None and (has_advice or old.factor is not None):
            return None  # The site's own factor cannot be read, so the job's stays as it is.
        estimate = self.estimate(job)
        new = Mark(round(estimate.estimate_s), round(estimate.upper_s), limit_min, restored=old.restored)
        if gets_factor and shown is not None and own is not None:
            new = self._priced(new, job, estimate, own)
            factor = new.factor or 0
            old_factor = None if shown - own in (0, factor) else shown - own
            first = old.factor if old.first is None and old.factor != factor else old.first
            return Change(new._replace(old_factor=old_factor, first=first), {"site_factor": own + factor})
        if self.policy.mode_for(job.partition) == "soft-limit":
            minutes = soft_limit_minutes(estimate.upper_s, job.time_limit or 0)
            reason = self._hazard(job, old) or ("own-time-min" if job.time_limit_min else None)
            if reason or not minutes:
                return Change(new._replace(skipped=reason or "no-gain"), first=undo)
            return Change(new._replace(time_min=minutes), {"time_limit_min": minutes}, undo)
        return Change(new, first=undo)

    def _priced(self, mark: Mark, job: Job, estimate: Estimate, base: int) -> Mark:
        """A job has waited for as long as Slurm has let it age, so a hold or a dependency earns nothing."""
        size = self.policy.cluster.size_of(job.partition, job.cpus, job.num_nodes)
        waited_s, loss = max(self.now_s - (job.accrue_time or self.now_s), 0), self.loss_of(job.user_id)
        return self.policy.priced(mark, estimate.rank_s, job.time_limit or 0, loss, base, size, waited_s)

    def _advises(self, job: Job) -> bool:
        """Advice alone is a comment, so without comments such a job gets nothing."""
        shown = self.policy.comments or self.policy.mode_for(job.partition) != "advisory"
        return self.estimate is not None and job.time_limit is not None and shown

    def _hazard(self, job: QueuedJob, mark: Mark) -> str | None:
        if self.policy.mode_for(job.partition) != "soft-limit":
            return "mode"
        if mark.restored is not None:
            return "was-cut"
        return self.policy.why_no_soft_limit(job, self.policy.asked_limit(job, mark.limit_min), self.now_s)

    def _need_of_soft_limit(self, job: QueuedJob, mark: Mark) -> Need | None:
        if was_cut(job, mark, self.policy.cluster):
            return Need.RESTORE
        has_new_limit = job.time_limit != mark.limit_min
        if job.state in WAITING_STATES and not mark.withdrawing:
            is_too_long = (mark.time_min or 0) >= (job.time_limit or 0)
            return Need.WITHDRAW if has_new_limit or is_too_long or self._hazard(job, mark) else None
        # Without Slurm's configuration, a cut limit cannot be told from one that a person lowered.
        return Need.CONFIRM if (mark.withdrawing or has_new_limit) and self.policy.cluster.config else None

    def _is_stale(self, job: QueuedJob, mark: Mark) -> bool:
        if mark.limit_min != self.policy.asked_limit(job, mark.limit_min):
            return True
        if (self.policy.mode_for(job.partition) == "priority") != (mark.factor is not None):
            return True
        if abs(self.shortfall(job, mark)) > self.policy.tolerance:
            return True
        reason = self._hazard(job, mark)
        if reason == "mode":
            return mark.skipped is not None
        return mark.skipped != reason if reason else mark.skipped not in _SETTLED


def was_cut(job: Job, mark: Mark, cluster: Cluster) -> bool:
    """Whether the job's limit looks as it would had Slurm lowered it for CoralQ's `time_min`.

    With soft limits, backfill can only leave `time_min` itself behind. Without them, it starts a job with any
    limit from there up. Both happen before or at the start, so a run that was restored is not cut again.
    """
    if not (mark.time_min and job.time_limit and mark.time_min <= job.time_limit < (mark.limit_min or 0)):
        return False
    if mark.restored and mark.restored == _run_of(job):
        return False
    has_started = job.state not in WAITING_STATES or bool(job.requeue_count)
    return job.time_limit == mark.time_min or (has_started and cluster.lacks_soft_limits)


def _run_of(job: Job) -> int:
    """Count a job's runs from 1. It is 0 while the job waits."""
    return 0 if job.state in WAITING_STATES else (job.requeue_count or 0) + 1


def _settle_soft_limit(job: Job, mark: Mark, cluster: Cluster) -> Change:
    """Give back what Slurm cut, and take `time_min` off a job that waits. `job` must be in detail."""
    is_waiting, lives = job.state in WAITING_STATES, job.time_limit_min == mark.time_min
    removal = {"time_limit_min": 0} if is_waiting and lives else {}
    withdrawing = 1 if removal else None
    # If `time_min` went before CoralQ withdrew it, a person changed the job.
    if was_cut(job, mark, cluster) and (lives or mark.withdrawing):
        restored = mark._replace(restored=_run_of(job), withdrawing=1 if is_waiting else None)
        return Change(restored, first={"time_limit": mark.limit_min, **removal})
    if cluster.config:
        mark = mark._replace(limit_min=job.time_limit)
    return Change(mark._replace(time_min=mark.time_min if lives else None, withdrawing=withdrawing), removal)


def _own_factor(mark: Mark, shown: int | None) -> int | None:
    """The site's own part of a site factor. One that someone has changed since the mark is all the site's."""
    base = mark.base or 0
    is_ours = mark.factor is not None and (shown is None or shown - base in (mark.factor, mark.old_factor))
    return base if is_ours else shown
