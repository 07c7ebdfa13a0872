"""Telling the site's history what has happened to the jobs in Slurm's queue since the last look."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from coralq_backfill_sim.debts import after_loss_s
from coralq_daemon.core import Core
from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, WAITING_STATES
from coralq_daemon.scheduler.updates import was_cut
from coralq_daemon.store import Applied
from coralq_proto.v1 import runtime_pb2 as pb

_GRACE_S = 600  # How long after a job leaves the queue its end may take to appear in sacct.
_SLURM_ID = re.compile(r"\d+([_+]\d+)?")


def _stage(job: QueuedJob) -> str:
    return "waiting" if job.state in WAITING_STATES else "ended" if job.state in FINAL_STATES else "running"


class QueueReporter:
    def __init__(self, core: Core, records: Records) -> None:
        self._core, self._records = core, records
        self._told: dict[str, tuple[int, str]] = {}  # Each job's submission time, and its last event.
        self._missing_since: dict[str, float] = {}
        self._applied: dict[str, Applied] | None = None  # Of the jobs that hold anything, at the last look.
        self._last_look_s = time.time()

    def report(self, jobs: Sequence[QueuedJob], cluster: Cluster, now_s: float) -> None:
        told, never_ran = {}, set()
        events: list[pb.Event] = []
        for job in jobs:
            if not job.time_limit or not job.submit_time:
                continue
            stage = _stage(job)
            for job_id in slurm_jobs.ids_of(job):
                told[job_id] = (job.submit_time, stage)
                if stage == "ended" and not slurm_jobs.has_run(job):
                    never_ran.add(job_id)
                elif self._told.get(job_id) != told[job_id]:
                    events += self._events(job, job_id, stage, cluster)
        # In order of time, so that no estimate at a submission knows of what came after it.
        events.sort(key=lambda event: (event.time_s, event.kind))
        self._core.site.report_many(events)
        self._told, written_s, self._last_look_s = told, self._last_look_s, now_s
        self._forget_vanished(never_ran, now_s)
        self._report_applied(jobs, written_s)

    def _report_applied(self, jobs: Sequence[QueuedJob], written_s: float) -> None:
        """Store what each job holds of CoralQ's. A waiting one may have lost it before the first look."""
        held: dict[str, Applied] = {}
        news = []
        for job in jobs:
            mark, is_waiting = self._records.mark_of(job) or Mark(), job.state in WAITING_STATES
            minutes = 0 if is_waiting and mark.withdrawing else mark.time_min or 0
            has_any = mark.factor is not None or minutes
            rank_s = mark.rank_s and after_loss_s(mark.rank_s, 60 * (job.time_limit or 0), mark.loss or 0)
            for job_id in slurm_jobs.ids_of(job) if job.submit_time else ():
                applied = Applied(job_id, job.submit_time or 0, mark.factor or 0, minutes * 60, rank_s)
                had_any = is_waiting if self._applied is None else job_id in self._applied
                if has_any:
                    held[job_id] = applied
                if (has_any or had_any) and applied != (self._applied or {}).get(job_id):
                    news.append(applied._replace(since_s=written_s))
        self._core.site.record_applied(news)
        self._applied = held

    def _events(self, job: QueuedJob, job_id: str, stage: str, cluster: Cluster) -> Iterator[pb.Event]:
        """A job that started long before it was first seen gets no estimate, and so is not scored."""
        if (mark := self._records.mark_of(job)) and was_cut(job, mark, cluster):
            job = replace(job, time_limit=mark.limit_min)
        recent = (job.submit_time or 0) >= self._last_look_s - 1
        if stage == "waiting" or recent:
            yield slurm_jobs.submission(job, job_id)
        if stage == "running" or (stage == "ended" and recent):
            yield slurm_jobs.start(job, job_id)
        if stage == "ended" and not cluster.has_accounting:
            yield slurm_jobs.end(job, job.time_limit or 0)

    def _forget_vanished(self, never_ran: set[str], now_s: float) -> None:
        """Drop the active jobs whose end will not come. The store names them, so a restart loses none."""

        def is_lost(job_id: str, missing_since_s: float) -> bool:
            # Once cancelled, an array's waiting tasks may show as one job with the array's id.
            shown_as = job_id if job_id in self._told else job_id.partition("_")[0]
            return shown_as in never_ran or now_s - missing_since_s > _GRACE_S

        live = {job_id for job_id, (_, stage) in self._told.items() if stage != "ended"}
        missing = filter(_SLURM_ID.fullmatch, set(self._core.site.active_ids()) - live)
        self._missing_since = {job_id: self._missing_since.get(job_id, now_s) for job_id in missing}
        lost = [job_id for job_id, since_s in self._missing_since.items() if is_lost(job_id, since_s)]
        self._core.site.report([], forget=lost)
