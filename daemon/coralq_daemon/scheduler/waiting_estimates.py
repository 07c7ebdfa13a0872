"""The latest estimates of waiting jobs. As in the replay, they are revised when a job of the user ends."""

import time
from collections.abc import Hashable, Sequence
from operator import attrgetter

from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.site import Site
from coralq_daemon.wire import read_job
from coralq_workloads.estimator import Estimate

MOST_PER_PASS = 2000  # The hook shares the estimator, and the next check of the cluster must not wait long.
_described = attrgetter(
    *("user_id", "time_limit", "cpus", "num_nodes", "memory", "tres", "tres_per_job", "tres_per_node"),
    *("name", "account", "partition", "qos", "reservation", "comment", "array_id"),
)


def _kind(job: QueuedJob) -> Hashable:
    """Jobs of one kind have one estimate. A job that its user edits becomes another kind."""
    return (*_described(job), *job.constraints)


class WaitingEstimates:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[Hashable, tuple[Hashable, Estimate]] = {}  # With the site's `news_of` then.

    def revise(self, jobs: Sequence[QueuedJob]) -> dict[int, Estimate]:
        """By job id. In a long queue, some estimates are out of date or missing until a later pass.

        Half of the work goes to the jobs nearest to starting, and half to those left out for longest.
        """
        kinds = {job.id: _kind(job) for job in jobs}
        firsts: dict[Hashable, QueuedJob] = {}
        for job in sorted(jobs, key=lambda job: -(job.priority or 0)):
            firsts.setdefault(kinds[job.id], job)
        self._known = {kind: known for kind, known in self._known.items() if kind in firsts}
        due = [kind for kind, job in firsts.items() if not self._is_current(kind, job)]
        age = {kind: position for position, kind in enumerate(self._known)}
        half = MOST_PER_PASS // 2
        for kind in due[:half] + sorted(due[half:], key=lambda kind: age.get(kind, -1))[:half]:
            self.estimate(firsts[kind])
        return {job_id: self._known[kind][1] for job_id, kind in kinds.items() if kind in self._known}

    def estimate(self, job: QueuedJob) -> Estimate:
        """From what is known now."""
        if not self._is_current(kind := _kind(job), job):
            described = read_job(slurm_jobs.describe(job, job.time_limit or 0))
            news = self._site.news_of(described.user)
            answer = self._site.revise(described, max(time.time(), described.submit_s), None)
            self._known.pop(kind, None)  # The order is that of the revisions.
            self._known[kind] = news, Estimate(answer.estimate_s, answer.upper_s, answer.rank_s)
        return self._known[kind][1]

    def _is_current(self, kind: Hashable, job: QueuedJob) -> bool:
        return kind in self._known and self._known[kind][0] == self._site.news_of(slurm_jobs.user_of(job))
