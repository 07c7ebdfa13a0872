"""The `coralq.v1` contract and a light client for it. It needs only grpcio and protobuf."""

from coralq_proto.channel import DaemonError
from coralq_proto.client import Client
from coralq_proto.coflow_client import CoflowClient
from coralq_proto.messages import Answer, Job
from coralq_proto.replay_scope import ReplayScope
from coralq_proto.start_client import StartClient

__all__ = ["Answer", "Client", "CoflowClient", "DaemonError", "Job", "ReplayScope", "StartClient"]
