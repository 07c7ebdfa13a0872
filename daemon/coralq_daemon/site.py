"""The site's own history and live accuracy, in memory."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from coralq_daemon.wire import estimate_message, read_event
from coralq_predictor import Dcoral, Model
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.estimator import Event, Job

_REMEMBERED_ENDS = 200_000


class Site:
    """Thread-safe."""

    def __init__(self, model: Model, quantile: float) -> None:
        self.model, self._quantile = model, quantile
        self._estimator = Dcoral(model, quantile=quantile)
        self._lock = threading.Lock()
        self._active: dict[str, Job] = {}
        self._starts: dict[str, float] = {}
        self._estimates: dict[str, float] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._finished = self._scored = self._underestimated = 0
        self._error_s = self._request_error_s = 0.0

    def estimate(self, job: Job) -> pb.RuntimeEstimate:
        with self._lock:
            return estimate_message(self._estimator.estimate(job), self._quantile, self.model.id)

    def report(self, messages: Sequence[pb.Event]) -> None:
        with self._lock:
            for event in self._news(messages):
                self._apply(event)

    def status(self) -> pb.StatusResponse:
        with self._lock:
            status = pb.StatusResponse(
                model_id=self.model.id,
                quantile=self._quantile,
                finished_jobs=self._finished,
                active_jobs=len(self._active),
                scored_jobs=self._scored,
            )
            if self._scored:
                status.mae_s = self._error_s / self._scored
                status.request_mae_s = self._request_error_s / self._scored
                status.underestimated_share = self._underestimated / self._scored
        return status

    def _news(self, messages: Sequence[pb.Event]) -> list[Event]:
        """Check every event before any is applied, and leave out the repeats."""
        events: list[Event] = []
        jobs: dict[str, Job] = {}
        starts: dict[str, float] = {}
        ended: set[str] = set()
        for message in messages:
            job_id = message.job.job_id
            if job_id in self._ended or job_id in ended:
                continue
            known = jobs.get(job_id) or self._active.get(job_id)
            event = read_event(message, known, starts.get(job_id, self._starts.get(job_id)))
            if event.kind == "submitted" and known:
                continue
            jobs[job_id] = event.job
            if event.kind == "started":
                starts[job_id] = event.time_s
            elif event.kind == "finished":
                ended.add(job_id)
            events.append(event)
        return events

    def _apply(self, event: Event) -> None:
        job = event.job
        for estimate in self._estimator.process([event]):
            self._estimates[job.job_id] = estimate.estimate_s
        self._active[job.job_id] = job
        if event.kind == "started":
            self._starts[job.job_id] = event.time_s
        elif event.kind == "finished":
            del self._active[job.job_id]
            self._starts.pop(job.job_id, None)
            self._ended[job.job_id] = None
            if len(self._ended) > _REMEMBERED_ENDS:
                self._ended.popitem(last=False)
            self._score(job, min(event.runtime_s, job.request_s), self._estimates.pop(job.job_id, None))

    def _score(self, job: Job, runtime_s: float, estimate_s: float | None) -> None:
        self._finished += runtime_s > 0
        if runtime_s > 0 and estimate_s is not None:
            self._scored += 1
            self._error_s += abs(estimate_s - runtime_s)
            self._request_error_s += job.request_s - runtime_s
            self._underestimated += estimate_s < runtime_s
