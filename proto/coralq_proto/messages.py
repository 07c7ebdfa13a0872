"""The client's plain Python values, and their wire form.

The client takes anything shaped like a job or an event, so those of `coralq_workloads` pass as they are.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

from coralq_proto.channel import DaemonError
from coralq_proto.v1 import runtime_pb2 as pb

JobLike: TypeAlias = Any  # Has the attributes of `Job`, at least up to `queue`.
EventLike: TypeAlias = tuple[str, float | None, JobLike, float | None, str]  # kind, time, job, runtime, state

KINDS = {"submitted": pb.Event.SUBMITTED, "started": pb.Event.STARTED, "finished": pb.Event.FINISHED}
STATES = {
    "": pb.Event.STATE_UNSPECIFIED,
    "completed": pb.Event.COMPLETED,
    "failed": pb.Event.FAILED,
    "cancelled": pb.Event.CANCELLED,
    "timeout": pb.Event.TIMEOUT,
}


@dataclass(frozen=True, kw_only=True)
class Job:
    """An estimate needs the request and the size. An event needs the id."""

    job_id: str = ""
    user: str = ""
    request_s: float = 0.0
    processors: int = 0
    submit_s: float | None = None  # None means now.
    name: str = ""
    account: str = ""
    queue: str = ""
    nodes: int = 0
    cpus: int = 0
    memory_mib: float = 0.0
    gpus: int = 0
    gpu_type: str = ""
    constraints: str = ""
    qos: str = ""
    reservation: str = ""
    comment: str = ""
    array_id: str = ""
    priority: float = 0.0


_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Job)}
# The fields that describe a job further. An odd value in one of them never makes a call fail.
DETAILS = tuple(_TYPES)[tuple(_TYPES).index("queue") + 1 :]
LONGEST_DETAIL = 1024
details_of = attrgetter(*DETAILS)


class Answer(NamedTuple):
    """The daemon's estimate for one job. `runtime.proto` explains each field."""

    estimate_s: float
    upper_s: float
    rank_s: float
    class_probabilities: tuple[float, ...]
    similar_jobs: int
    similar_runtimes_s: tuple[float, ...]
    quantile: float
    model_id: str


def job_message(job: JobLike) -> pb.Job:
    message = pb.Job()
    _write_job(message, job)
    return message


def add_events(messages: "RepeatedCompositeFieldContainer[pb.Event]", events: Iterable[EventLike]) -> None:
    """Write events into a request in place. protobuf's constructors would copy each job twice."""
    for kind, time_s, job, runtime_s, state in events:
        message = messages.add()
        message.kind = KINDS.get(kind, pb.Event.KIND_UNSPECIFIED)  # The daemon refuses that by name.
        _write_job(message.job, job)
        if time_s is not None:
            message.time_s = time_s
        if kind == "finished":
            message.state = STATES.get(state, pb.Event.STATE_UNSPECIFIED)
            if runtime_s is not None:
                message.runtime_s = runtime_s


def _write_job(message: pb.Job, job: JobLike) -> None:
    try:
        message.job_id, message.user = job.job_id or "", job.user or ""
        message.request_s, message.processors = job.request_s or 0, job.processors or 0
        message.name, message.account, message.queue = job.name or "", job.account or "", job.queue or ""
        if job.submit_s is not None:
            message.submit_s = job.submit_s
    except (TypeError, ValueError) as error:
        raise DaemonError(f"The job cannot be sent: {error}.", grpc.StatusCode.INVALID_ARGUMENT) from error
    try:
        if not any(details_of(job)):
            return
    except (AttributeError, TypeError, ValueError):  # It lacks some, or one is neither true nor false.
        pass
    _write_details(message, job)


def _write_details(message: pb.Job, job: JobLike) -> None:
    for name in DETAILS:
        value: Any = getattr(job, name, None)
        try:
            if value:
                setattr(message, name, value[:LONGEST_DETAIL] if isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            with suppress(TypeError, ValueError, OverflowError):  # Then it stays unknown.
                if _TYPES[name] is not str:
                    setattr(message, name, _TYPES[name](value))
                elif isinstance(value, str | int):
                    setattr(message, name, str(value)[:LONGEST_DETAIL].encode(errors="replace").decode())


def answer_from(message: pb.RuntimeEstimate) -> Answer:
    return Answer(
        message.estimate_s,
        message.upper_s,
        message.rank_s,
        tuple(message.class_probabilities[:]),  # A slice is quicker than iterating.
        message.similar_jobs,
        tuple(message.similar_runtimes_s[:]),
        message.quantile,
        message.model_id,
    )
