"""What the daemon and its child send each other."""

from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from coralq_workloads.estimator import Job

# Of `QueuedJob`. A whole one takes several times as long to send, and the daemon's calls wait meanwhile.
FIELDS = (
    *(
        "id",
        "name",
        "state",
        "state_reason",
        "user_id",
        "user_name",
        "account",
        "partition",
        "qos",
        "comment",
    ),
    *(
        "reservation",
        "priority",
        "nice",
        "time_limit",
        "submit_time",
        "eligible_time",
        "start_time",
        "end_time",
    ),
    *("run_time", "cpus", "num_nodes", "memory", "allocated_nodes", "constraints", "dependency"),
    *("array_id", "array_task_id", "array_tasks_waiting", "array_tasks_parallel"),
    *("heterogeneous_id", "heterogeneous_offset", "tres", "tres_per_job", "tres_per_node"),
)
fields_of = attrgetter(*FIELDS)


class SomeJobs(NamedTuple):
    """A part of the next look. It gets no answer."""

    rows: list[tuple[Any, ...]]


class Look(NamedTuple):
    """Answered with `Forecast`."""

    now_s: float
    interval_s: float
    store: Path
    model: Path


class Trial(NamedTuple):
    """Answered with a serialised `TryJobsResponse`."""

    jobs: list[Job]
    alternatives: bool


class Forecast(NamedTuple):
    made_s: float
    by_user: dict[str, bytes]  # Each is a serialised `ListStartsResponse`.
    owners: dict[str, str]  # By a job's number, which for a task is its array's.
    scored: int
    score: tuple[float, float, float | None] | None  # A `WaitScore`.
    cpu_s: float  # What it cost.


class Failure(NamedTuple):
    message: str


def number_of(job_id: str) -> str:
    return job_id.partition("_")[0].partition("+")[0]
