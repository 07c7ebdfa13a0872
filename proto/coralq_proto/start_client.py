"""The Python client of a daemon's start forecasts."""

from collections.abc import Iterable
from typing import Any

import grpc

from coralq_proto.channel import DaemonError, client_address, explained
from coralq_proto.connection import Connection
from coralq_proto.login import own_name
from coralq_proto.messages import JobLike, job_message
from coralq_proto.v1 import starts_pb2 as pb
from coralq_proto.v1.starts_pb2_grpc import StartServiceStub

_SAY_IT_ALL = (
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.INVALID_ARGUMENT,
)


class StartClient(Connection):
    """`starts.proto` explains the answers. An empty user is this process's. A call raises `DaemonError`."""

    def __init__(self, address: str | None = None, *, timeout_s: float = 60.0) -> None:
        super().__init__(client_address(address), timeout_s)
        self._stub = StartServiceStub(self._channel)

    def starts(self, *, user: str = "", job_id: str = "") -> pb.ListStartsResponse:
        request = pb.ListStartsRequest(user=user or own_name(), job_id=job_id)
        listed: pb.ListStartsResponse = self._call(self._stub.ListStarts, request, min(self._timeout_s, 10))
        return listed

    def try_jobs(self, jobs: Iterable[JobLike], *, alternatives: bool = False) -> pb.TryJobsResponse:
        request = pb.TryJobsRequest(jobs=map(job_message, jobs), alternatives=alternatives)
        for job in request.jobs:
            job.user = job.user or own_name()
        tried: pb.TryJobsResponse = self._call(self._stub.TryJobs, request, self._timeout_s)
        return tried

    def _call(self, method: Any, request: Any, timeout_s: float) -> Any:
        try:
            return method(request, timeout=timeout_s)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                raise DaemonError("This daemon is too old to forecast starts.", error.code()) from error
            if error.code() in _SAY_IT_ALL:
                raise DaemonError(error.details() or "", error.code()) from error
            raise explained(error, self.address) from error
