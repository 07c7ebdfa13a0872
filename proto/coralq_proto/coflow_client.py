"""Asking a daemon for coflow thresholds, or for an order."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from coralq_proto.channel import explain_failures
from coralq_proto.connection import Connection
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
    """The shape of `coralq_emulation.Snapshot`, which this light package does not import.

    Its `history`, and its coflows' finished flows and ports, are sent too if it has them.
    """

    @property
    def coflows(self) -> Sequence[_ActiveCoflow]: ...
    @property
    def ports(self) -> int: ...
    @property
    def link_bytes_per_s(self) -> float: ...
    @property
    def step_s(self) -> float: ...


class _Order(NamedTuple):
    ids: Sequence[int]
    hold_s: float


class CoflowClient(Connection):
    """A threshold source and an order source in the daemon at `address`: `unix:PATH` or `HOST:PORT`."""

    needs_flows = False  # For thresholds.

    def __init__(self, address: str, *, timeout_s: float = 10.0) -> None:
        super().__init__(address, timeout_s)
        self._stub = coflow_pb2_grpc.CoflowServiceStub(self._channel)

    def thresholds(self, snapshot: _Snapshot, /) -> Sequence[float]:
        """Return the thresholds in bytes, or raise `DaemonError`."""
        request = coflow_pb2.GetThresholdsRequest()
        _fill(request, snapshot)
        with explain_failures(self.address):
            return tuple(self._stub.GetThresholds(request, timeout=self._timeout_s).thresholds_bytes)

    def order(self, snapshot: _Snapshot, /) -> _Order:
        """Return `ids`, the first to be served first, and `hold_s`, or raise `DaemonError`."""
        request = coflow_pb2.GetOrderRequest()
        _fill(request, snapshot)
        with explain_failures(self.address):
            answer = self._stub.GetOrder(request, timeout=self._timeout_s)
        return _Order(tuple(answer.ids), answer.hold_s if answer.HasField("hold_s") else math.inf)

    @cached_property
    def at_arrivals(self) -> bool:
        """Whether to ask for thresholds whenever a coflow arrives or ends, and not only once a step."""
        return self._policy().at_arrivals

    def trained_on(self, *, order: bool = False) -> Sequence[str]:
        """Return the fingerprints of the traces that the thresholds' policy, or the order's, learned from."""
        policy = self._policy()
        return tuple(policy.order_trained_on if order else policy.trained_on)

    def _policy(self) -> coflow_pb2.GetCoflowPolicyResponse:
        with explain_failures(self.address):
            return self._stub.GetCoflowPolicy(coflow_pb2.GetCoflowPolicyRequest(), timeout=self._timeout_s)


def _fill(request: coflow_pb2.GetThresholdsRequest | coflow_pb2.GetOrderRequest, snapshot: _Snapshot) -> None:
    request.ports, request.step_s = snapshot.ports, snapshot.step_s
    request.link_bytes_per_s = snapshot.link_bytes_per_s
    for coflow in snapshot.coflows:
        request.coflows.add(
            id=coflow.id,
            width=coflow.width,
            sent_bytes=coflow.sent_bytes,
            duration_s=coflow.duration_s,
            finished_flows=getattr(coflow, "finished_flows", 0),
            finished_bytes=getattr(coflow, "finished_bytes", 0.0),
            senders=getattr(coflow, "senders", None),
            receivers=getattr(coflow, "receivers", None),
        )
    for ended in getattr(snapshot, "history", ()):
        request.history.add(id=ended.id, width=ended.width, total_bytes=ended.total_bytes, cct_s=ended.cct_s)
