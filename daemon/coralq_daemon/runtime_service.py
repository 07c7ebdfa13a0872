"""The RuntimeService of `coralq.v1`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import grpc

from coralq_daemon.site import Site
from coralq_daemon.wire import InvalidField, estimate_message, read_event, read_job
from coralq_predictor import Dcoral
from coralq_predictor.calibration import DEFAULT_QUANTILE
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceServicer
from coralq_workloads.errors import CoralQError

MAX_REPLAYS = 8  # Each holds a worker thread, and the site's calls must always find one.


class RuntimeService(RuntimeServiceServicer):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._version, self._since = version("coralq"), time.monotonic()
        self._replays, self._replays_lock = 0, threading.Lock()

    def Estimate(self, request: pb.EstimateRequest, context: grpc.ServicerContext) -> pb.EstimateResponse:
        with _refusing_bad_fields(context):
            return pb.EstimateResponse(estimate=self._site.estimate(read_job(request.job)))

    def EstimateBatch(
        self, request: pb.EstimateBatchRequest, context: grpc.ServicerContext
    ) -> pb.EstimateBatchResponse:
        with _refusing_bad_fields(context):
            jobs = [read_job(job) for job in request.jobs]
        return pb.EstimateBatchResponse(estimates=map(self._site.estimate, jobs))

    def Report(self, request: pb.ReportRequest, context: grpc.ServicerContext) -> pb.ReportResponse:
        with _refusing_bad_fields(context):
            self._site.report(request.events)
        return pb.ReportResponse()

    def Replay(
        self, request_iterator: Iterator[pb.ReplayRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.ReplayResponse]:
        estimator = None
        with self._replay_slot(context), _refusing_bad_fields(context):
            for request in request_iterator:
                if estimator is None:
                    quantile = request.quantile if request.HasField("quantile") else DEFAULT_QUANTILE
                    estimator = Dcoral(self._site.model, quantile=quantile)
                estimates = estimator.process([read_event(event) for event in request.events])
                estimates += [estimator.estimate(read_job(job)) for job in request.questions]
                yield pb.ReplayResponse(
                    estimates=[estimate_message(each, quantile, estimator.model.id) for each in estimates]
                )

    def Status(self, request: pb.StatusRequest, context: grpc.ServicerContext) -> pb.StatusResponse:
        status = self._site.status()
        status.version, status.open_replays = self._version, self._replays
        status.uptime_s = time.monotonic() - self._since
        return status

    @contextmanager
    def _replay_slot(self, context: grpc.ServicerContext) -> Iterator[None]:
        with self._replays_lock:
            if self._replays == MAX_REPLAYS:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{MAX_REPLAYS} replays are open. Wait.")
            self._replays += 1
        try:
            yield
        finally:
            with self._replays_lock:
                self._replays -= 1


@contextmanager
def _refusing_bad_fields(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except (InvalidField, CoralQError) as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
