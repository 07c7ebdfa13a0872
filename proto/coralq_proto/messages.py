"""The client's plain Python values, and their wire form.

The client takes anything shaped like a job or an event, so those of `coralq_workloads` pass as they are.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import grpc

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
    try:
        return pb.Job(
            job_id=job.job_id,
            user=job.user,
            request_s=job.request_s,
            processors=job.processors,
            submit_s=job.submit_s,
            name=job.name,
            account=job.account,
            queue=job.queue,
        )
    except ValueError as error:
        raise DaemonError(f"The job cannot be sent: {error}.", grpc.StatusCode.INVALID_ARGUMENT) from error


def event_message(event: EventLike) -> pb.Event:
    kind, time_s, job, runtime_s, state = event
    return pb.Event(
        kind=KINDS[kind],
        time_s=time_s,
        job=job_message(job),
        runtime_s=runtime_s if kind == "finished" else None,
        state=STATES.get(state, pb.Event.STATE_UNSPECIFIED),
    )


def answer_from(message: pb.RuntimeEstimate) -> Answer:
    return Answer(
        message.estimate_s,
        message.upper_s,
        message.rank_s,
        tuple(message.class_probabilities),
        message.similar_jobs,
        tuple(message.similar_runtimes_s),
        message.quantile,
        message.model_id,
    )
