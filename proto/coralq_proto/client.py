"""The Python client of a daemon's runtime estimates."""

from collections.abc import Iterable
from typing import Any

from coralq_proto.channel import client_address, explain_failures
from coralq_proto.connection import Connection
from coralq_proto.messages import Answer, EventLike, JobLike, add_events, answer_from, job_message
from coralq_proto.replay_scope import ReplayScope
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceStub


class Client(Connection):
    """Asks about the daemon's site and reports to it. Every call has a deadline, and raises `DaemonError`."""

    def __init__(self, address: str | None = None, *, timeout_s: float = 10.0) -> None:
        super().__init__(client_address(address), timeout_s)
        self._stub = RuntimeServiceStub(self._channel)

    def estimate(self, job: JobLike) -> Answer:
        return answer_from(self._call(self._stub.Estimate, pb.EstimateRequest(job=job_message(job))).estimate)

    def estimate_batch(self, jobs: Iterable[JobLike]) -> list[Answer]:
        request = pb.EstimateBatchRequest(jobs=map(job_message, jobs))
        return [answer_from(message) for message in self._call(self._stub.EstimateBatch, request).estimates]

    def revise(self, job: JobLike, time_s: float | None = None, start_s: float | None = None) -> Answer:
        """Answer again, by default as of now, for a job that waits, or that has run since `start_s`."""
        return self.revise_batch([(job, time_s, start_s)])[0]

    def revise_batch(self, revisions: Iterable[tuple[JobLike, float | None, float | None]]) -> list[Answer]:
        request = pb.ReviseRequest(
            revisions=[
                pb.Revision(job=job_message(job), time_s=at, start_s=start) for job, at, start in revisions
            ]
        )
        return [answer_from(message) for message in self._call(self._stub.Revise, request).estimates]

    def submitted(self, job: JobLike) -> None:
        self.report([("submitted", job.submit_s, job, None, "")])

    def started(self, job: JobLike, time_s: float | None = None) -> None:
        self.report([("started", time_s, job, None, "")])

    def finished(
        self, job: JobLike, time_s: float | None = None, runtime_s: float | None = None, state: str = ""
    ) -> None:
        self.report([("finished", time_s, job, runtime_s, state)])

    def report(self, events: Iterable[EventLike]) -> int:
        """Report several events in one call, and return how many of the ends among them were new."""
        request = pb.ReportRequest()
        add_events(request.events, events)
        return int(self._call(self._stub.Report, request).new_ends)

    def status(self) -> pb.StatusResponse:
        status: pb.StatusResponse = self._call(self._stub.Status, pb.StatusRequest())
        return status

    def load_model(self, folder: str = "") -> str:
        """Serve the model in a folder on the daemon's machine, or else its configured one. Return its id."""
        return str(self._call(self._stub.LoadModel, pb.LoadModelRequest(folder=folder)).model_id)

    def refit(self) -> None:
        """Have the daemon begin a refit of its model. `status` shows what becomes of it."""
        self._call(self._stub.Refit, pb.RefitRequest())

    def pause(self) -> None:
        """Make the daemon stop changing jobs until it restarts."""
        self._call(self._stub.Pause, pb.PauseRequest())

    def remove_jobs(
        self,
        *,
        user: str | None = None,
        since_s: float | None = None,
        before_s: float | None = None,
        dry_run: bool = False,
    ) -> pb.RemoveJobsResponse:
        """Delete the jobs that meet every condition given, and count them."""
        request = pb.RemoveJobsRequest(user=user, since_s=since_s, before_s=before_s, dry_run=dry_run)
        removed: pb.RemoveJobsResponse = self._call(self._stub.RemoveJobs, request)
        return removed

    def replay(self, *, quantile: float | None = None) -> ReplayScope:
        """Open an estimator with an empty history of its own, for a simulator. Use it in a `with` block."""
        return ReplayScope(self._stub, self.address, quantile, self._timeout_s)

    def _call(self, method: Any, request: Any) -> Any:
        with explain_failures(self.address):
            return method(request, timeout=self._timeout_s)
