"""The gRPC server: its addresses, its services, health and reflection."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from coralq_common.errors import CoralQError
from coralq_daemon import coflow_service
from coralq_daemon.access import Trust, creating_with_mode, credentials, prepare_socket, require_protection
from coralq_daemon.core import Core
from coralq_daemon.runtime_service import RuntimeService
from coralq_daemon.settings import Tls
from coralq_proto.channel import split_address
from coralq_proto.v1 import runtime_pb2_grpc

_DRAIN_S = 5
_WORKERS = 16  # Beside one for each replay.


@contextmanager
def serving_grpc(core: Core, addresses: Sequence[str], public: bool = False) -> Iterator[list[str]]:
    """Serve during the block, and yield the addresses, in which port 0 has become the port chosen.

    A `public` server trusts no one. It has threads of its own, so its callers cannot crowd out the others.
    """
    limits, trust = core.settings.limits, Trust(core.settings)
    server = grpc.server(
        ThreadPoolExecutor(limits.replays + _WORKERS),
        options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", limits.message_bytes)],
        maximum_concurrent_rpcs=limits.concurrent_calls,
    )
    runtime = RuntimeService(core, (lambda _: False) if public else trust)
    runtime_pb2_grpc.add_RuntimeServiceServicer_to_server(runtime, server)
    core.coflows.add_to(server)
    services = ["coralq.v1.RuntimeService", coflow_service.SERVICE_NAME]
    checker = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    for name in services:
        checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    bound = [_bind(server, address, core.settings.tls, 0o666 if public else 0o600) for address in addresses]
    trust.ports.update(port for _, port in map(split_address, bound) if port)
    server.start()
    try:
        yield bound
    finally:
        checker.enter_graceful_shutdown()
        server.stop(_DRAIN_S).wait()


def _bind(server: grpc.Server, address: str, tls: Tls | None, mode: int) -> str:
    place, port = split_address(address)
    require_protection(address, tls)
    try:
        if port is None:
            prepare_socket(Path(place))
            with creating_with_mode(mode):
                server.add_insecure_port(address)
            return address
        if tls:
            return f"{place}:{server.add_secure_port(address, credentials(tls))}"
        return f"{place}:{server.add_insecure_port(address)}"
    except (OSError, RuntimeError) as error:
        raise CoralQError(f"{address}: cannot listen there. It is in use, or not yours to use.") from error
