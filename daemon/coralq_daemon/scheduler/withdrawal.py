"""Taking CoralQ's changes off Slurm's jobs, for `coralq undo` and for a daemon that stops."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from coralq_daemon.scheduler.budget import Budget
from coralq_daemon.scheduler.editor import Editor, Outcome, Refusal
from coralq_daemon.scheduler.modes import Cluster, Policy
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, WAITING_STATES
from coralq_daemon.scheduler.slurm_queue import SlurmQueue
from coralq_daemon.scheduler.updates import Goal
from coralq_daemon.settings import Follow
from coralq_slurm import controller

_LONGEST_INTERVAL_S = 15.0  # A site that seldom looks at its queue still wants `undo` to end.


@dataclass(frozen=True)
class Withdrawal:
    """Slurm keeps the `time_min` of the `running` jobs, and all of the `scrontab` ones. Their marks stay."""

    undone: int
    restored: list[str]
    failed: list[Refusal]
    running: list[str]
    scrontab: list[str]


def withdrawal_budget(follow: Follow, updates: int | None = None) -> Budget:
    interval_s = min(follow.interval, _LONGEST_INTERVAL_S)
    return Budget(follow.dumps_per_interval, updates or follow.updates_per_pass, interval_s)


def withdraw(
    budget: Budget,
    records: Records,
    only_soft_limits: bool = False,
    on_wait: Callable[[int], None] = lambda jobs_left: None,
) -> Withdrawal:
    """Restore every limit that Slurm cut, and undo the changes to the jobs that wait."""
    queue, outcome = SlurmQueue(budget), Outcome()
    editor = Editor(queue, records)
    while True:
        policy = Policy(cluster=Cluster(controller.load_config()))
        goal, jobs = Goal(policy, time.time(), only_soft_limits=only_soft_limits), queue.jobs()
        records.follow(jobs)
        needs, outcome.is_unfinished = editor.needs(jobs, goal), False
        editor.edit(needs, goal, outcome)
        if not outcome.is_unfinished:
            break
        batch = min(2 * len(needs), budget.updates.most)
        if budget.updates.left < batch:
            on_wait(len(needs))
            budget.updates.wait_for(batch)
    started = [job for job in jobs if job.state not in WAITING_STATES and job.state not in FINAL_STATES]
    running = [job for job in started if (mark := records.mark_of(job)) and mark.time_min is not None]
    return Withdrawal(
        undone=len(outcome.changed - editor.refused.keys()),
        restored=outcome.restored,
        failed=[refusal for refusal in editor.refused.values() if refusal.cause != "scrontab"],
        running=[controller.full_id(job) for job in running],
        scrontab=[refusal.job_id for refusal in editor.refused.values() if refusal.cause == "scrontab"],
    )
