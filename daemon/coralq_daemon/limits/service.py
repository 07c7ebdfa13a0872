"""The LimitService of `coralq.v1`."""

import threading
import time
from dataclasses import asdict, replace

import grpc

from coralq_common.errors import CoralQError
from coralq_daemon.callers import Identify
from coralq_daemon.core import Core
from coralq_daemon.limits.stored import advise_on_store, latest_run
from coralq_daemon.refusals import answering, refuse
from coralq_daemon.wire import OverLimit
from coralq_proto.v1 import limits_pb2 as pb
from coralq_proto.v1.limits_pb2_grpc import LimitServiceServicer
from coralq_studies.limits.rule import WINDOW_DAYS, Advice

_AT_ONCE, _TURN_S = 2, 2  # Each holds one of a server's threads, for seconds if a user has many runs.
_MOST_FORECAST = 4  # Each takes two replays of the queue.


class LimitService(LimitServiceServicer):
    def __init__(self, core: Core, identify: Identify) -> None:
        self._core, self._identify = core, identify
        self._turns = threading.Semaphore(_AT_ONCE)

    def AdviseLimits(
        self, request: pb.AdviseLimitsRequest, context: grpc.ServicerContext
    ) -> pb.AdviseLimitsResponse:
        caller = self._identify(context)
        user = caller.asks_about(request.user)
        if request.all_users and not caller.admin:
            refuse(context, grpc.StatusCode.PERMISSION_DENIED, "Only an administrator may see all users.")
        with answering(context):
            if not self._turns.acquire(timeout=_TURN_S):
                raise OverLimit("Other users' limits are being worked out. Ask again in a moment.")
            try:
                whose = None if request.all_users else user
                advice = advise_on_store(self._core.store_path, whose, request.days or WINDOW_DAYS)
                if not request.all_users:
                    self._add_saved_waits(advice)
            finally:
                self._turns.release()
        return pb.AdviseLimitsResponse(**asdict(advice))

    def _add_saved_waits(self, advice: Advice) -> None:
        trials = {
            place: (run._replace(job_id="", array_id="", submit_s=time.time()), job.suggested_s)
            for place, job in enumerate(advice.jobs[:_MOST_FORECAST])
            if job.suggested_s and (run := latest_run(self._core.store_path, job))
        }
        if not trials:
            return
        jobs = [each for run, limit_s in trials.values() for each in (run, run._replace(request_s=limit_s))]
        try:
            starts = self._core.forecasts.try_jobs(jobs)
        except (CoralQError, OverLimit) as error:
            advice.notes.append(f"The wait saved is not known. {error}")
            return
        for place, asked, lower in zip(trials, starts[::2], starts[1::2], strict=True):
            if asked.HasField("forecast_s") and lower.HasField("forecast_s"):
                saved_s = max(asked.forecast_s - lower.forecast_s, 0)
                advice.jobs[place] = replace(advice.jobs[place], saved_wait_s=saved_s)
        advice.notes.append("The wait saved is forecast for a run that is submitted now.")
