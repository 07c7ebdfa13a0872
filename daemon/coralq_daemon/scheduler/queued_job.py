"""A job as the follower reads it from squeue."""

from dataclasses import dataclass

from coralq_slurm import Job, job_formats, values
from coralq_slurm.commands import column_batches, new_delimiter, run

_OWN_COLUMNS = ("Feature", "Prefer", "tres-per-job", "tres-per-node", "AccrueTime", "Dependency")
_COLUMNS = [*dict.fromkeys([*job_formats.COLUMNS, *_OWN_COLUMNS])]
_BATCH_CHARACTERS = 500_000  # Splitting it all at once would hold Python's lock longer than a hook waits.


@dataclass(repr=False)
class QueuedJob(Job):
    """`time_limit_min` is known only once `SlurmQueue.in_detail` has read the job."""

    prefer: str | None = None
    tres: str | None = None  # Requested while it waits, and then allocated.
    tres_per_job: str | None = None
    tres_per_node: str | None = None
    dependency: str | None = None  # As squeue prints it: `afterok:7(unfulfilled)`.


def load_jobs(*filters: str) -> list[QueuedJob]:
    """Read squeue's columns, which are a twentieth of the size of its JSON."""
    delimiter = new_delimiter()
    layout = ",".join(f"{column}:{delimiter}" for column in _COLUMNS)
    output = run("squeue", "--all", "--states=all", "--noheader", f"--Format={layout}", *filters)
    tables = column_batches(output, delimiter, _COLUMNS, _BATCH_CHARACTERS)
    return [job for table in tables for job in _jobs_of(table)]


def _jobs_of(table: dict[str, list[str]]) -> list[QueuedJob]:
    jobs = [QueuedJob(**fields) for fields in job_formats.from_columns(table)]
    for row, job in enumerate(jobs):
        job.constraints = values.words(table["Feature"][row])
        job.prefer, job.tres = values.text(table["Prefer"][row]), values.text(table["tres-alloc"][row])
        job.accrue_time = values.integer(table["AccrueTime"][row]) or None
        job.tres_per_job = values.text(table["tres-per-job"][row])
        job.tres_per_node = values.text(table["tres-per-node"][row])
        job.dependency = values.text(table["Dependency"][row])
        if job.array_tasks_waiting:
            job.array_tasks_parallel = values.integer(table["ArrayTaskID"][row].partition("%")[2])
    return jobs
