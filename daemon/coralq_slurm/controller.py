"""What CoralQ's daemon needs from Slurm beyond pyslurm's surface."""

import re
from functools import lru_cache

from coralq_slurm import values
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


def load_site_factors() -> dict[int, int]:
    """Return site factors by job id. Only sprio shows them, and not for held or dependent jobs."""
    rows = re.findall(r"^(\d+) (-?\d+)$", run("sprio", "--noheader", "--format=%i %S"), re.MULTILINE)
    return {int(job_id): int(factor) for job_id, factor in rows}


@lru_cache(maxsize=256)
def host_names(nodes: str) -> frozenset[str]:
    """Expand a list such as `n[1-3],gpu7`."""
    return frozenset(run("scontrol", "show", "hostnames", nodes).split())


def modify_alone(job: Job, changes: JobSubmitDescription) -> None:
    """Change this record only. `Job.modify` on the id of an array's parent changes every task."""
    if job.array_task_id is not None:
        target = f"{job.array_id}_{job.array_task_id}"
    elif job.array_tasks_waiting:
        target = f"{job.array_id}_[{_without_steps(job.array_tasks_waiting)}]"
    elif job.heterogeneous_id:
        target = f"{job.heterogeneous_id}+{job.heterogeneous_offset}"
    else:
        target = str(job.id)
    run("scontrol", "update", f"JobId={target}", *changes._update_arguments())


def _without_steps(tasks: str) -> str:
    """Spell `1-7:3` as `1,4,7`: squeue prints steps that scontrol does not read."""

    def expand(match: re.Match[str]) -> str:
        first, last, step = map(int, match.groups())
        return ",".join(map(str, range(first, last + 1, step)))

    return re.sub(r"(\d+)-(\d+):(\d+)", expand, tasks)
