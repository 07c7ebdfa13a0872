"""The client's plain Python values, and their wire form.

The client takes anything shaped like a job or an event, so those of `coralq_workloads` pass as they are.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

from coralq_proto.channel import DaemonError
from coralq_proto.v1 import runtime_pb2 as pb

JobLike: TypeAlias = Any  # Has the attributes of `Job`.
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
