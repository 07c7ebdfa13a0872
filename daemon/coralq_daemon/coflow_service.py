"""The gRPC service that answers with coflow thresholds, or with an order of service."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import grpc

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.actor import load_actor
from coralq_emulation.policies import load_folder
from coralq_emulation.priority.sources import load_priority
from coralq_emulation.snapshot import HISTORY_COFLOWS, MOST_BYTES, ActiveCoflow, FinishedCoflow, Snapshot
from coralq_emulation.units import PAPER_LINK_BYTES_PER_S, PAPER_PORTS, PAPER_STEP_S
from coralq_proto.v1 import coflow_pb2, coflow_pb2_grpc

SERVICE_NAME: str = coflow_pb2.DESCRIPTOR.services_by_name["CoflowService"].full_name


class CoflowService(coflow_pb2_grpc.CoflowServiceServicer):
    """Serves what a folder from `coralq coflow train` holds, and for the other call the shipped policy."""

    def __init__(self, policy_folder: Path | None = None) -> None:
        actor, priority = load_folder(policy_folder) if policy_folder else (None, None)
        self._actor, self._priority = actor or load_actor(), priority or load_priority()

    def add_to(self, server: grpc.Server) -> None:
        coflow_pb2_grpc.add_CoflowServiceServicer_to_server(self, server)

    def GetThresholds(
        self, request: coflow_pb2.GetThresholdsRequest, context: grpc.ServicerContext
    ) -> coflow_pb2.GetThresholdsResponse:
        try:
            snapshot = _snapshot(request, most=sys.float_info.max)
        except CoralQError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return coflow_pb2.GetThresholdsResponse(thresholds_bytes=self._actor.thresholds(snapshot))

    def GetOrder(
        self, request: coflow_pb2.GetOrderRequest, context: grpc.ServicerContext
    ) -> coflow_pb2.GetOrderResponse:
        try:
            snapshot = _snapshot(request, most=MOST_BYTES)
        except CoralQError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        ids, hold_s = self._priority.order(snapshot)
        return coflow_pb2.GetOrderResponse(ids=ids, hold_s=hold_s if hold_s < math.inf else None)

    def GetCoflowPolicy(
        self, request: coflow_pb2.GetCoflowPolicyRequest, context: grpc.ServicerContext
    ) -> coflow_pb2.GetCoflowPolicyResponse:
        card = self._actor.card
        return coflow_pb2.GetCoflowPolicyResponse(
            network_sha256=card.network_sha256,
            trained_on=card.trained_on,
            at_arrivals=self._actor.at_arrivals,
            order_trained_on=self._priority.trained_on,
        )


def _snapshot(request: coflow_pb2.GetThresholdsRequest | coflow_pb2.GetOrderRequest, most: float) -> Snapshot:
    """`most` bounds the active coflows' sizes and ages."""
    ports = request.ports if request.HasField("ports") else PAPER_PORTS
    if ports < 1:
        raise CoralQError("ports is 0. Give 1 or more.")
    fabric = Fabric(
        link_bytes_per_s=(
            request.link_bytes_per_s if request.HasField("link_bytes_per_s") else PAPER_LINK_BYTES_PER_S
        ),
        step_s=request.step_s if request.HasField("step_s") else PAPER_STEP_S,
    )
    coflows: dict[int, ActiveCoflow] = {}
    for position, coflow in enumerate(request.coflows):
        if coflow.id in coflows:
            raise CoralQError(f"coflows[{position}].id is {coflow.id}, like an earlier one. List each once.")
        coflows[coflow.id] = _active(coflow, f"coflows[{position}]", most)
    by_arrival = sorted(coflows.values(), key=lambda coflow: (-coflow.duration_s, coflow.id))
    return Snapshot(by_arrival, ports, fabric.link_bytes_per_s, fabric.step_s, _history(request.history))


def _active(coflow: coflow_pb2.ActiveCoflow, place: str, most: float) -> ActiveCoflow:
    if coflow.width < 1:
        raise CoralQError(f"{place}.width is 0. Give the coflow's number of flows.")
    if coflow.finished_flows >= coflow.width:
        raise CoralQError(
            f"{place}.finished_flows is not below its width. List a finished coflow in history."
        )
    for field in ("sent_bytes", "duration_s", "finished_bytes"):
        if not 0 <= (value := getattr(coflow, field)) <= most:
            raise CoralQError(f"{place}.{field} is {value}. Give a finite number, from 0 to {most:.0e}.")
    return ActiveCoflow(
        coflow.id,
        coflow.width,
        coflow.sent_bytes,
        coflow.duration_s,
        coflow.finished_flows,
        coflow.finished_bytes,
        senders={port: flows for port, flows in coflow.senders.items() if flows},
        receivers={port: flows for port, flows in coflow.receivers.items() if flows},
    )


def _history(messages: Sequence[coflow_pb2.FinishedCoflow]) -> list[FinishedCoflow]:
    history = []
    for position in range(max(len(messages) - HISTORY_COFLOWS, 0), len(messages)):
        ended = messages[position]
        if ended.width < 1 or not 1 <= ended.total_bytes <= MOST_BYTES:
            raise CoralQError(
                f"history[{position}] has a width of {ended.width} and total_bytes of {ended.total_bytes}. "
                f"Give 1 or more flows, and 1 to {MOST_BYTES:.0e} bytes."
            )
        history.append(FinishedCoflow(ended.id, ended.width, ended.total_bytes, ended.cct_s))
    return history
