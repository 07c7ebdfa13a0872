"""Slurm's jobs and configuration in the daemon's terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from coralq_daemon.scheduler.modes import Cluster
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_proto.messages import STATES
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_slurm import Job, Partition, Partitions, Reservations, controller, db, values

FINAL_STATES = {
    "COMPLETED": "completed",
    "CANCELLED": "cancelled",
    "DEADLINE": "cancelled",
    "PREEMPTED": "cancelled",
    "TIMEOUT": "timeout",
    "FAILED": "failed",
    "BOOT_FAIL": "failed",
    "NODE_FAIL": "failed",
    "OUT_OF_MEMORY": "failed",
}
WAITING_STATES = frozenset({"PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"})
_TRACKED_TASKS = 256  # Of an array's waiting tasks. The others are learned as they move up.
_LONGEST_TEXT = 1024
_LARGEST_COUNT = 2**31 - 1
_NAMED_JOBS = 5
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::([^:=]+))??(?:[:=](\d{1,18}))?", re.ASCII)


def load_cluster(with_reservations: bool = True) -> Cluster:
    config, partitions = controller.load_config(), Partitions.load()
    reserved: dict[str, list[tuple[float, float]]] = {name: [] for name in partitions}
    for reservation in Reservations.load().values() if with_reservations else ():
        span = (reservation.start_time or 0, reservation.end_time or float("inf"))
        for name, partition in partitions.items():
            # A reservation without nodes holds licences, which a job in any partition may need.
            nodes, own = reservation.nodes, partition.nodes
            if not nodes or (own and controller.host_names(nodes) & controller.host_names(own)):
                reserved[name].append(span)
    return Cluster(config, partitions, reserved, _total_cpus(partitions.values()))


def _total_cpus(partitions: Iterable[Partition]) -> int:
    """Count each node once, without reading every node. It is exact where partitions nest or lie apart."""
    cpus: dict[str, float] = {}
    for partition in sorted(partitions, key=lambda partition: partition.total_nodes):
        nodes = controller.host_names(partition.nodes) if partition.nodes else frozenset()
        if new := nodes - cpus.keys():
            rest = partition.total_cpus - sum(cpus[node] for node in nodes - new)
            cpus |= dict.fromkeys(new, max(rest / len(new), 1))
    return round(sum(cpus.values()))


def some_of(job_ids: Sequence[str]) -> str:
    """Name a few jobs in a message."""
    named = ", ".join(job_id[:40] for job_id in job_ids[:_NAMED_JOBS])
    more = f" and {len(job_ids) - _NAMED_JOBS:,} more" * (len(job_ids) > _NAMED_JOBS)
    return f"job{'s' * (len(job_ids) > 1)} {named}{more}"


def user_of(job: QueuedJob | db.Job) -> str:
    return job.user_name or str(job.user_id)


def describe(job: QueuedJob | db.Job, limit_min: int, job_id: str = "") -> pb.Job:
    if isinstance(job, db.Job):
        cpus, constraints = job.requested_cpus or job.cpus, job.constraints or ""
        gpus, gpu_type = _gpus_in(job.requested_tres)
    else:
        cpus, constraints = job.cpus, ",".join(job.constraints)
        gpus, gpu_type = _gpus_of(job)
    return pb.Job(
        job_id=job_id,
        user=user_of(job),
        request_s=min(limit_min, 3650 * 1440) * 60,
        processors=min(cpus or 1, _LARGEST_COUNT),
        submit_s=job.submit_time,
        name=(job.name or "")[:_LONGEST_TEXT],
        account=job.account or "",
        queue=(job.partition or "")[:_LONGEST_TEXT],
        nodes=min(job.num_nodes or 0, _LARGEST_COUNT),
        cpus=min(cpus or 0, _LARGEST_COUNT),
        memory_mib=job.memory or 0,
        gpus=min(gpus, _LARGEST_COUNT),
        gpu_type=gpu_type[:_LONGEST_TEXT],
        constraints=constraints[:_LONGEST_TEXT],
        qos=job.qos or "",
        reservation=(job.reservation or "")[:_LONGEST_TEXT],
        comment=(job.comment or "")[:_LONGEST_TEXT],
        array_id=str(job.array_id or ""),
        priority=job.priority or 0,
    )


def _gpus_of(job: QueuedJob) -> tuple[int, str]:
    """A job's TRES hold GPUs, and their types, only where AccountingStorageTRES names them."""
    (tracked, kind), (in_job, job_kind) = _gpus_in(job.tres), _gpus_in(job.tres_per_job)
    in_node, node_kind = _gpus_in(job.tres_per_node)
    return tracked or in_job or in_node * (job.num_nodes or 1), job_kind or node_kind or kind


@lru_cache(maxsize=4096)
def _gpus_in(tres: str | None) -> tuple[int, str]:
    """The count and the type in `gres/gpu=2,gres/gpu:a100=2`, `gres:gpu:a100:2` or `gres/gpu`."""
    found = [(int(m[2] or 1), m[1] or "") for item in values.words(tres) if (m := _GPUS.fullmatch(item))]
    total = sum(count for count, kind in found if not kind) or sum(count for count, _ in found)
    return total, next((kind for _, kind in found if kind), "")


def ids_of(job: Job) -> Iterator[str]:
    """The ids of the jobs in one of the controller's records, which holds all of an array's waiting tasks."""
    if job.array_tasks_waiting:
        tasks = islice(controller.task_numbers(job.array_tasks_waiting), _TRACKED_TASKS)
        yield from (f"{job.array_id}_{task}" for task in tasks)
    else:
        yield controller.full_id(job)


def has_run(job: Job) -> bool:
    return job.state not in WAITING_STATES and bool(job.allocated_nodes or job.run_time)


def submission(job: QueuedJob, job_id: str) -> pb.Event:
    described = describe(job, job.time_limit or 0, job_id)
    return pb.Event(kind=pb.Event.SUBMITTED, job=described, time_s=job.submit_time)


def start(job: QueuedJob, job_id: str) -> pb.Event:
    described = describe(job, job.time_limit or 0, job_id)
    return pb.Event(kind=pb.Event.STARTED, job=described, time_s=job.start_time)


def end(job: QueuedJob | db.Job, limit_min: int) -> pb.Event:
    if isinstance(job, db.Job):
        ran, runtime_s = job.start_time is not None, job.elapsed_time
    else:
        ran, runtime_s = has_run(job), job.run_time
    return pb.Event(
        kind=pb.Event.FINISHED,
        job=describe(job, limit_min, controller.full_id(job)),
        time_s=job.end_time,
        # Slurm counts whole seconds, and a job that fails at once is worth knowing about.
        runtime_s=max(runtime_s, 1) if ran else 0,
        state=STATES[FINAL_STATES[job.state]],
    )
