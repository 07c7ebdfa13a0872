"""The seam between an estimator and whatever feeds it: a replay, an evaluation or the daemon."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal, NamedTuple

ONE_BY_ONE = ("estimate", "submitted", "started", "finished")  # The methods that `process` stands for.


class Job(NamedTuple):
    """What is known of a job when it is submitted. Unknown text is empty, and an unknown number is zero.

    These fields are also the job table's columns, the store's and the RPC's. Later releases may append more.
    """

    job_id: str
    user: str
    submit_s: float
    request_s: float
    processors: int  # Its size in whatever the machine is counted in: CPUs, nodes or GPUs.
    name: str = ""
    account: str = ""
    queue: str = ""  # Slurm's partition. A job that may run in several has them apart by commas.
    nodes: int = 0
    cpus: int = 0  # This and the next two are totals over the job's nodes.
    memory_mib: float = 0.0
    gpus: int = 0
    gpu_type: str = ""
    constraints: str = ""  # The node features that it asks for, as sbatch takes them.
    qos: str = ""
    reservation: str = ""
    comment: str = ""
    array_id: str = ""  # The id of the array that it is a task of.
    priority: float = (
        0.0  # As the scheduler recorded it. In a log that is its last, so no estimate may use it.
    )


class Event(NamedTuple):
    """Something that happened to a job. Only `finished` carries a runtime and a state."""

    kind: Literal["submitted", "started", "finished"]
    time_s: float
    job: Job
    runtime_s: float = 0.0
    state: str = ""  # completed, failed, cancelled, timeout, or empty when unknown


class Estimate(NamedTuple):
    """An answer for one job. No time in it exceeds the job's request."""

    estimate_s: float  # The best guess: a distribution's median.
    upper_s: float  # What to plan reservations with: an upper quantile.
    rank_s: float  # What to order a queue by: a distribution's geometric mean.
    class_probabilities: tuple[float, ...] = ()  # Of the six classes of request − runtime, where known.
    similar_jobs: int = 0  # How many remembered jobs of the user had the same request and size.
    similar_runtimes_s: tuple[float, ...] = ()  # The latest of their runtimes, newest first.

    @classmethod
    def point(cls, seconds: float) -> "Estimate":
        """The answer of an estimator that gives a single number."""
        return cls(seconds, seconds, seconds)


class Estimator(ABC):
    """Subclass this, write `estimate`, and override the notices that you learn from."""

    @abstractmethod
    def estimate(self, job: Job) -> Estimate:
        """Answer for a job about to be submitted. Asking must change nothing."""

    def revise(self, job: Job, time_s: float, start_s: float | None = None) -> Estimate:
        """Answer again at `time_s`, for a job that waits, or that has run since `start_s`.

        The times are the job's whole runtime, so `estimate_s - (time_s - start_s)` remains of a running job.
        Asking must change nothing. By default, this is the estimate of such a job submitted now, in which
        each time that the job has outlived gives way to its request.
        """
        fresh = self.estimate(job._replace(submit_s=time_s))
        if start_s is None:
            return fresh
        times = (fresh.estimate_s, fresh.upper_s, fresh.rank_s)
        estimate_s, upper_s, rank_s = (each if each > time_s - start_s else job.request_s for each in times)
        return Estimate(estimate_s, max(upper_s, estimate_s), rank_s)

    def submitted(self, job: Job) -> None:  # noqa: B027
        """The job joined the queue at `job.submit_s`."""

    def started(self, job: Job, time_s: float) -> None:  # noqa: B027
        """The job began to run. One that is preempted and requeued starts again, with no end between."""

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:  # noqa: B027
        """The job ended. A runtime of zero means that it left the queue without running."""

    def process(self, events: Iterable[Event]) -> list[Estimate]:
        """Take events in order, and return each submitted job's estimate as of its submission.

        Override this only for speed: how the events are cut into calls must not change the answers.
        """
        estimates = []
        for kind, time_s, job, runtime_s, state in events:
            if kind == "submitted":
                estimates.append(self.estimate(job))
                self.submitted(job)
            elif kind == "started":
                self.started(job, time_s)
            else:
                self.finished(job, time_s, runtime_s, state)
        return estimates


def overrides(estimator: object, base: type, methods: Iterable[str]) -> bool:
    """Whether a subclass, or the instance itself, replaces one of these methods of `base`."""
    return any(
        getattr(getattr(estimator, name, None), "__func__", None) is not getattr(base, name)
        for name in methods
    )
