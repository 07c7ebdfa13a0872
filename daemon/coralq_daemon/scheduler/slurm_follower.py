"""Following Slurm's queue: check the mode, learn from the jobs, and bring the waiting ones in line.

Ends come from sacct in a thread of their own, so that a slow database never delays a safety check.
"""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile

from coralq_daemon import metrics
from coralq_daemon.core import Core
from coralq_daemon.logs import log
from coralq_daemon.scheduler import editor, slurm_jobs, updates
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster, Policy, why_unsafe
from coralq_daemon.scheduler.slurm_accounting import AccountingFollower
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, WAITING_STATES
from coralq_daemon.tasks import repeating
from coralq_daemon.wire import read_job
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_slurm import Job, RPCError
from coralq_slurm.jobs import load_briefly

_GRACE_S = 600  # How long after a job leaves the queue its end may take to appear in sacct.
_RETRY_S = 300  # How long a job that refused an update is left alone.
_LONGEST_EDITING_S = 10  # The configuration is checked again after this much writing.
_WITHDRAWAL_AT_STOP_S = 30
_SLURM_ID = re.compile(r"\d+([_+]\d+)?")

_Marked = list[tuple[Job, Mark | None]]
_Planned = tuple[Job, updates.Update]


@contextmanager
def following_slurm(core: Core) -> Iterator[None]:
    queue, interval_s = QueueFollower(core), core.settings.follow.interval
    try:
        with (
            repeating("queue follower", queue.one_pass, interval_s, core.problems, core.control.wake),
            repeating("accounting follower", AccountingFollower(core).one_pass, interval_s, core.problems),
        ):
            try:
                yield
            finally:
                core.control.pause()
    finally:
        if core.settings.mode == "soft-limit":
            _withdraw_at_stop()


def _withdraw_at_stop() -> None:
    """With the daemon gone, nothing would notice a change that makes the soft limits unsafe."""
    in_time = editor.until(_WITHDRAWAL_AT_STOP_S)
    writer = editor.Editor(in_time)
    try:
        editor.undo(writer, only_soft_limits=True)
    except RPCError as error:
        writer.failures[0] = error.msg
    if writer.failures or not in_time():
        log("soft_limits_left", "Some jobs keep their soft limits. Run `coralq undo`.", logging.ERROR)


def _stage(job: Job) -> str:
    return "waiting" if job.state in WAITING_STATES else "ended" if job.state in FINAL_STATES else "running"


class QueueFollower:
    def __init__(self, core: Core) -> None:
        self._core, self._control = core, core.control
        self._told: dict[str, tuple[int, str]] = {}  # Each job's submission time, and its last event.
        self._missing_since: dict[str, float] = {}
        self._refused: dict[int, tuple[float, str]] = {}
        self._last_pass_s = time.time()

    def one_pass(self) -> None:
        policy, failure = self._check_cluster()
        now_s, jobs = time.time(), load_briefly()
        self._control.followed_at = time.monotonic()
        marked = [(job, Mark.read(job.admin_comment)) for job in jobs if job.state not in FINAL_STATES]
        writer = editor.Editor(lambda: not self._control.paused, self._control.changing_job)
        try:
            withdrawals = editor.soft_limit_withdrawals(self._endangered(marked, policy), policy.cluster)
            if failure:
                # No danger is confirmed, and the controller may be overloaded: do not flood it.
                writer.write(self._a_pass_of(withdrawals))
                raise failure
            writer.write(withdrawals)
            try:
                self._learn(jobs, policy.cluster, now_s)
            finally:  # A full disk stops learning, and nothing else.
                self._advise(marked, policy, writer)
        finally:
            self._account_for(writer)

    def _a_pass_of(self, plan: Iterable[_Planned]) -> Iterator[_Planned]:
        in_time = editor.until(_LONGEST_EDITING_S)
        return takewhile(lambda _: in_time(), islice(plan, self._core.settings.follow.updates_per_pass))

    def _check_cluster(self) -> tuple[Policy, RPCError | None]:
        settings = self._core.settings
        try:
            cluster = slurm_jobs.load_cluster(with_reservations=settings.mode == "soft-limit")
        except RPCError as error:
            doubt = f"Slurm's configuration cannot be confirmed: {error}"
            return self._control.adopt(Cluster(), doubt), error
        unknown = ", ".join(sorted(set(settings.partitions) - set(cluster.partitions)))
        problem = f"`partitions` names {unknown}, which Slurm does not have. Check the spelling."
        self._core.problems.set("list of partitions", problem if unknown else None)
        reason = why_unsafe(settings.mode, settings.window, cluster)
        if not reason and settings.mode == "soft-limit" and self._control.policy.mode == "advisory":
            reason = slurm_jobs.why_no_json()
        return self._control.adopt(cluster, reason), None

    def _endangered(self, marked: _Marked, policy: Policy) -> list[Job]:
        """The jobs that must not have a soft limit. One that is running keeps it, while the mode lasts."""
        now_s, mode_lost = time.time(), policy.mode != "soft-limit" and bool(policy.cluster.config)
        return [
            job
            for job, mark in marked
            if mark
            and mark.time_min is not None
            and (job.state in WAITING_STATES or mode_lost)
            and updates.hazard(job, mark, policy, now_s)
        ]

    def _learn(self, jobs: list[Job], cluster: Cluster, now_s: float) -> None:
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
        self._told, self._last_pass_s = told, now_s
        self._forget_vanished(never_ran, now_s)

    def _events(self, job: Job, job_id: str, stage: str, cluster: Cluster) -> Iterator[pb.Event]:
        """A job that started long before it was first seen gets no estimate, and so is not scored."""
        recent = (job.submit_time or 0) >= self._last_pass_s - 1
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

    def _advise(self, marked: _Marked, policy: Policy, writer: editor.Editor) -> None:
        now_s = time.time()
        stale = [
            (job, mark)
            for job, mark in marked
            if job.state == "PENDING"
            and job.id not in self._refused
            and updates.is_stale(job, mark, policy, now_s)
        ]
        if not stale or self._control.paused:
            return
        has_factors = policy.mode == "priority" or any(mark and mark.factor is not None for _, mark in stale)
        factors = editor.site_factors() if has_factors else {}
        # A job whose site factor is hidden waits, and must not use up the pass of those after it.
        stale.sort(
            key=lambda pair: (pair[0].id not in factors and pair[1] is not None, -(pair[0].priority or 0))
        )
        chosen = [job for job, _ in islice(stale, self._core.settings.follow.updates_per_pass)]
        has_limits = policy.mode == "soft-limit" or any(mark and mark.time_min for _, mark in stale)
        plan = (
            (job, self._update(job, factors.get(job.id), policy))
            for job in (editor.in_full(chosen) if has_limits else chosen)
            if job.state == "PENDING"
        )
        writer.write(self._a_pass_of(plan))

    def _update(self, job: Job, site_factor: int | None, policy: Policy) -> updates.Update:
        if job.time_limit is None:
            return updates.withdraw(job, site_factor)
        described = slurm_jobs.describe(job, job.time_limit)
        described.ClearField("submit_s")  # It is estimated now, from what is known now.
        estimate = self._core.site.estimate(read_job(described))
        return updates.advise(job, estimate, site_factor, policy, time.time())

    def _account_for(self, writer: editor.Editor) -> None:
        metrics.JOB_UPDATES.labels("done").inc(len(writer.changed))
        metrics.JOB_UPDATES.labels("failed").inc(len(writer.failures))
        now = time.monotonic()
        self._refused = {job_id: why for job_id, why in self._refused.items() if now - why[0] < _RETRY_S}
        self._refused |= {job_id: (now, reason) for job_id, reason in writer.failures.items()}
        problem = None
        for _, reason in islice(self._refused.values(), 1):
            problem = f"Slurm refuses to update some jobs. Run the daemon as SlurmUser. {reason}"
        self._core.problems.set("job updates", problem)
