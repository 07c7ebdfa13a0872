"""Checking a caller's question about a job that waits or runs."""

import time

from coralq_daemon.wire import InvalidField, read_job
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Job
from coralq_workloads.limits import MAX_TIME_S


def read_revision(message: pb.Revision) -> tuple[Job, float, float | None]:
    """The arguments of `Estimator.revise`."""
    time_s = message.time_s if message.HasField("time_s") else time.time()
    for field, value in (("time_s", time_s), ("start_s", message.start_s)):
        if not 0 <= value <= MAX_TIME_S:
            raise InvalidField(f"{field} must be Unix time in seconds, not {value}.")
    return read_job(message.job, time_s), time_s, message.start_s if message.HasField("start_s") else None
