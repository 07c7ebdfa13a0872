"""The RuntimeService of `coralq.v1`."""

import logging
from collections.abc import Callable, Iterator, Sized

import grpc

from coralq_common.errors import CoralQError
from coralq_daemon.core import Core
from coralq_daemon.logs import log
from coralq_daemon.refusals import answering, refuse
from coralq_daemon.revisions import read_revision
from coralq_daemon.wire import OverLimit, estimate_message, read_event, read_job, read_selection
from coralq_predictor import Dcoral
from coralq_predictor.calibration import DEFAULT_QUANTILE
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceServicer

Context = grpc.ServicerContext


class RuntimeService(RuntimeServiceServicer):
    def __init__(self, core: Core, is_trusted: Callable[[Context], bool]) -> None:
        self._core, self._site, self._is_trusted = core, core.site, is_trusted
        self._limits = core.settings.limits

    def Estimate(self, request: pb.EstimateRequest, context: Context) -> pb.EstimateResponse:
        with answering(context, "Estimate"):
            return pb.EstimateResponse(estimate=self._site.answer(read_job(request.job)))

    def EstimateBatch(self, request: pb.EstimateBatchRequest, context: Context) -> pb.EstimateBatchResponse:
        with answering(context, "EstimateBatch"):
            self._check_size(request.jobs)
            jobs = [read_job(job) for job in request.jobs]
            return pb.EstimateBatchResponse(estimates=[self._site.answer(job) for job in jobs])

    def Revise(self, request: pb.ReviseRequest, context: Context) -> pb.ReviseResponse:
        with answering(context, "Revise"):
            self._check_size(request.revisions)
            revisions = [read_revision(each) for each in request.revisions]
            return pb.ReviseResponse(estimates=[self._site.revise(*each) for each in revisions])

    def Report(self, request: pb.ReportRequest, context: Context) -> pb.ReportResponse:
        self._require_trust(context)
        with answering(context, "Report"):
            self._check_size(request.events)
            return self._site.acknowledge(request.events)

    def Replay(
        self, request_iterator: Iterator[pb.ReplayRequest], context: Context
    ) -> Iterator[pb.ReplayResponse]:
        self._require_trust(context)
        estimator, events = None, 0
        with answering(context), self._core.replays.slot(context.cancel) as still_busy:
            for request in request_iterator:
                still_busy()
                self._check_size(request.events)
                self._check_size(request.questions)
                self._check_size(request.revisions)
                if (events := events + len(request.events)) > self._limits.replay_events:
                    raise OverLimit(f"A replay may have {self._limits.replay_events:,} events.")
                if estimator is None:
                    quantile = request.quantile if request.HasField("quantile") else DEFAULT_QUANTILE
                    estimator = Dcoral(self._site.model, quantile=quantile)
                estimates = estimator.process([read_event(event) for event in request.events])
                estimates += [estimator.estimate(read_job(job)) for job in request.questions]
                estimates += [estimator.revise(*read_revision(each)) for each in request.revisions]
                yield pb.ReplayResponse(
                    estimates=[estimate_message(each, quantile, estimator.model.id) for each in estimates]
                )

    def Status(self, request: pb.StatusRequest, context: Context) -> pb.StatusResponse:
        return self._core.status()

    def LoadModel(self, request: pb.LoadModelRequest, context: Context) -> pb.LoadModelResponse:
        self._require_trust(context)
        with answering(context, "LoadModel"):
            return pb.LoadModelResponse(model_id=self._core.load_model(request.folder))

    def Refit(self, request: pb.RefitRequest, context: Context) -> pb.RefitResponse:
        self._require_trust(context)
        try:
            self._core.learner.refit_now()
        except CoralQError as error:
            refuse(context, grpc.StatusCode.FAILED_PRECONDITION, str(error))
        return pb.RefitResponse()

    def Pause(self, request: pb.PauseRequest, context: Context) -> pb.PauseResponse:
        self._require_trust(context)
        self._core.control.pause()
        log("paused", "No job will be changed until the daemon restarts.", logging.WARNING)
        return pb.PauseResponse()

    def RemoveJobs(self, request: pb.RemoveJobsRequest, context: Context) -> pb.RemoveJobsResponse:
        self._require_trust(context)
        with answering(context):
            chosen = read_selection(request)
            removed = self._site.remove(chosen, dry_run=request.dry_run)
        if not request.dry_run:
            message = f"Deleted {removed.ended_jobs:,} ended and {removed.active_jobs:,} active jobs."
            conditions = {field.name: value for field, value in request.ListFields()}
            log("jobs_removed", message, logging.WARNING, **conditions)
        return removed

    def _require_trust(self, context: Context) -> None:
        if not self._is_trusted(context):
            refuse(
                context,
                grpc.StatusCode.PERMISSION_DENIED,
                "Only trusted callers may do this. Use the daemon's own Unix socket, "
                "or have its administrator add you to trusted_users or tls.trusted_names.",
            )

    def _check_size(self, batch: Sized) -> None:
        if len(batch) > self._limits.batch:
            raise OverLimit(f"A batch may hold {self._limits.batch:,} items, not {len(batch):,}. Split it.")
