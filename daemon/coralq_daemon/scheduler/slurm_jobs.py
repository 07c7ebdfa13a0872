"""Slurm's jobs and configuration in the daemon's terms."""

from collections.abc import Iterator
from itertools import islice

from coralq_daemon.scheduler.modes import Cluster
from coralq_proto.messages import STATES
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_slurm import Job, Partitions, Reservations, RPCError, controller, db
from coralq_slurm.jobs import load_fully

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
    return Cluster(config, partitions, reserved)


def why_no_json() -> str | None:
    """Only squeue's JSON shows whether a job has a `time_min` of its own."""
    try:
        load_fully("--user=root")
    except RPCError as error:
        return f"Soft limits need `squeue --json`, so install Slurm's JSON plugins. {error}"
    return None


def describe(job: Job | db.Job, limit_min: int, job_id: str = "") -> pb.Job:
    asked = job.requested_cpus if isinstance(job, db.Job) else None
    return pb.Job(
        job_id=job_id,
        user=job.user_name or str(job.user_id),
        request_s=min(limit_min, 3650 * 1440) * 60,
        processors=asked or job.cpus or 1,
        submit_s=job.submit_time,
        name=(job.name or "")[:_LONGEST_TEXT],
        account=job.account or "",
        queue=(job.partition or "")[:_LONGEST_TEXT],
    )


def ids_of(job: Job) -> Iterator[str]:
    """The ids of the jobs in one of the controller's records, which holds all of an array's waiting tasks."""
    if job.array_tasks_waiting:
        tasks = islice(controller.task_numbers(job.array_tasks_waiting), _TRACKED_TASKS)
        yield from (f"{job.array_id}_{task}" for task in tasks)
    else:
        yield controller.full_id(job)


def has_run(job: Job) -> bool:
    return job.state not in WAITING_STATES and bool(job.allocated_nodes or job.run_time)


def submission(job: Job, job_id: str) -> pb.Event:
    described = describe(job, job.time_limit or 0, job_id)
    return pb.Event(kind=pb.Event.SUBMITTED, job=described, time_s=job.submit_time)


def start(job: Job, job_id: str) -> pb.Event:
    described = describe(job, job.time_limit or 0, job_id)
    return pb.Event(kind=pb.Event.STARTED, job=described, time_s=job.start_time)


def end(job: Job | db.Job, limit_min: int) -> pb.Event:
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
