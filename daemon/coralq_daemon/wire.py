"""Checking what callers send, and writing what they get back."""

import time

from coralq_proto.messages import KINDS, STATES
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Estimate, Event, Job
from coralq_workloads.limits import MAX_DURATION_S, MAX_TIME_S

MAX_TEXT = 4096
_KIND_NAMES = {code: name for name, code in KINDS.items()}
_STATE_NAMES = {code: name for name, code in STATES.items()}


class InvalidField(Exception):
    """Becomes INVALID_ARGUMENT."""


class OverLimit(Exception):
    """Becomes RESOURCE_EXHAUSTED."""


def read_job(message: pb.Job, default_submit_s: float | None = None) -> Job:
    if not 0 < message.request_s <= MAX_DURATION_S:
        raise InvalidField(
            f"request_s must be above 0 and at most {MAX_DURATION_S}, not {message.request_s}."
        )
    if message.processors < 1:
        raise InvalidField(f"processors must be at least 1, not {message.processors}.")
    if message.HasField("submit_s"):
        submit_s = _instant("submit_s", message.submit_s)
    else:
        submit_s = time.time() if default_submit_s is None else default_submit_s
    job = Job(
        message.job_id,
        message.user,
        submit_s,
        message.request_s,
        message.processors,
        message.name,
        message.account,
        message.queue,
    )
    if max(map(len, (job.job_id, job.user, job.name, job.account, job.queue))) > MAX_TEXT:
        raise InvalidField(f"job_id, user, name, account and queue may each hold {MAX_TEXT} characters.")
    return job


def read_kind(message: pb.Event) -> str:
    """Check all that can be checked without knowing the job, so that even a repeat must be well formed."""
    if message.kind not in _KIND_NAMES:
        raise InvalidField("kind must be SUBMITTED, STARTED or FINISHED.")
    if not message.job.job_id:
        raise InvalidField("An event needs job.job_id.")
    _instant("time_s", message.time_s)
    if not 0 <= message.runtime_s <= MAX_DURATION_S:
        raise InvalidField(f"runtime_s must lie between 0 and {MAX_DURATION_S}, not {message.runtime_s}.")
    return _KIND_NAMES[message.kind]


def read_event(message: pb.Event, known: Job | None = None, start_s: float | None = None) -> Event:
    """`known` and `start_s` are what earlier events said of this job. They fill in what this one omits."""
    kind = read_kind(message)
    time_s = message.time_s if message.HasField("time_s") else time.time()
    if message.job.request_s or kind == "submitted":
        job = read_job(message.job, known.submit_s if known else time_s)
    elif known:
        job = known
    else:
        raise InvalidField("This job was not reported before, so the event needs its request_s and size.")
    if kind == "submitted":
        return Event("submitted", job.submit_s, job)
    if kind == "started":
        return Event("started", time_s, job)
    if message.HasField("runtime_s"):
        runtime_s = message.runtime_s
    elif known is not None:
        runtime_s = 0.0 if start_s is None else min(max(time_s - start_s, 0.0), MAX_DURATION_S)
    else:
        raise InvalidField("This job was not reported before, so its end needs runtime_s.")
    return Event("finished", time_s, job, runtime_s, _STATE_NAMES.get(message.state, ""))


def estimate_message(estimate: Estimate, quantile: float, model_id: str) -> pb.RuntimeEstimate:
    return pb.RuntimeEstimate(
        estimate_s=estimate.estimate_s,
        upper_s=estimate.upper_s,
        quantile=quantile,
        rank_s=estimate.rank_s,
        class_probabilities=estimate.class_probabilities,
        model_id=model_id,
        similar_jobs=estimate.similar_jobs,
        similar_runtimes_s=estimate.similar_runtimes_s,
    )


def _instant(name: str, value: float) -> float:
    if not 0 <= value <= MAX_TIME_S:
        raise InvalidField(f"{name} must be Unix time in seconds, not {value}.")
    return value
