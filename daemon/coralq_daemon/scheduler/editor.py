"""Carrying changes out on Slurm's jobs, the most urgent first, for as long as the budget lasts."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from coralq_daemon.logs import log
from coralq_daemon.scheduler.marks import with_mark
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES
from coralq_daemon.scheduler.slurm_queue import MOST_JOBS_IN_DETAIL, SlurmQueue
from coralq_daemon.scheduler.updates import Change, Goal, Need
from coralq_slurm import Job, RPCError, controller

_TOO_LATE = ("Invalid job id", "already finished", "already completing", "no longer pending")
_UNREACHABLE = ("no answer", "contact slurm", "timed out", "Zero Bytes")
_DENIED = ("permission denied", "Invalid user id")
# The check that fails for an INACTIVE partition, for one. Slurm has by then written all but the site factor.
_LATE_CHECK = ("partition configuration not available", "QOS usage threshold")
_MOST_STEPS = 5  # A soft limit is withdrawn, restored and confirmed in three.


class Refusal(NamedTuple):
    job_id: str
    need: Need
    cause: Literal["permission", "scrontab", "job"]
    message: str


@dataclass
class Outcome:
    """Of one round of editing, by job id. `is_unfinished` means that another round has more to do."""

    changed: set[int] = field(default_factory=set)
    restored: list[str] = field(default_factory=list)
    refused: dict[int, Refusal] = field(default_factory=dict)
    is_unfinished: bool = False


class Editor:
    """A job that refuses a change is tried again after `retry_s`, or in every round if it is in danger."""

    def __init__(
        self,
        queue: SlurmQueue,
        records: Records,
        retry_s: float = math.inf,
        may_write: Callable[[], bool] = lambda: True,
        guard: AbstractContextManager[object] | None = None,
    ) -> None:
        self._queue, self._records, self._retry_s = queue, records, retry_s
        self._may_write, self._guard = may_write, guard or nullcontext()
        self.refused: dict[int, Refusal] = {}
        self._retry_at: dict[int, float] = {}
        self._steps: Counter[int] = Counter()

    def needs(self, jobs: Sequence[QueuedJob], goal: Goal) -> list[tuple[Need, QueuedJob]]:
        """The jobs to change, in order. Those that refused come last.

        Those nearest to starting come first, whether they are so now or will be with the factor due to them.
        """
        needs = [(need, job) for job in jobs if (need := self._need(job, goal)) is not None]
        self.refused = {job.id: self.refused[job.id] for _, job in needs if job.id in self.refused}
        self._retry_at = {job_id: self._retry_at[job_id] for job_id in self.refused}
        self._steps = Counter({job.id: self._steps[job.id] for need, job in needs if need <= Need.CONFIRM})
        due = [(need, job) for need, job in needs if self._is_due(need, job)]

        def place(pair: tuple[Need, QueuedJob]) -> tuple[Need, bool, int]:
            need, job = pair
            rise = max(goal.shortfall(job, self._records.mark_of(job)), 0)
            return need, job.id in self.refused, -(job.priority or 0) - rise

        return sorted(due, key=place)

    def edit(
        self,
        needs: Sequence[tuple[Need, QueuedJob]],
        goal: Goal,
        outcome: Outcome,
        longest_s: float = math.inf,
    ) -> None:
        """One round: at most a dump for details, one for site factors, and the updates that are left."""
        records, updates = self._records, self._queue.budget.updates
        wanted = (job for _, job in needs if goal.reads_time_min(job, records.mark_of(job)))
        asked = list(islice(wanted, min(max(updates.left, 1), MOST_JOBS_IN_DETAIL)))
        detailed, asked_ids = self._queue.in_detail(asked), {job.id for job in asked}
        site_factors, deadline = cache(self._queue.site_factors), time.monotonic() + longest_s
        for _, listed in needs:
            job = detailed.get(listed.id, listed)
            if job.id not in detailed and goal.reads_time_min(job, records.mark_of(job)):
                outcome.is_unfinished |= job.id not in asked_ids
                continue
            need, mark = self._need(job, goal), records.mark_of(job)
            change = None if need in (None, Need.MOVE) else goal.change(job, mark, site_factors)
            if change is None and records.is_misplaced(job):
                change = Change(mark)
            if need is None or change is None:
                continue
            calls = 2 if change.first else 1
            is_spent = updates.left < min(calls, updates.most) or time.monotonic() > deadline
            if is_spent or not self._may_write():
                outcome.is_unfinished = True
                break
            self._try(job, need, change, outcome)
        records.save()

    def _need(self, job: QueuedJob, goal: Goal) -> Need | None:
        need = goal.need(job, self._records.mark_of(job))
        if need is not None or goal.only_soft_limits or job.state in FINAL_STATES:
            return need
        if job.id in self.refused and self.refused[job.id].need == Need.ADVISE and job.state == "PENDING":
            return Need.ADVISE  # Its mark may have been written, and the value not.
        return Need.MOVE if self._records.is_misplaced(job) else None

    def _is_due(self, need: Need, job: Job) -> bool:
        if job.id not in self.refused:
            return True
        if self.refused[job.id].cause == "scrontab" or self._retry_s == math.inf:
            return False
        return need <= Need.WITHDRAW or time.monotonic() >= self._retry_at[job.id]

    def _try(self, job: Job, need: Need, change: Change, outcome: Outcome) -> None:
        name = controller.full_id(job)
        try:
            if not self._write(job, change):
                outcome.is_unfinished = True
                return
        except RPCError as error:
            if any(reason in error.msg for reason in _UNREACHABLE):
                raise  # The others would fail too, and each as slowly.
            if not any(reason in error.msg for reason in _TOO_LATE):
                self._refuse(job, need, error.msg, outcome)
            return
        self._steps[job.id] += need <= Need.CONFIRM
        if self._steps[job.id] > _MOST_STEPS:
            message = (
                "Slurm accepts the update, and the job stays as it was. Check job_submit's rules for updates."
            )
            self._refuse(job, min(need, Need.WITHDRAW), message, outcome)
            return
        self.refused.pop(job.id, None)
        outcome.changed.add(job.id)
        outcome.is_unfinished |= bool(change.mark and change.mark.withdrawing)
        if "time_limit" in change.first:
            outcome.restored.append(name)
            message = f"Slurm had cut job {name}'s limit for its soft limit. Its own limit is restored."
            log("limit_restored", message, logging.WARNING, job_id=name)

    def _refuse(self, job: Job, need: Need, message: str, outcome: Outcome) -> None:
        refusal = Refusal(controller.full_id(job), need, "job", message)
        if any(reason in message for reason in _DENIED):
            refusal = refusal._replace(cause="permission")
        elif "scrontab" in message:
            refusal = refusal._replace(cause="scrontab")
            self._records.put(job, None)  # It has taken none of what was recorded for it.
        self.refused[job.id] = outcome.refused[job.id] = refusal
        self._retry_at[job.id] = time.monotonic() + self._retry_s

    def _write(self, job: Job, change: Change) -> bool:
        """Return False if writing was forbidden meanwhile."""
        if not self._update(job, change.first):
            return False
        in_comment, fields = self._records.belongs_in_comment(job), dict(change.values)
        comment = with_mark(job.admin_comment, change.mark if in_comment else None)
        if comment != (job.admin_comment or ""):
            fields["admin_comment"] = comment
        if not in_comment:
            # Only a record that the update relies on waits for the disk, so a full one stops no withdrawal.
            relied_on = change.mark is not None and fields.keys() - {"time_limit_min"}
            if relied_on or fields.get("time_limit_min"):
                self._records.put_durably(job, change.mark)
            else:
                self._records.put(job, change.mark)
        if not self._update(job, fields):
            return False
        if in_comment:
            self._records.put(job, None)
        return True

    def _update(self, job: Job, fields: Mapping[str, Any]) -> bool:
        if not fields:
            return True
        self._queue.budget.updates.wait_for(1)  # Not under the guard, for which `coralq undo` waits.
        with self._guard:
            if not self._may_write():
                return False
            try:
                self._queue.update(job, fields)
            except RPCError as error:
                if "site_factor" in fields or not any(reason in error.msg for reason in _LATE_CHECK):
                    raise
        return True
