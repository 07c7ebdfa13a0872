"""The StartService of `coralq.v1`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from coralq_daemon.callers import Identify
from coralq_daemon.core import Core
from coralq_daemon.forecast.forecasts import NoForecast
from coralq_daemon.forecast.messages import number_of
from coralq_daemon.refusals import answering, refuse
from coralq_daemon.wire import InvalidField, read_job
from coralq_proto.v1 import runtime_pb2
from coralq_proto.v1 import starts_pb2 as pb
from coralq_proto.v1.starts_pb2_grpc import StartServiceServicer
from coralq_workloads.estimator import Job

_MOST_TRIED = 8


class StartService(StartServiceServicer):
    def __init__(self, core: Core, identify: Identify) -> None:
        self._core, self._identify = core, identify

    def ListStarts(
        self, request: pb.ListStartsRequest, context: grpc.ServicerContext
    ) -> pb.ListStartsResponse:
        caller = self._identify(context)
        user, number = caller.asks_about(request.user), number_of(request.job_id)
        with _answering(context):
            latest = self._core.forecasts.latest()
        if number and (owner := latest.owners.get(number)) and caller.may_see(owner):
            user = owner
        jobs = list(pb.ListStartsResponse.FromString(latest.by_user.get(user, b"")).jobs)
        age_s = max(time.time() - latest.made_s, 0)
        if request.job_id:
            jobs = [job for job in jobs if number_of(job.job_id) == number]
            jobs = [job for job in jobs if job.job_id == request.job_id] or jobs
            if not jobs:
                message = (
                    f"Job {request.job_id[:40]} was not among your waiting jobs {age_s:.0f} s ago. It may "
                    "have started; if it is newer than that, ask again in a moment."
                )
                refuse(context, grpc.StatusCode.NOT_FOUND, message)
        return pb.ListStartsResponse(jobs=jobs, made_s=latest.made_s, age_s=age_s)

    def TryJobs(self, request: pb.TryJobsRequest, context: grpc.ServicerContext) -> pb.TryJobsResponse:
        caller = self._identify(context)
        with _answering(context):
            if not 1 <= len(request.jobs) <= _MOST_TRIED:
                raise InvalidField(f"Give between 1 and {_MOST_TRIED} jobs, not {len(request.jobs):,}.")
            for job in request.jobs:
                job.user = caller.asks_about(job.user)
            self._core.forecasts.latest()
            jobs = [self._with_defaults(job) for job in request.jobs]
            response = self._core.forecasts.trial(jobs, alternatives=request.alternatives)
        response.age_s = max(time.time() - response.made_s, 0)
        return response

    def _with_defaults(self, job: runtime_pb2.Job) -> Job:
        partitions = self._core.control.policy.cluster.partitions
        job.queue = job.queue or next((name for name, each in partitions.items() if each.is_default), "")
        names = job.queue.split(",")
        if unknown := [name for name in names if name not in partitions]:
            cause = (
                f"Slurm has no partition {unknown[0][:80]!r}"
                if job.queue
                else "Slurm has no default partition"
            )
            raise InvalidField(f"{cause}. `sinfo` lists them.")
        if not job.request_s:
            limits = (partitions[names[0]].default_time, partitions[names[0]].max_time)
            if not (minutes := next((each for each in limits if each), None)):
                raise InvalidField(f"Partition {names[0]} sets no time limit, so the job needs its own.")
            job.request_s = 60 * minutes
        return read_job(job)


@contextmanager
def _answering(context: grpc.ServicerContext) -> Iterator[None]:
    with answering(context):
        try:
            yield
        except NoForecast as error:
            refuse(context, grpc.StatusCode.FAILED_PRECONDITION, str(error))
