"""What CoralQ has left on Slurm's jobs, and who else uses `admin_comment`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from coralq_daemon.checks import Check
from coralq_daemon.scheduler.marks import with_mark
from coralq_daemon.scheduler.modes import SOFT_LIMIT_OPTION, Cluster
from coralq_daemon.scheduler.queued_job import load_jobs
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, WAITING_STATES, some_of
from coralq_daemon.scheduler.updates import was_cut
from coralq_daemon.settings import Settings
from coralq_slurm import Job, controller, db

_JOBSTATS = "JS1:"  # What jobstats puts before its compressed JSON.


def checks(cluster: Cluster, settings: Settings, accounted: Sequence[db.Job]) -> Iterator[Check]:
    jobs, records = load_jobs(), Records(settings.state)
    if records.damage:
        yield Check("marks", "warn" if settings.admin_comment else "fail", records.damage)
    yield from _soft_limits(jobs, records, cluster, settings)
    comments = [job.admin_comment for job in jobs] + [job.admin_comment for job in accounted]
    if settings.admin_comment and (count := sum(map(_holds_data, comments))):
        detail = (
            f"Another tool, such as jobstats, keeps JSON there ({count:,} jobs). A mark would get in its way."
        )
        yield Check("admin_comment", "warn", detail, "Set admin_comment = false.")


def _soft_limits(
    jobs: Sequence[Job], records: Records, cluster: Cluster, settings: Settings
) -> Iterator[Check]:
    cut: list[str] = []
    waiting: list[str] = []
    running: list[str] = []
    for job in jobs:
        mark = None if job.state in FINAL_STATES else records.mark_of(job)
        if mark and mark.time_min:
            (waiting if job.state in WAITING_STATES else running).append(controller.full_id(job))
            cut += [controller.full_id(job)] * was_cut(job, mark, cluster)
    name, undo = "soft limits", "Run `coralq undo` now."
    if cut:
        yield Check("time limits", "fail", f"Slurm has cut the limit of {some_of(cut)}.", undo)
    if waiting and cluster.lacks_soft_limits:
        yield Check(name, "fail", f"Slurm would now kill {some_of(waiting)} at CoralQ's soft limit.", undo)
    if running and cluster.lacks_soft_limits:
        detail = f"After a requeue, Slurm would cut the limit of running {some_of(running)}."
        cure = f"Put {SOFT_LIMIT_OPTION} back, or have a daemon running and not paused."
        yield Check(name, "fail", detail, cure)
    if (waiting or running) and cluster.has_soft_limits:
        detail = f"CoralQ's are on {len(waiting):,} waiting and {len(running):,} running jobs"
        detail += f" (running: {some_of(running)})." if running else "."
        cure = f"Keep {SOFT_LIMIT_OPTION} until `coralq undo` has run and those that are running have ended."
        yield Check(name, "ok" if settings.mode == "soft-limit" else "warn", detail, cure)


def _holds_data(comment: str | None) -> bool:
    own = with_mark(comment, None).strip()
    with suppress(ValueError, RecursionError):
        return own.startswith(_JOBSTATS) or (own.startswith(("{", "[")) and json.loads(own) is not None)
    return False
