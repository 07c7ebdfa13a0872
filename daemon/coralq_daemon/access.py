"""Who may connect, and who among them is trusted to change what the daemon knows.

On a Unix socket the file's permissions decide. With TLS, the name in the client's certificate does. On plain
loopback TCP, which every local user can reach, the kernel says whose socket is at the other end.
"""

import ipaddress
import os
import pwd
import socket
import ssl
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import grpc

from coralq_common.errors import CoralQError
from coralq_daemon.callers import Caller
from coralq_daemon.settings import Settings, Tls
from coralq_proto.channel import split_address
from coralq_proto.login import user_name

_ESTABLISHED = "01"
_LONGEST_SOCKET_PATH = 107


def require_protection(address: str, tls: Tls | None) -> bool:
    """Return whether `address` reaches beyond this machine, and refuse it if it does so without TLS."""
    host, port = split_address(address)
    try:
        local = port is None or host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        local = False
    if not local and tls is None:
        raise CoralQError(
            f"{address}: beyond loopback, the daemon listens only with TLS and client certificates. "
            "Add a [tls] table to its settings, or use a Unix socket."
        )
    return not local


def credentials(tls: Tls) -> grpc.ServerCredentials:
    try:
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # gRPC itself would not say what is wrong.
        trial.load_cert_chain(tls.certificate, tls.key, password="")
        trial.load_verify_locations(tls.client_ca)
        pair = (tls.key.read_bytes(), tls.certificate.read_bytes())
        return grpc.ssl_server_credentials([pair], tls.client_ca.read_bytes(), require_client_auth=True)
    except OSError as error:
        raise CoralQError(
            f"[tls]: cannot use {tls.certificate}, {tls.key} and {tls.client_ca}: {error.strerror}. "
            "They must be readable PEM files, and the key must fit the certificate and have no password."
        ) from error


def prepare_socket(path: Path) -> None:
    """Make way for a new Unix socket, but take over neither a live one nor a file of another kind."""
    if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
        raise CoralQError(
            f"{path}: a socket's path may have {_LONGEST_SOCKET_PATH} bytes. Choose a shorter one."
        )
    path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    if not path.exists():
        return
    if not path.is_socket():
        raise CoralQError(f"{path}: this exists and is not a socket. Choose another path.")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except (TimeoutError, BlockingIOError):
            pass
    raise CoralQError(f"{path}: another daemon listens there. Stop it, or choose another address.")


@contextmanager
def creating_with_mode(mode: int) -> Iterator[None]:
    """A socket must have its permissions from its first instant."""
    umask = os.umask(0o777 & ~mode)
    try:
        yield
    finally:
        os.umask(umask)


class Trust:
    """Says who a caller is, and whether they are trusted."""

    def __init__(self, settings: Settings) -> None:
        self._names = {name.encode() for name in settings.tls.trusted_names} if settings.tls else set()
        self._user_ids = {0, os.geteuid(), *map(_user_id, settings.trusted_users)}
        self.ports: set[int] = set()  # The daemon's own.

    def of_user(self, context: grpc.ServicerContext, user_id: int) -> Caller:
        return Caller(context, user_name(user_id), user_id in self._user_ids)

    def identify(self, context: grpc.ServicerContext) -> Caller:
        peer = context.peer()
        if peer.startswith("unix:"):
            return Caller(context, "", admin=True)
        identity = context.auth_context()
        if b"ssl" in identity.get("transport_security_type", ()):
            names = [
                *identity.get("x509_common_name", ()),
                *identity.get("x509_subject_alternative_name", ()),
            ]
            return Caller(context, "", admin=not self._names.isdisjoint(names))
        owners = _owners(peer, self.ports)
        if len(owners) == 1:
            return self.of_user(context, *owners)
        return Caller(context, "", admin=bool(owners) and owners <= self._user_ids)


def _user_id(name: str) -> int:
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        raise CoralQError(f"trusted_users: this machine has no user {name!r}. Check the name.") from None


def _owners(peer: str, ports: Collection[int]) -> set[int]:
    """The users who hold a connection from `peer`, such as `ipv4:127.0.0.1:4711`, to one of `ports`."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    address = ipaddress.ip_address(host.strip("[]"))
    spellings = {"tcp6": address.packed}
    if address.version == 4:
        spellings = {"tcp6": ipaddress.ip_address(f"::ffff:{address}").packed, "tcp": address.packed}
    owners = set()
    for table, packed in spellings.items():
        words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
        wanted = f"{''.join(f'{word:08X}' for word in words)}:{int(port):04X}"
        path = Path("/proc/net", table)
        for line in path.read_text().splitlines()[1:] if path.exists() else ():
            _, local, remote, state, _, _, _, user_id, _, inode, *_ = line.split()
            # A socket that its process has closed is listed as root's.
            held = state == _ESTABLISHED and inode != "0"
            if local == wanted and held and int(remote.rpartition(":")[2], 16) in ports:
                owners.add(int(user_id))
    return owners
