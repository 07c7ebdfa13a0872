"""Deciding what to write to one Slurm job. Nothing here calls Slurm.

An update is a dict of `JobSubmitDescription`'s attributes. It carries the new mark with the values that the
mark describes, so both reach the controller in one message. No update lowers a time limit.
"""

from typing import Any

from coralq_daemon.scheduler.marks import Mark, with_mark
from coralq_daemon.scheduler.modes import Policy, soft_limit_minutes
from coralq_slurm import Job
from coralq_workloads.estimator import Estimate

Update = dict[str, Any]
# Reasons to skip a job that only a closer look finds, and that last until its limit changes.
_SETTLED = ("own-time-min", "no-gain")


def hazard(job: Job, mark: Mark, policy: Policy, now_s: float) -> str | None:
    """Why the job may not have a soft limit, as far as squeue's columns show."""
    if policy.mode_for(job.partition) != "soft-limit":
        return "mode"
    return policy.why_no_soft_limit(job, policy.asked_limit(job, mark.limit_min), now_s)


def is_stale(job: Job, mark: Mark | None, policy: Policy, now_s: float) -> bool:
    """Whether a waiting job differs from what the policy wants for it."""
    if job.time_limit is None:
        return mark is not None
    if mark is None or mark.limit_min != policy.asked_limit(job, mark.limit_min):
        return True
    if (policy.mode_for(job.partition) == "priority") != (mark.factor is not None):
        return True
    reason = hazard(job, mark, policy, now_s)
    if reason == "mode":
        return mark.time_min is not None or mark.skipped is not None
    if reason:
        return mark.skipped != reason
    return mark.time_min is None and mark.skipped not in _SETTLED


def advise(job: Job, estimate: Estimate, site_factor: int | None, policy: Policy, now_s: float) -> Update:
    """Bring a waiting job in line with the policy. `site_factor` is its own, or None if that is hidden."""
    old = Mark.read(job.admin_comment) or Mark()
    update = withdraw(job, site_factor)
    mark = Mark(round(estimate.estimate_s), round(estimate.upper_s), policy.asked_limit(job, old.limit_min))
    mode = policy.mode_for(job.partition)
    if mode == "priority":
        base = update.get("site_factor", site_factor)
        if base is not None:
            mark = mark._replace(factor=policy.factor(estimate.rank_s, base), base=base)
            update["site_factor"] = base + (mark.factor or 0)
        elif old != Mark() and old.limit_min == mark.limit_min and old.time_min is None:
            return {}  # Its site factor cannot be read yet, and it has its estimate.
    elif mode == "soft-limit":
        minutes = soft_limit_minutes(estimate.upper_s, job.time_limit or 0)
        reason = hazard(job, old, policy, now_s)
        if not reason and job.time_limit_min not in (None, old.time_min):
            reason = "own-time-min"
        elif not reason and not minutes:
            reason = "no-gain"
        mark = mark._replace(skipped=reason, time_min=None if reason else minutes)
        if not reason:
            update["time_limit_min"] = minutes
    return update | {"admin_comment": with_mark(job.admin_comment, mark)}


def withdraw(job: Job, site_factor: int | None) -> Update:
    """Undo all that the job's mark records, except values that someone has changed since."""
    mark = Mark.read(job.admin_comment) or Mark()
    update: Update = {"admin_comment": with_mark(job.admin_comment, None)}
    if mark.factor is not None and site_factor in (None, (mark.base or 0) + mark.factor):
        update["site_factor"] = mark.base or 0
    if mark.time_min is not None and job.time_limit_min == mark.time_min:
        update["time_limit_min"] = 0
    return update


def withdraw_soft_limit(job: Job, restore_limit: bool) -> Update:
    """Undo the soft limit alone. With `restore_limit`, also give back any time that Slurm cut for it."""
    mark = Mark.read(job.admin_comment) or Mark()
    update: Update = {"admin_comment": with_mark(job.admin_comment, mark._replace(time_min=None))}
    if mark.time_min is not None and job.time_limit_min == mark.time_min:
        update["time_limit_min"] = 0
        if restore_limit and was_cut(job, mark):
            update["time_limit"] = mark.limit_min
    return update


def was_cut(job: Job, mark: Mark) -> bool:
    return job.state != "PENDING" and job.time_limit is not None and job.time_limit < (mark.limit_min or 0)
