"""Connecting to a daemon, and turning gRPC's failures into one readable error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

_LARGEST_REPLY = 64 * 1024 * 1024
_SYSTEM_FOLDER = Path("/run/coralq")


class DaemonError(Exception):
    """A call to the daemon failed. `code` is gRPC's status, such as `grpc.StatusCode.UNAVAILABLE`."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message)
        self.code = code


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
    """Open a channel, over TLS if $CORALQ_TLS_CA is set. Nothing is sent before the first call."""
    _, port = split_address(address)
    options = [
        ("grpc.enable_http_proxy", 0),  # A site's web proxy must not capture calls to a daemon next door.
        ("grpc.max_receive_message_length", _LARGEST_REPLY),
        # Find a restarted daemon at once, whatever earlier channels of this process saw.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 2000),
    ]
    if port is None or not os.environ.get("CORALQ_TLS_CA"):
        return grpc.insecure_channel(address, options=options)
    credentials = grpc.ssl_channel_credentials(
        *(_read_pem(f"CORALQ_TLS_{part}") for part in ("CA", "KEY", "CERT"))
    )
    return grpc.secure_channel(address, credentials, options=options)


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
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        message = f"The daemon at {address} did not answer in time. It may be stopped or overloaded."
    elif code != grpc.StatusCode.UNAVAILABLE:
        message = f"The daemon at {address} refused the call ({code.name}): {details}"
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


def _owner(folder: Path) -> int | None:
    try:
        return folder.stat().st_uid
    except OSError:
        return None
