"""The gRPC server: its address, its services, health and reflection."""

import ipaddress
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from coralq_daemon.runtime_service import MAX_REPLAYS, RuntimeService
from coralq_daemon.site import Site
from coralq_predictor import Model
from coralq_predictor.dcoral import warm_up
from coralq_proto.channel import split_address
from coralq_proto.v1 import runtime_pb2_grpc
from coralq_workloads.errors import CoralQError

_DRAIN_S = 5


@contextmanager
def serving(address: str, model: Model, quantile: float) -> Iterator[str]:
    """Serve during the block, and yield the address, in which port 0 has become the port chosen."""
    site = Site(model, quantile)
    warm_up(model)
    server = grpc.server(ThreadPoolExecutor(MAX_REPLAYS + 8), options=[("grpc.so_reuseport", 0)])
    runtime_pb2_grpc.add_RuntimeServiceServicer_to_server(RuntimeService(site), server)
    services = ["coralq.v1.RuntimeService"]
    checker = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    for name in services:
        checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    bound = _bind(server, address)
    server.start()
    try:
        yield bound
    finally:
        checker.enter_graceful_shutdown()
        server.stop(_DRAIN_S).wait()


def _bind(server: grpc.Server, address: str) -> str:
    place, port = split_address(address)
    if port is not None and not _is_loopback(place):
        raise CoralQError(f"{address}: the daemon listens only on a Unix socket or on loopback.")
    umask = os.umask(0o077)
    try:
        if port is None:
            _prepare_socket(Path(place))
        chosen = server.add_insecure_port(address)
    except (OSError, RuntimeError) as error:
        raise CoralQError(f"{address}: cannot listen there. It is in use, or not yours to use.") from error
    finally:
        os.umask(umask)
    return address if port is None else f"{place}:{chosen}"


def _prepare_socket(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:  # gRPC would silently take over a live daemon's socket.
            raise CoralQError(f"{path}: another daemon listens there. Stop it, or choose another address.")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
