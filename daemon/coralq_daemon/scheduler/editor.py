"""Carrying updates out on Slurm's jobs, and undoing them."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice

from coralq_daemon.logs import log
from coralq_daemon.scheduler import updates
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, WAITING_STATES
from coralq_slurm import Job, JobSubmitDescription, RPCError, controller
from coralq_slurm.jobs import load_briefly, load_fully

_JOBS_PER_QUERY = 200
_TOO_LATE = ("Invalid job id", "already finished", "already completing", "no longer pending")
_UNREACHABLE = ("no answer", "contact slurm", "timed out", "Zero Bytes")


@dataclass
class Editor:
    """Writes updates one by one for as long as `may_write` allows, and keeps count."""

    may_write: Callable[[], bool] = lambda: True
    guard: AbstractContextManager[object] = field(default_factory=nullcontext)
    changed: list[str] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)

    def write(self, plan: Iterable[tuple[Job, updates.Update]]) -> None:
        for job, update in plan:
            with self.guard:
                if not self.may_write():
                    return
                if update:
                    self._write(job, update)

    def _write(self, job: Job, update: updates.Update) -> None:
        job_id = controller.full_id(job)
        try:
            controller.modify_alone(job, JobSubmitDescription(**update))
        except RPCError as error:
            if any(reason in error.msg for reason in _UNREACHABLE):
                raise  # The others would fail too, and each as slowly.
            if not any(reason in error.msg for reason in _TOO_LATE):
                self.failures[job.id] = error.msg
            return
        self.changed.append(job_id)
        if "time_limit" in update:
            message = f"Slurm had cut job {job_id} to its soft limit. Its own limit is restored."
            log("limit_restored", message, logging.WARNING, job_id=job_id)


def in_full(jobs: Iterable[Job]) -> Iterator[Job]:
    """Load the jobs again, less those that have ended, with `time_limit_min`, which only JSON shows."""
    ids = (job.id for job in jobs)
    while wanted := list(islice(ids, _JOBS_PER_QUERY)):
        # Naming an id twice keeps squeue from failing when its only job is gone.
        found = {job.id: job for job in load_fully(f"--jobs={','.join(map(str, [*wanted, wanted[0]]))}")}
        yield from (found[i] for i in wanted if i in found and found[i].state not in FINAL_STATES)


def soft_limit_withdrawals(jobs: Iterable[Job], cluster: Cluster) -> Iterator[tuple[Job, updates.Update]]:
    """Plan the removal of CoralQ's soft limits from `jobs`, the most urgent first.

    On a cluster that has lost its soft limits, a job that has just started may have had its real limit cut.
    """
    lost = bool(cluster.config) and not cluster.has_soft_limits
    marks = ((job, Mark.read(job.admin_comment)) for job in jobs if job.state not in FINAL_STATES)
    marked = [(job, mark) for job, mark in marks if mark and mark.time_min is not None]

    def urgency(pair: tuple[Job, Mark]) -> tuple[bool, bool, int]:
        job, mark = pair
        return lost and updates.was_cut(job, mark), job.state in WAITING_STATES, job.priority or 0

    for job in in_full(job for job, _ in sorted(marked, key=urgency, reverse=True)):
        yield job, updates.withdraw_soft_limit(job, restore_limit=lost)


def undo(editor: Editor, only_soft_limits: bool = False) -> None:
    """Remove CoralQ's soft limits from all jobs, and its other changes from the waiting ones."""
    editor.write(soft_limit_withdrawals(load_briefly(), Cluster(controller.load_config())))
    if only_soft_limits:
        return
    marks = [(job, Mark.read(job.admin_comment)) for job in load_briefly() if job.state in WAITING_STATES]
    # A soft limit that is still there could not be removed, and its mark must stay for the next try.
    marked = [(job, mark) for job, mark in marks if mark and mark.time_min is None]
    factors = site_factors() if any(mark.factor is not None for _, mark in marked) else {}
    editor.write((job, updates.withdraw(job, factors.get(job.id))) for job, _ in marked)


def site_factors() -> dict[int, int]:
    try:
        return controller.load_site_factors()
    except RPCError as error:
        if "priority/" in error.msg or "supported priority" in error.msg:  # Not multifactor, so it has none.
            return {}
        raise


def until(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline
