"""What CoralQ's daemon needs from Slurm beyond pyslurm's surface."""

import re
from collections.abc import Iterator
from functools import lru_cache

from coralq_slurm import db, values
from coralq_slurm.commands import run
from coralq_slurm.errors import RPCError
from coralq_slurm.jobs import Job
from coralq_slurm.submission import JobSubmitDescription


def load_config() -> dict[str, str]:
    """Return the running controller's settings from `scontrol show config`, less the unset ones."""
    pairs = re.findall(r"^(\S+) *= (.*)$", run("scontrol", "show", "config"), re.MULTILINE)
    config = {key: value.strip() for key, value in pairs if values.text(value.strip())}
    if "SLURM_VERSION" not in config:
        raise RPCError(msg="`scontrol show config` printed no version.")
    return config


@lru_cache(maxsize=256)
def host_names(nodes: str) -> frozenset[str]:
    """Expand a list such as `n[1-3],gpu7`."""
    return frozenset(run("scontrol", "show", "hostnames", nodes).split())


def accounting_backlog() -> int:
    """Return how many records the controller has yet to hand to slurmdbd."""
    match = re.search(r"^DBD Agent queue size: *(\d+)", run("sdiag"), re.MULTILINE)
    return int(match[1]) if match else 0


def task_numbers(tasks: str) -> Iterator[int]:
    """Expand an array's tasks, such as `1-7:3,9`."""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", tasks):
        yield from range(int(first), int(last or first) + 1, int(step or 1))


def full_id(job: Job | db.Job) -> str:
    """The id that people see, such as `7`, `7_2` or `7+1`. An array's task has it before it has a number."""
    if job.array_task_id is not None:
        return f"{job.array_id}_{job.array_task_id}"
    if tasks := job.array_tasks_waiting:
        # squeue prints steps, which scontrol does not read.
        return f"{job.array_id}_[{','.join(map(str, task_numbers(tasks))) if ':' in tasks else tasks}]"
    return f"{job.heterogeneous_id}+{job.heterogeneous_offset}" if job.heterogeneous_id else str(job.id)


def modify_alone(job: Job, changes: JobSubmitDescription) -> None:
    """Change this record only. `Job.modify` on the id of an array's parent changes every task."""
    run("scontrol", "update", f"JobId={full_id(job)}", *changes._update_arguments())
