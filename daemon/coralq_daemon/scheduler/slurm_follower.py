"""Following Slurm's queue: check the mode, learn from the jobs, and bring them in line, within the budget.

Ends come from sacct in a thread of their own, so that a slow database never delays a safety check.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from coralq_common.errors import CoralQError
from coralq_daemon import metrics
from coralq_daemon.core import Core
from coralq_daemon.logs import log
from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.budget import Budget, Cancelled
from coralq_daemon.scheduler.editor import Editor, Outcome
from coralq_daemon.scheduler.modes import Cluster, Policy, why_unsafe
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.slurm_accounting import AccountingFollower
from coralq_daemon.scheduler.slurm_events import QueueReporter
from coralq_daemon.scheduler.slurm_queue import SlurmQueue
from coralq_daemon.scheduler.updates import Goal, Need, was_cut
from coralq_daemon.scheduler.waiting_estimates import WaitingEstimates
from coralq_daemon.scheduler.withdrawal import withdraw, withdrawal_budget
from coralq_daemon.settings import DUMPS_PER_PASS, Settings
from coralq_daemon.store import StoreError
from coralq_daemon.tasks import repeating
from coralq_slurm import Job, RPCError, controller

_RETRY_INTERVALS = 20  # How long a job that refused an update is left alone, unless it is in danger.
_LONGEST_EDITING_S = 10  # The configuration is checked again after this much writing.
_WITHDRAWAL_AT_STOP_S = 30
_CUT_SHOWN_S = 86400  # How long a cut limit stays a problem.


@contextmanager
def following_slurm(core: Core) -> Iterator[None]:
    follower, interval_s = QueueFollower(core), core.settings.follow.interval
    try:
        with (
            core.forecasts.running(core.problems),
            repeating("queue follower", follower.one_pass, interval_s, core.problems, core.control.wake),
            repeating("accounting follower", AccountingFollower(core).one_pass, interval_s, core.problems),
        ):
            try:
                yield
            finally:
                follower.budget.cancel.set()
                core.control.pause()
    finally:
        if core.settings.mode == "soft-limit":
            _withdraw_at_stop(core.settings)


def _withdraw_at_stop(settings: Settings) -> None:
    """With the daemon gone, nothing would notice a change that makes the soft limits unsafe."""
    budget, records = withdrawal_budget(settings.follow), Records(settings.state)
    timer = threading.Timer(_WITHDRAWAL_AT_STOP_S, budget.cancel.set)
    timer.start()
    is_whole = False
    try:
        for _ in range(2):  # The signal that stops the daemon may also have ended one of its commands.
            with suppress(Cancelled, CoralQError, RPCError):
                is_whole = not withdraw(budget, records, only_soft_limits=True).failed and not records.damage
                break
    finally:
        timer.cancel()
    if not is_whole:
        log("soft_limits_left", "Some jobs may keep their soft limits. Run `coralq undo`.", logging.ERROR)


def _is_ranked(job: QueuedJob, now_s: float) -> bool:
    """Whether Slurm orders the job among those that wait. sprio hides the factor of any other."""
    is_eligible = job.eligible_time is not None and job.eligible_time <= now_s + 1
    return job.state == "PENDING" and is_eligible and bool(job.priority and job.time_limit)


class QueueFollower:
    def __init__(self, core: Core) -> None:
        self._core, self._control = core, core.control
        settings, follow = core.settings, core.settings.follow
        self.budget = Budget(follow.dumps_per_interval, follow.updates_per_pass, follow.interval)
        self._queue, self._records = SlurmQueue(self.budget), Records(settings.state, settings.admin_comment)
        self._editor = Editor(
            self._queue,
            self._records,
            _RETRY_INTERVALS * follow.interval,
            lambda: not self._control.paused,
            self._control.changing_job,
        )
        self._estimates = WaitingEstimates(core.site)
        self._reporter = QueueReporter(core, self._records)
        self._cut: dict[str, tuple[float, bool]] = {}  # When each job was found, and whether it was killed.
        core.problems.set("record of changes", self._records.damage)

    def one_pass(self) -> None:
        with suppress(Cancelled):
            # A pass that the hook brings forward waits until it could also restore and withdraw.
            self.budget.dumps.wait_for(DUMPS_PER_PASS)
            self.budget.updates.wait_for(self.budget.updates.most // 2)
            self._follow()

    def _follow(self) -> None:
        policy, failure = self._check_cluster()
        now_s, jobs = time.time(), self._queue.jobs()
        self._control.followed_at = time.monotonic()
        self._core.forecasts.offer(jobs, now_s)
        self._records.follow(jobs)
        goal = self._goal(jobs, policy, now_s, only_soft_limits=failure is not None)
        needs = self._editor.needs(jobs, goal)
        if failure or (needs and needs[0][0] <= Need.WITHDRAW):
            self._edit(jobs, needs, goal)
            if failure:
                raise failure
            self._reporter.report(jobs, policy.cluster, now_s)
            return
        try:
            self._reporter.report(jobs, policy.cluster, now_s)
            if policy.mode == "priority":
                self._core.losses.save(now_s)
        finally:  # A full disk stops learning, and nothing else.
            self._edit(jobs, needs, goal)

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
        reason = why_unsafe(settings.mode, settings.window, cluster, settings.factor)
        if not reason and settings.mode == "soft-limit" and self._control.policy.mode == "advisory":
            reason = self._queue.why_no_json()
        return self._control.adopt(cluster, reason), None

    def _goal(self, jobs: Sequence[QueuedJob], policy: Policy, now_s: float, only_soft_limits: bool) -> Goal:
        losses, ranked, latest = self._core.losses, [], {}
        if self._core.settings.mode == "priority":
            losses.follow(jobs, self._records, now_s)
            mode_for = cache(policy.mode_for)
            ranked = [job for job in jobs if _is_ranked(job, now_s) and mode_for(job.partition) == "priority"]
        with suppress(StoreError):  # The store reports that itself, and it must hold up no withdrawal.
            latest = self._estimates.revise(ranked)
        loss_of = cache(lambda user_id: losses.percent(user_id, now_s))
        return Goal(policy, now_s, self._estimates.estimate, only_soft_limits, latest, loss_of)

    def _edit(self, jobs: Sequence[QueuedJob], needs: Sequence[tuple[Need, QueuedJob]], goal: Goal) -> None:
        outcome = Outcome()
        try:
            if not self._control.paused:
                self._editor.edit(needs, goal, outcome, _LONGEST_EDITING_S)
        finally:
            self._control.soft_limits = self._records.soft_limits()
            metrics.JOB_UPDATES.labels("done").inc(len(outcome.changed))
            metrics.JOB_UPDATES.labels("failed").inc(len(outcome.refused))
            metrics.JOBS_TO_UPDATE.set(len(needs) - len(outcome.changed))
            self._report_refusals(outcome)
            self._report_cuts(outcome.restored, [job for job in jobs if self._was_killed(job, goal.policy)])

    def _report_refusals(self, outcome: Outcome) -> None:
        """That one job cannot be advised, as a scrontab job never can, is nothing for the site to mend."""
        refused, problem = self._editor.refused.values(), None
        if denied := next((refusal for refusal in refused if refusal.cause == "permission"), None):
            problem = f"Slurm refuses to update jobs. Run the daemon as SlurmUser. {denied.message}"
        elif unsafe := next((refusal for refusal in refused if refusal.need <= Need.WITHDRAW), None):
            problem = f"Job {unsafe.job_id} has a soft limit that may harm it, or has done. {unsafe.message}"
        elif outcome.refused:
            first = next(iter(outcome.refused.values()))
            log("updates_refused", f"Jobs left as they are: {len(outcome.refused):,}. {first.message}")
        self._core.problems.set("job updates", problem)

    def _was_killed(self, job: Job, policy: Policy) -> bool:
        mark = self._records.mark_of(job) if job.state == "TIMEOUT" else None
        return mark is not None and was_cut(job, mark, policy.cluster)

    def _report_cuts(self, restored: Sequence[str], killed: Sequence[Job]) -> None:
        now = time.monotonic()
        metrics.LIMITS_RESTORED.inc(len(restored))
        self._cut |= dict.fromkeys(restored, (now, False))
        self._cut |= dict.fromkeys(map(controller.full_id, killed), (now, True))
        self._cut = {name: cut for name, cut in self._cut.items() if now - cut[0] < _CUT_SHOWN_S}
        fates = []
        for is_killed, fate in ((True, "Killed at that limit"), (False, "Restored")):
            if names := [name for name, cut in self._cut.items() if cut[1] == is_killed]:
                fates.append(f"{fate}: {slurm_jobs.some_of(names)}.")
        problem = (
            f"Slurm has cut time limits for CoralQ's soft limits. {' '.join(fates)} Unless the cause is "
            "known, leave soft-limit mode. This is shown for a day, or until the daemon restarts."
        )
        self._core.problems.set("time limits", problem if fates else None)
