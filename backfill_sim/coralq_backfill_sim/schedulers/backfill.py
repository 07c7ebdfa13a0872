"""One backfill loop, of which FCFS, EASY, SJBF and boost are cases."""

import math
from collections.abc import Iterator

from coralq_backfill_sim.modes import delay_s
from coralq_backfill_sim.overrun import usable_s
from coralq_backfill_sim.schedulers.profile import Profile
from coralq_backfill_sim.seam import ActiveJob, Scheduler, SchedulerState


class Backfill(Scheduler):
    """EASY backfilling. Subclass it, and replace only the part that your idea is about.

    It goes down the queue in `order`. A job starts if `allows` lets it, and if it fits now without delaying a
    reservation. The first `depth` jobs that do not fit get a reservation. The plan is forgotten afterwards.
    """

    depth: float = 1  # math.inf reserves for every job.

    def order(self, state: SchedulerState) -> list[ActiveJob]:
        """The waiting jobs, the most deserving first."""
        return state.queue

    def allows(self, job: ActiveJob, state: SchedulerState) -> bool:
        """Whether no limit holds the job back. One that is held neither starts nor gets a reservation."""
        return True

    def backfill_order(self, jobs: list[ActiveJob]) -> list[ActiveJob]:
        """The order in which the jobs behind the last reservation are tried."""
        return jobs

    def duration_s(self, job: ActiveJob) -> float:
        """How long a waiting job is planned to run."""
        return job.planned_s

    def end_s(self, job: ActiveJob, state: SchedulerState) -> float:
        """When a running job is planned to end."""
        return state.planned_end_s(job)

    def schedule(self, state: SchedulerState) -> Iterator[ActiveJob]:
        profile = Profile(state.now_s, state.processors)
        for job in state.running:
            profile.take(state.now_s, self.end_s(job, state), job.processors)
        waiting, reserved = iter(self.order(state)), 0
        while reserved < self.depth and (first := next(waiting, None)):
            if self.allows(first, state):
                start_s = profile.earliest_start_s(first.processors, self.duration_s(first))
                profile.take(start_s, start_s + self.duration_s(first), first.processors)
                if start_s == state.now_s and first.processors <= state.free:
                    yield first
                else:
                    reserved += 1
        for job in self.backfill_order(list(waiting)):
            if job.processors > state.free or not self.allows(job, state):
                continue
            if profile.earliest_start_s(job.processors, self.duration_s(job)) == state.now_s:
                profile.take(state.now_s, state.now_s + self.duration_s(job), job.processors)
                yield job


class FirstComeFirstServed(Backfill):
    def backfill_order(self, jobs: list[ActiveJob]) -> list[ActiveJob]:
        return []


class ShortestBackfilledFirst(Backfill):
    def backfill_order(self, jobs: list[ActiveJob]) -> list[ActiveJob]:
        return sorted(jobs, key=self.duration_s)


class Boost(Backfill):
    """Short jobs rank as if they had come earlier. Plans rest on the requests alone.

    Jobs that are longer than `longest_s` rank as if they were that long.
    """

    def __init__(self, window_s: float, longest_s: float = math.inf) -> None:
        self.window_s, self.longest_s = window_s, longest_s

    def order(self, state: SchedulerState) -> list[ActiveJob]:
        return sorted(state.queue, key=self._ranks_from_s)

    def duration_s(self, job: ActiveJob) -> float:
        return job.job.request_s

    def end_s(self, job: ActiveJob, state: SchedulerState) -> float:
        return (job.start_s or 0.0) + job.job.request_s

    def _ranks_from_s(self, job: ActiveJob) -> float:
        rank_s = min(usable_s(job.estimate.rank_s, job.job.request_s), self.longest_s)
        return job.job.submit_s + delay_s(self.window_s, rank_s)
