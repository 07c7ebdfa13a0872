"""Jobs as kernels take them, with a number in place of each text."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from coralq_predictor.segments import Records
from coralq_predictor.steps import step_of
from coralq_workloads.estimator import Job
from coralq_workloads.timeline import job_ids

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

_FAILED_STATES = ("failed", "cancelled")
_CACHED = 4096

JOB = np.dtype(
    [
        ("id", "i8"),  # A hash, which need only tell one user's active jobs apart.
        ("segment", "i8"),  # The first of its user's.
        ("submit", "f8"),
        ("request", "f8"),
        ("size", "i8"),
        ("runtime", "f8"),  # These two are read only when the job ends.
        ("failed", "i8"),
        ("nodes", "f4"),
        ("memory", "f4"),
        ("gpus", "f4"),
        ("user", "u4"),
        ("array", "u4"),
        ("name", "u4"),
        ("step", "u4"),
        ("family", "u4"),
        ("context", "u4"),  # The account and the queue.
        ("queue", "u4"),
        ("qos", "u4"),
        ("resources", "u4"),  # All that it asks for, but for time.
    ]
)
_RESOURCES = ("account", "queue", "qos", "nodes", "cpus", "memory_mib", "gpus", "gpu_type", "constraints")


def encode_job(job: Job, segment: int, runtime_s: float = 0.0, state: str = "") -> tuple[Any, ...]:
    """The fields of a `JOB`."""
    resources = job.nodes, job.cpus, job.memory_mib, job.gpus, job.gpu_type, job.constraints
    return (
        *(hash(job.job_id), segment, job.submit_s, job.request_s, job.processors),
        *(runtime_s, state in _FAILED_STATES, job.nodes, job.memory_mib, job.gpus),
        *(_code(str(job.user)), _code(job.array_id)),
        *_name_codes(job.name or "", job.comment),
        *_resource_codes(job.account, job.queue, job.qos, *resources),
    )


def encode_log(workload: "Workload", segment_of: Callable[[str], int]) -> Records:
    """A `JOB` for each row of the log."""
    table, jobs = workload.jobs.reset_index(drop=True), np.empty(len(workload), JOB)
    jobs["id"] = np.fromiter(map(hash, job_ids(workload)), np.int64, len(jobs))
    jobs["submit"], jobs["request"] = table["submit_s"], table["request_s"]
    jobs["size"], jobs["runtime"] = table["processors"], workload.clipped_runtime_s
    jobs["failed"] = table["state"].isin(_FAILED_STATES)
    jobs["nodes"], jobs["memory"], jobs["gpus"] = table["nodes"], table["memory_mib"], table["gpus"]
    coders: list[tuple[tuple[str, ...], tuple[str, ...], Callable[..., tuple[int, ...]]]] = [
        (("segment", "user"), ("user",), lambda user: (segment_of(user), _code(user))),
        (("array",), ("array_id",), lambda array: (_code(array),)),
        (("name", "step", "family"), ("name", "comment"), _name_codes),
        (("context", "queue", "qos", "resources"), _RESOURCES, _resource_codes),
    ]
    for fields, columns, codes_of in coders:
        groups = table.groupby(list(columns), sort=False).ngroup().to_numpy()
        first = np.unique(groups, return_index=True)[1]
        distinct = zip(*(table[column].iloc[first].tolist() for column in columns), strict=True)
        codes = np.array([codes_of(*values) for values in distinct], np.int64).reshape(-1, len(fields))
        for field, column in zip(fields, codes.T, strict=True):
            jobs[field] = column[groups]
    return jobs


@lru_cache(_CACHED)
def _name_codes(name: str, comment: str) -> tuple[int, ...]:
    step, family = step_of(name, comment)
    return _code(name), _code(step), _code(family)


@lru_cache(_CACHED)
def _resource_codes(account: str, queue: str, qos: str, *resources: float | str) -> tuple[int, ...]:
    asked = "\0".join(each if isinstance(each, str) else f"{each:.0f}" for each in resources)
    context = f"{account}\0{queue}" if account or queue else ""
    return _code(context), _code(queue), _code(qos), _code(f"{context}\0{qos}\0{asked}")


def _code(text: str) -> int:
    """A number that stands for some text, the same in every process. Zero means unknown."""
    return zlib.crc32(text.encode(errors="replace")) | 1 if text else 0
