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
from coralq_daemon.callers import Caller, Identify
from coralq_daemon.core import Core
from coralq_daemon.forecast.service import StartService
from coralq_daemon.limits.service import LimitService
from coralq_daemon.login import Gate, add_own_runtimes
from coralq_daemon.runtime_service import RuntimeService
from coralq_daemon.settings import Tls
from coralq_proto.channel import split_address
from coralq_proto.v1 import limits_pb2_grpc, runtime_pb2_grpc, starts_pb2_grpc

_DRAIN_S = 5
_WORKERS = 16  # Beside one for each replay.
_LOGIN_WORKERS = 4  # They share the interpreter with the hook's thread.
_LOGIN_OPTIONS = (  # Anyone who reaches the port can connect, and each connection costs a file descriptor.
    ("grpc.max_allowed_incoming_connections", 256),
    ("grpc.server_handshake_timeout_ms", 10_000),
    ("grpc.max_connection_idle_ms", 10_000),
)


def _add_user_services(core: Core, server: grpc.Server, identify: Identify) -> list[str]:
    """Add the services that show each caller their own jobs, and return their names."""
    limits_pb2_grpc.add_LimitServiceServicer_to_server(LimitService(core, identify), server)
    starts_pb2_grpc.add_StartServiceServicer_to_server(StartService(core, identify), server)
    return ["coralq.v1.LimitService", "coralq.v1.StartService"]


@contextmanager
def serving_grpc(core: Core, addresses: Sequence[str], public: bool = False) -> Iterator[list[str]]:
    """Serve during the block, and yield the addresses, in which port 0 has become the port chosen.

    A `public` server trusts no one. It has threads of its own, so its callers cannot crowd out the others.
    """
    trust = Trust(core.settings)
    identify: Identify = (lambda context: Caller(context, "", admin=False)) if public else trust.identify
    server = _server(core, core.settings.limits.replays + _WORKERS)
    runtime = RuntimeService(core, lambda context: identify(context).admin)
    runtime_pb2_grpc.add_RuntimeServiceServicer_to_server(runtime, server)
    core.coflows.add_to(server)
    services = ["coralq.v1.RuntimeService", coflow_service.SERVICE_NAME]
    services += _add_user_services(core, server, identify)
    bound = [_bind(server, address, core.settings.tls, 0o666 if public else 0o600) for address in addresses]
    trust.ports.update(port for _, port in map(split_address, bound) if port)
    checker = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    for name in services:
        checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    with _started(server):
        try:
            yield bound
        finally:
            checker.enter_graceful_shutdown()


@contextmanager
def serving_logins(core: Core, address: str, state: Path) -> Iterator[str | None]:
    """Serve the login nodes, and yield the address. If that fails, the rest of the daemon goes on."""
    server = _server(core, _LOGIN_WORKERS, *_LOGIN_OPTIONS)
    try:
        gate = Gate(state, core.settings.munge_socket, Trust(core.settings))
        with _listening_at(address):
            bound = f"{split_address(address)[0]}:{server.add_secure_port(address, gate.credentials())}"
        gate.write_login_file(bound)
    except CoralQError as error:
        core.problems.set("port for login nodes", f"Login nodes are not served. {error}")
        yield None
        return
    add_own_runtimes(core, server, gate)
    # No health or reflection: with their streams, a caller without a credential could hold every thread.
    _add_user_services(core, server, gate)
    with _started(server):
        yield bound


def _server(core: Core, workers: int, *options: tuple[str, int]) -> grpc.Server:
    limits = core.settings.limits
    return grpc.server(
        ThreadPoolExecutor(workers),
        options=[
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", limits.message_bytes),
            *options,
        ],
        maximum_concurrent_rpcs=limits.concurrent_calls,
    )


@contextmanager
def _started(server: grpc.Server) -> Iterator[None]:
    server.start()
    try:
        yield
    finally:
        server.stop(_DRAIN_S).wait()


def _bind(server: grpc.Server, address: str, tls: Tls | None, mode: int) -> str:
    place, port = split_address(address)
    require_protection(address, tls)
    with _listening_at(address):
        if port is None:
            prepare_socket(Path(place))
            with creating_with_mode(mode):
                server.add_insecure_port(address)
            return address
        if tls:
            return f"{place}:{server.add_secure_port(address, credentials(tls))}"
        return f"{place}:{server.add_insecure_port(address)}"


@contextmanager
def _listening_at(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise CoralQError(f"{address}: cannot listen there. It is in use, or not yours to use.") from error
