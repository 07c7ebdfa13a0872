"""The seam between a scheduler and the engine: shown the queue and the machine, it returns jobs to start."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from coralq_backfill_sim.overrun import usable_s
from coralq_workloads.estimator import Estimate, Job


@dataclass(eq=False, slots=True)
class ActiveJob:
    """A waiting or running job, as a scheduler may know it. Its runtime is not here."""

    row: int  # Its place in the log, and so in the order of submission.
    job: Job
    estimate: Estimate  # As of its submission, until the scheduler asks to `revise` it.
    start_s: float | None = None

    @property
    def processors(self) -> int:
        return self.job.processors

    @property
    def planned_s(self) -> float:
        """The runtime to plan with: the estimate's upper bound, between a second and the request."""
        return usable_s(self.estimate.upper_s, self.job.request_s)


class SchedulerState(Protocol):
    """The queue and the machine at one instant, and what a scheduler may ask of the engine."""

    now_s: float
    processors: int
    free: int
    arrived: list[ActiveJob]  # Those that joined the queue at this instant,
    ended: list[ActiveJob]  # that gave back their processors,
    withdrawn: list[ActiveJob]  # and that their users took out of the queue.

    @property
    def queue(self) -> list[ActiveJob]:
        """A new list of the waiting jobs, in order of arrival."""

    @property
    def running(self) -> list[ActiveJob]:
        """A new list of the running jobs, in order of start."""

    def planned_end_s(self, job: ActiveJob) -> float:
        """When a running job should end: by `planned_s`, or by the overrun rule if it has outlived that."""

    def wake_at(self, time_s: float) -> None:
        """Have `schedule` called at this later time too, even if nothing happens then."""

    def revise(self, job: ActiveJob) -> None:
        """Ask the estimator again about a waiting job, and renew its `estimate`."""

    def preempt(self, job: ActiveJob, grace_s: float = 0.0, requeue_after_s: float | None = 0.0) -> None:
        """Stop a running job, and lose its work. It is among the `ended` of a later call.

        It arrives again `requeue_after_s` after it stopped, or with None is cancelled.
        """


class Scheduler(ABC):
    """Subclass this and write `schedule`. Give each replay a fresh one."""

    @abstractmethod
    def schedule(self, state: SchedulerState) -> Iterable[ActiveJob]:
        """Return, or yield, the waiting jobs to start now.

        This is called once for each instant at which a job ended or arrived, or a timer ran out. A job that
        is yielded starts at once, so `state` is up to date when the method goes on.
        """
