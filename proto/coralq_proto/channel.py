"""Connecting to a daemon, and turning gRPC's failures into one readable error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc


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
    """Open a channel. Nothing is sent before the first call."""
    split_address(address)
    # A site's web proxy must not capture calls to a daemon next door.
    return grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])


@contextmanager
def explain_failures(address: str) -> Iterator[None]:
    """Raise `DaemonError` for any gRPC failure inside the block."""
    try:
        yield
    except grpc.RpcError as error:
        code = error.code()
        if code == grpc.StatusCode.UNAVAILABLE:
            message = (
                f"No daemon answers at {address}. "
                f"Check the address, or start one with `coralq serve --listen {address}`."
            )
        elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
            message = f"The daemon at {address} did not answer in time. It may be stopped or overloaded."
        else:
            message = f"The daemon at {address} refused the call ({code.name}): {error.details()}"
        raise DaemonError(message, code) from error


def default_address() -> str:
    """Where a daemon listens and clients look, unless told otherwise: $CORALQ_SERVER, else a Unix socket."""
    if address := os.environ.get("CORALQ_SERVER"):
        return address
    if os.geteuid() == 0:
        return "unix:/run/coralq/coralq.sock"
    return f"unix:{os.environ.get('XDG_RUNTIME_DIR') or Path.home() / '.local/state'}/coralq/coralq.sock"
