"""Connecting to a daemon, and turning gRPC's failures into one readable error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc

from coralq_proto import login
from coralq_proto.errors import DaemonError as DaemonError

_LARGEST_REPLY = 64 * 1024 * 1024
_SYSTEM_FOLDER = Path("/run/coralq")


def split_address(address: str) -> tuple[str, int | None]:
    """Return (path, None) for `unix:PATH` and (host, port) for `HOST:PORT`."""
    if address.startswith("unix:") and address != "unix:":
        return address.removeprefix("unix:").removeprefix("//"), None
    host, _, port = address.rpartition(":")
    if host and port.isascii() and port.isdigit() and int(port) < 65536:
        return host, int(port)
    raise DaemonError(
        f"{address!r} is not an address. Write unix:PATH or HOST:PORT.", grpc.StatusCode.INVALID_ARGUMENT
    )


def open_channel(address: str) -> grpc.Channel:
    """Open a channel to `login:FILE`, a Unix socket, or a port, over TLS if $CORALQ_TLS_CA is set.

    Nothing is sent before the first call.
    """
    options: list[tuple[str, Any]] = [
        ("grpc.enable_http_proxy", 0),  # A site's web proxy must not capture calls to a daemon next door.
        ("grpc.max_receive_message_length", _LARGEST_REPLY),
        # Find a restarted daemon at once, whatever earlier channels of this process saw.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 2000),
    ]
    if address.startswith(login.SCHEME):
        return _login_at(address).channel(options)
    _, port = split_address(address)
    if port is None or not os.environ.get("CORALQ_TLS_CA"):
        return grpc.insecure_channel(address, options=options)
    credentials = grpc.ssl_channel_credentials(
        *(_read_pem(f"CORALQ_TLS_{part}") for part in ("CA", "KEY", "CERT"))
    )
    return grpc.secure_channel(address, credentials, options=options)


def _login_at(address: str) -> login.Login:
    return login.Login.read(address.removeprefix(login.SCHEME))


def _read_pem(variable: str) -> bytes:
    path = os.environ.get(variable, "")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        cause = f"{path}: {error.strerror}" if path else "it is not set"
        message = f"${variable} must name a PEM file for TLS, but {cause}."
        raise DaemonError(message, grpc.StatusCode.INVALID_ARGUMENT) from error


def explained(error: grpc.RpcError, address: str) -> DaemonError:
    code, details = error.code(), error.details() or ""
    by_login = _login_at(address) if address.startswith(login.SCHEME) else None
    given, address = address, by_login.address if by_login else address
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        message = f"The daemon at {address} did not answer in time. It may be stopped or overloaded."
    elif by_login and code == grpc.StatusCode.UNIMPLEMENTED:
        message = f"The daemon at {address} does not do this for login nodes. Run it on the daemon's machine."
    elif code != grpc.StatusCode.UNAVAILABLE:
        message = f"The daemon at {address} refused the call ({code.name}): {details}"
    elif by_login and "CERTIFICATE_VERIFY_FAILED" in details:
        message = (
            f"What answers at {address} lacks the certificate in {given.removeprefix(login.SCHEME)}, so "
            "nothing was sent. Ask the administrator for the login.toml in the daemon's state folder."
        )
    elif by_login:
        message = f"CoralQ's daemon does not answer at {address}. Your jobs do not depend on it. Try later."
    elif "Permission denied" in details:
        message = f"You may not use the socket {address}. Run this as the daemon's user, or as root."
    else:
        message = (
            f"No daemon answers at {address}. "
            f"Check the address, or start one with `coralq serve --listen {address}`."
        )
        if split_address(address)[1] is not None and "refused" not in details:
            message += " If it uses TLS, check $CORALQ_TLS_CA, $CORALQ_TLS_CERT and $CORALQ_TLS_KEY."
    return DaemonError(message, code)


@contextmanager
def explain_failures(address: str) -> Iterator[None]:
    """Raise `DaemonError` for any gRPC failure inside the block."""
    try:
        yield
    except grpc.RpcError as error:
        raise explained(error, address) from error


def default_address() -> str:
    """Where a daemon listens and clients look, unless told otherwise: $CORALQ_SERVER, else a Unix socket."""
    if address := os.environ.get("CORALQ_SERVER"):
        return address
    if os.geteuid() in (0, _owner(_SYSTEM_FOLDER)):  # systemd gives that folder to the daemon's user.
        return f"unix:{_SYSTEM_FOLDER}/coralq.sock"
    return f"unix:{os.environ.get('XDG_RUNTIME_DIR') or Path.home() / '.local/state'}/coralq/coralq.sock"


def client_address(given: str | None = None) -> str:
    """`given`, else the default address, unless no daemon is there and this is a login node."""
    address = given or default_address()
    if given or os.environ.get("CORALQ_SERVER") or _owner(Path(split_address(address)[0])) is not None:
        return address
    return next((f"{login.SCHEME}{file}" for file in login.PLACES if _owner(file) is not None), address)


def _owner(path: Path) -> int | None:
    try:
        return path.stat().st_uid
    except OSError:
        return None
