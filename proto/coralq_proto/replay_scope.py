"""The client's end of the Replay stream."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

import grpc

from coralq_proto.channel import DaemonError, explained
from coralq_proto.messages import Answer, EventLike, JobLike, add_events, answer_from, job_message
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceStub

_EVENTS_PER_MESSAGE = 500


class ReplayScope:
    """An estimator that lives in the daemon, apart from its site. Get one from `Client.replay`."""

    def __init__(self, stub: RuntimeServiceStub, address: str, quantile: float | None, timeout_s: float):
        self._address, self._timeout_s = address, timeout_s
        self._requests: SimpleQueue[pb.ReplayRequest | None] = SimpleQueue()
        self._responses = stub.Replay(iter(self._requests.get, None))
        self._deadline = float("inf")
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._exchange(pb.ReplayRequest(quantile=quantile))
        except BaseException:
            self.close()
            raise

    def process(self, events: Iterable[EventLike]) -> list[Answer]:
        """Apply the events in order, and return each submitted job's estimate as of its submission."""
        events, answers = list(events), []
        for first in range(0, len(events), _EVENTS_PER_MESSAGE):
            request = pb.ReplayRequest()
            add_events(request.events, events[first : first + _EVENTS_PER_MESSAGE])
            answers += self._exchange(request)
        return answers

    def estimate(self, job: JobLike) -> Answer:
        return self._exchange(pb.ReplayRequest(questions=[job_message(job)]))[0]

    def revise(self, job: JobLike, time_s: float, start_s: float | None = None) -> Answer:
        """Answer again at `time_s`, for a job that waits, or that has run since `start_s`."""
        revision = pb.Revision(job=job_message(job), time_s=time_s, start_s=start_s)
        return self._exchange(pb.ReplayRequest(revisions=[revision]))[0]

    def submitted(self, job: JobLike) -> None:
        self.process([("submitted", job.submit_s, job, None, "")])

    def started(self, job: JobLike, time_s: float) -> None:
        self.process([("started", time_s, job, None, "")])

    def finished(self, job: JobLike, time_s: float, runtime_s: float, state: str = "") -> None:
        self.process([("finished", time_s, job, runtime_s, state)])

    def close(self) -> None:
        """End the stream, and wait until the daemon has freed the scope for the next replay."""
        self._requests.put(None)
        if self._responses.is_active():
            self._deadline = min(self._deadline, time.monotonic() + self._timeout_s)
            with suppress(grpc.RpcError):
                next(self._responses, None)
        self._closed.set()
        self._responses.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, request: pb.ReplayRequest) -> list[Answer]:
        self._deadline = time.monotonic() + self._timeout_s
        self._requests.put(request)
        try:
            response = next(self._responses, None)
        except grpc.RpcError as error:
            if time.monotonic() < self._deadline:
                raise explained(error, self._address) from error
            message = f"The daemon at {self._address} stopped answering during the replay."
            raise DaemonError(message, grpc.StatusCode.DEADLINE_EXCEEDED) from error
        if response is None:
            raise DaemonError(f"The replay at {self._address} has ended.", grpc.StatusCode.ABORTED)
        self._deadline = float("inf")
        return [answer_from(message) for message in response.estimates]

    def _watch(self) -> None:
        """gRPC's own deadline spans the whole stream, so this enforces one for each exchange."""
        while not self._closed.wait(self._timeout_s / 10):
            if time.monotonic() > self._deadline:
                self._responses.cancel()
                return
