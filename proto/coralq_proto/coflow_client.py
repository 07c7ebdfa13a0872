"""Asking a daemon for coflow thresholds."""

from collections.abc import Sequence
from typing import Protocol, Self

from coralq_proto.channel import explain_failures, open_channel
from coralq_proto.v1 import coflow_pb2, coflow_pb2_grpc


class _ActiveCoflow(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def sent_bytes(self) -> float: ...
    @property
    def duration_s(self) -> float: ...


class _Snapshot(Protocol):
    """The shape of `coralq_emulation.Snapshot`, which this light package does not import."""

    @property
    def coflows(self) -> Sequence[_ActiveCoflow]: ...
    @property
    def ports(self) -> int: ...
    @property
    def link_bytes_per_s(self) -> float: ...
    @property
    def step_s(self) -> float: ...


class CoflowClient:
    """A threshold source that lives in the daemon at `address`, which is `unix:PATH` or `HOST:PORT`."""

    def __init__(self, address: str, *, timeout_s: float = 10.0) -> None:
        self._address = address
        self._timeout_s = timeout_s
        self._channel = open_channel(address)
        self._stub = coflow_pb2_grpc.CoflowServiceStub(self._channel)

    def thresholds(self, snapshot: _Snapshot, /) -> Sequence[float]:
        """Return the thresholds in bytes, or raise `DaemonError`."""
        request = coflow_pb2.GetThresholdsRequest(
            ports=snapshot.ports, link_bytes_per_s=snapshot.link_bytes_per_s, step_s=snapshot.step_s
        )
        for coflow in snapshot.coflows:
            request.coflows.add(
                id=coflow.id, width=coflow.width, sent_bytes=coflow.sent_bytes, duration_s=coflow.duration_s
            )
        with explain_failures(self._address):
            return tuple(self._stub.GetThresholds(request, timeout=self._timeout_s).thresholds_bytes)

    def trained_on(self) -> Sequence[str]:
        """Return the fingerprints of the traces that the daemon's policy learned from."""
        with explain_failures(self._address):
            policy = self._stub.GetCoflowPolicy(coflow_pb2.GetCoflowPolicyRequest(), timeout=self._timeout_s)
        return tuple(policy.trained_on)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
