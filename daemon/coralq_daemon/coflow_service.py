"""The gRPC service that answers with coflow thresholds."""

import math
from pathlib import Path

import grpc

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.actor import load_actor
from coralq_emulation.thresholds import ActiveCoflow, Snapshot
from coralq_emulation.units import PAPER_LINK_BYTES_PER_S, PAPER_PORTS, PAPER_STEP_S
from coralq_proto.v1 import coflow_pb2, coflow_pb2_grpc

SERVICE_NAME: str = coflow_pb2.DESCRIPTOR.services_by_name["CoflowService"].full_name


class CoflowService(coflow_pb2_grpc.CoflowServiceServicer):
    """Serves the policy in a folder from `coralq coflow train`, or the shipped one."""

    def __init__(self, policy_folder: Path | None = None) -> None:
        self._actor = load_actor(policy_folder)

    def add_to(self, server: grpc.Server) -> None:
        coflow_pb2_grpc.add_CoflowServiceServicer_to_server(self, server)

    def GetThresholds(
        self, request: coflow_pb2.GetThresholdsRequest, context: grpc.ServicerContext
    ) -> coflow_pb2.GetThresholdsResponse:
        try:
            snapshot = _snapshot(request)
        except CoralQError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return coflow_pb2.GetThresholdsResponse(thresholds_bytes=self._actor.thresholds(snapshot))

    def GetCoflowPolicy(
        self, request: coflow_pb2.GetCoflowPolicyRequest, context: grpc.ServicerContext
    ) -> coflow_pb2.GetCoflowPolicyResponse:
        card = self._actor.card
        return coflow_pb2.GetCoflowPolicyResponse(
            network_sha256=card.network_sha256, trained_on=card.trained_on
        )


def _snapshot(request: coflow_pb2.GetThresholdsRequest) -> Snapshot:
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
        if coflow.width < 1:
            raise CoralQError(f"coflows[{position}].width is 0. Give the coflow's number of flows.")
        for field, value in (("sent_bytes", coflow.sent_bytes), ("duration_s", coflow.duration_s)):
            if not 0 <= value < math.inf:
                raise CoralQError(f"coflows[{position}].{field} is {value}. Give a finite number, 0 or more.")
        coflows[coflow.id] = ActiveCoflow(coflow.id, coflow.width, coflow.sent_bytes, coflow.duration_s)
    return Snapshot(tuple(coflows.values()), ports, fabric.link_bytes_per_s, fabric.step_s)
