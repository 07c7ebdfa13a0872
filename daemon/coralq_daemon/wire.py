"""Checking what callers send, and writing what they get back."""

import time
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from coralq_daemon.store import BASICS, NO_DETAILS, Selection
from coralq_proto.messages import KINDS, LONGEST_DETAIL, STATES, details_of
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Estimate, Event, Job
from coralq_workloads.limits import MAX_DURATION_S, MAX_PROCESSORS, MAX_TIME_S

MAX_TEXT = 4096
_KIND_NAMES = {code: name for name, code in KINDS.items()}
_STATE_NAMES = {code: name for name, code in STATES.items()}
_after_submit = attrgetter(*Job._fields[3:BASICS])
_LARGEST = {int: MAX_PROCESSORS, float: 2.0**53}


class InvalidField(Exception):
    """Becomes INVALID_ARGUMENT."""


class OverLimit(Exception):
    """Becomes RESOURCE_EXHAUSTED."""


def check_job(job: Job) -> Job:
    request_s, processors, submit_s = job.request_s, job.processors, job.submit_s
    if not 0 < request_s <= MAX_DURATION_S:
        raise InvalidField(f"request_s must be above 0 and at most {MAX_DURATION_S}, not {request_s}.")
    if not 1 <= processors <= MAX_PROCESSORS:
        raise InvalidField(f"processors must lie between 1 and {MAX_PROCESSORS}, not {processors}.")
    if not 0 <= submit_s <= MAX_TIME_S:
        raise InvalidField(f"submit_s must be Unix time in seconds, not {submit_s}.")
    if max(len(job.job_id), len(job.user), len(job.name), len(job.account), len(job.queue)) > MAX_TEXT:
        raise InvalidField(f"job_id, user, name, account and queue may each hold {MAX_TEXT} characters.")
    return job


def usable_details(values: Iterable[Any]) -> tuple[Any, ...]:
    """Take a value for each of `DETAILS`. Cut long text, and make a number that cannot be true unknown."""
    usable: list[Any] = []
    for value, unknown in zip(values, NO_DETAILS, strict=True):
        if not value:
            usable.append(unknown)
        elif isinstance(value, str):
            usable.append(value[:LONGEST_DETAIL])
        else:
            usable.append(type(unknown)(value) if 0 < value <= _LARGEST[type(unknown)] else unknown)
    return tuple(usable)


def with_details(job: Job, earlier: Job) -> Job:
    """Fill in the details that only an earlier event gave. sacct, for one, often has no comment."""
    if earlier[BASICS:] in (NO_DETAILS, job[BASICS:]):
        return job
    return Job._make([*job[:BASICS], *(a or b for a, b in zip(job[BASICS:], earlier[BASICS:], strict=True))])


def read_job(message: pb.Job, default_submit_s: float | None = None) -> Job:
    submit_s = message.submit_s
    if not submit_s and not message.HasField("submit_s"):  # HasField is slow, and only a zero needs it.
        submit_s = time.time() if default_submit_s is None else default_submit_s
    details = details_of(message)
    details = NO_DETAILS if details == NO_DETAILS else usable_details(details)
    fields = (message.job_id, message.user, submit_s, *_after_submit(message), *details)
    return check_job(tuple.__new__(Job, fields))  # Quicker than the named tuple's own constructor.


def read_head(message: pb.Event) -> tuple[str, float, pb.Job, float]:
    """Check all that can be checked without knowing the job. Return the kind, time, job and runtime."""
    kind, time_s, told = _KIND_NAMES.get(message.kind), message.time_s, message.job
    if kind is None:
        raise InvalidField("kind must be SUBMITTED, STARTED or FINISHED.")
    if not told.job_id:
        raise InvalidField("An event needs job.job_id.")
    if not 0 <= time_s <= MAX_TIME_S:
        raise InvalidField(f"time_s must be Unix time in seconds, not {time_s}.")
    if not 0 <= (runtime_s := message.runtime_s) <= MAX_DURATION_S:
        raise InvalidField(f"runtime_s must lie between 0 and {MAX_DURATION_S}, not {runtime_s}.")
    return kind, time_s if time_s or message.HasField("time_s") else time.time(), told, runtime_s


def read_event(message: pb.Event, known: Job | None = None, start_s: float | None = None) -> Event:
    """`known` and `start_s` are what earlier events said of this job. They fill in what this one omits."""
    kind, time_s, told, runtime_s = read_head(message)
    if kind == "submitted" or told.request_s:
        job = read_job(told, known.submit_s if known else time_s)
        job = with_details(job, known) if known else job
    elif known:
        job = known
    else:
        raise InvalidField("This job was not reported before, so the event needs its request_s and size.")
    if kind == "submitted":
        return Event("submitted", job.submit_s, job)
    if kind == "started":
        return Event("started", time_s, job)
    if not runtime_s and not message.HasField("runtime_s"):
        if known is None:
            raise InvalidField("This job was not reported before, so its end needs runtime_s.")
        runtime_s = 0.0 if start_s is None else min(max(time_s - start_s, 0.0), MAX_DURATION_S)
    return Event("finished", time_s, job, runtime_s, _STATE_NAMES.get(message.state, ""))


def read_selection(request: pb.RemoveJobsRequest) -> Selection:
    given = {field.name: value for field, value in request.ListFields() if field.name in Selection._fields}
    chosen = Selection(**given)
    if chosen == Selection():
        raise InvalidField("Say which jobs to remove: give user, since_s or before_s.")
    if not chosen.since_s < chosen.before_s:
        raise InvalidField(
            f"since_s must lie before before_s, not at {chosen.since_s} and {chosen.before_s}."
        )
    return chosen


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
