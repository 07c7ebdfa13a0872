"""A model of slurmctld's updates, for failures that a real one cannot be made to have on cue.

It follows 24.11: the comment, the limit and `time_min` are written, then a check may fail, and the site
factor comes last. tests/deploy holds the same rules against the real thing.
"""

from dataclasses import replace

from coralq_daemon.scheduler.budget import Budget
from coralq_daemon.scheduler.editor import Editor, Outcome
from coralq_daemon.scheduler.modes import Cluster, Policy
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.updates import Goal
from coralq_slurm import Partition, RPCError
from coralq_workloads import Estimate

HOUR, NOW = 3600, 1_700_000_000
CONFIG = {
    "SLURM_VERSION": "23.11.4",
    "SchedulerType": "sched/backfill",
    "SchedulerParameters": "bf_continue,time_min_as_soft_limit",
    "PriorityType": "priority/multifactor",
    "PriorityWeightAge": "604800",
    "PriorityMaxAge": "7-00:00:00",
}
PARTITIONS = {
    "main": Partition("main", is_default=True, max_time=1440),
    "short": Partition("short", max_time=60, default_time=10),
    "serviced": Partition("serviced"),
}
CLUSTER = Cluster(CONFIG, PARTITIONS, {"serviced": [(NOW + 5 * HOUR, NOW + 6 * HOUR)]})
WITHOUT_THE_OPTION = Cluster(CONFIG | {"SchedulerParameters": "bf_continue"}, PARTITIONS)


def waiting(job_id=7, **fields):
    usual = {"state": "PENDING", "partition": "main", "time_limit": 60, "priority": 1, "submit_time": NOW}
    return QueuedJob(job_id, **usual | fields)


def estimate(job):
    return Estimate(estimate_s=100, upper_s=290, rank_s=job.time_limit * 2)


class Controller:
    """In place of a SlurmQueue. `before_update` runs first at each update, and may raise."""

    def __init__(self, *jobs, factor=0, updates=500):
        self.by_id, self.factors = {job.id: job for job in jobs}, {job.id: factor for job in jobs}
        self.hidden, self.inactive, self.updated, self._updates = set(), False, [], updates
        self.before_update = lambda job, fields: None

    def jobs(self):
        return [replace(job, time_limit_min=None) for job in self.by_id.values()]

    def in_detail(self, jobs):
        return {job.id: replace(self.by_id[job.id]) for job in jobs}

    def site_factors(self):
        return {job_id: factor for job_id, factor in self.factors.items() if job_id not in self.hidden}

    def update(self, named, fields):
        job = self.by_id[named.id]
        with self.budget.updates.call():
            self.updated.append(job.id)
            self.before_update(job, fields)
        assert fields.get("time_limit", job.time_limit) >= job.time_limit
        job.admin_comment = fields.get("admin_comment", job.admin_comment) or None
        job.time_limit = fields.get("time_limit", job.time_limit)
        if job.state == "PENDING":
            job.time_limit_min = fields.get("time_limit_min", job.time_limit_min) or None
        if self.inactive:
            raise RPCError(1, "Requested partition configuration not available now")
        self.factors[job.id] = fields.get("site_factor", self.factors[job.id])

    def edit(self, mode, rounds=1, *, folder=None, comments=True, cluster=CLUSTER):
        """Run a new editor, as after a restart. The mode may be "undo"."""
        if mode == "undo":
            goal, records = Goal(Policy(cluster=cluster), NOW), Records(folder)
        else:
            policy = Policy(mode, 48 * HOUR, cluster=cluster, comments=comments)
            goal, records = Goal(policy, NOW, estimate), Records(folder, comments)
        editor, outcome = Editor(self, records, retry_s=0), Outcome()
        for _ in range(rounds):
            self.budget = Budget(4, self._updates, HOUR)
            records.follow(self.jobs())
            editor.edit(editor.needs(self.jobs(), goal), goal, outcome)
        return outcome
