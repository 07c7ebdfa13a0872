"""Reading and updating the controller's jobs. Nothing else in the daemon does, so the budget covers all."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from coralq_daemon import metrics
from coralq_daemon.scheduler.budget import Budget
from coralq_daemon.scheduler.modes import LARGEST_FACTOR
from coralq_daemon.scheduler.queued_job import QueuedJob, load_jobs
from coralq_slurm import Job, JobSubmitDescription, RPCError, controller
from coralq_slurm.commands import run
from coralq_slurm.jobs import load_fully

MOST_JOBS_IN_DETAIL = 5000  # Their ids must fit in one argument.
_JOBS_PER_CALL = 1000  # A dump of this many jobs is taken to cost the controller as much as a call on one.


class SlurmQueue:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._length = 0

    def jobs(self) -> list[QueuedJob]:
        with self.budget.dumps.call():
            metrics.QUEUE_DUMPS.inc()
            jobs = load_jobs()
        self._length = len(jobs)
        return jobs

    def in_detail(self, jobs: Sequence[QueuedJob]) -> dict[int, QueuedJob]:
        """Read these jobs again, by id and less those that are gone, from squeue's JSON.

        squeue fetches the whole queue unless exactly one id is named.
        """
        known = {job.id: job for job in jobs}
        are_few = len(known) <= max(1, self._length // _JOBS_PER_CALL)
        if not known or (
            are_few and 3 * len(known) <= self.budget.updates.left
        ):  # Leave room to update them.
            found = [job for job_id in known for job in self._one(job_id)]
        else:
            found = self._dump_json(f"--jobs={','.join(map(str, [*known, jobs[0].id]))}")
        return {job.id: QueuedJob(**vars(known[job.id]) | vars(job)) for job in found if job.id in known}

    def site_factors(self) -> dict[int, int]:
        """By job id. Those of running, held and dependent jobs are hidden, as with a priority set by hand.

        For the last kind sprio prints 0. It also prints their priority where others have a share below 1.
        """
        try:
            with self.budget.dumps.call():
                metrics.QUEUE_DUMPS.inc()
                output = run("sprio", "--noheader", "--format=%i %S %y")
        except RPCError as error:
            if "priority/" in error.msg or "supported priority" in error.msg:  # Not multifactor: it has none.
                return {}
            raise
        rows = re.findall(r"^(\d+) (-?\d+) 0\.\d+$", output, re.MULTILINE)
        return {int(job_id): int(factor) for job_id, factor in rows if abs(int(factor)) <= LARGEST_FACTOR}

    def update(self, job: Job, fields: Mapping[str, Any]) -> None:
        with self.budget.updates.call():
            controller.modify_alone(job, JobSubmitDescription(**fields))

    def why_no_json(self) -> str | None:
        """Only squeue's JSON shows whether a job has a `time_min` of its own."""
        try:
            self._dump_json("--user=root")
        except RPCError as error:
            return f"Soft limits need `squeue --json`, so install Slurm's JSON plugins. {error}"
        return None

    def _dump_json(self, selection: str) -> list[Job]:
        with self.budget.dumps.call():
            metrics.QUEUE_DUMPS.inc()
            return load_fully(selection)

    def _one(self, job_id: int) -> list[Job]:
        try:
            with self.budget.updates.call():
                return load_fully(f"--jobs={job_id}")
        except RPCError as error:
            if "Invalid job id" in error.msg:
                return []
            raise
