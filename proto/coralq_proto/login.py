"""The way in from a login node: TLS to one known certificate, and a MUNGE credential with each call.

The daemon writes a login file that says all a client needs. It holds no secret.
"""

import hashlib
import json
import os
import pwd
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from coralq_proto import munge
from coralq_proto.errors import DaemonError

VERSION = 1
SCHEME = "login:"
METADATA_KEY = "coralq-munge"
SERVER_NAME = "coralq"  # In the certificate. It is pinned, so the host's name adds nothing.
# The second is for an installation on a shared file system.
PLACES = (Path("/etc/coralq/login.toml"), Path(sys.prefix, "etc/coralq/login.toml"))


class Login(NamedTuple):
    address: str
    daemon_user_id: int
    munge_socket: str
    certificate: str

    @classmethod
    def read(cls, path: str | Path) -> "Login":
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise _unusable(path, f"cannot read it: {error.strerror}") from error
        except ValueError as error:
            raise _unusable(path, f"this is not TOML: {error}") from error
        if table.get("version", VERSION) != VERSION:
            raise _unusable(path, f"this CoralQ reads version {VERSION}, not {table['version']!r}")
        for key, kind in cls.__annotations__.items():
            if type(table.get(key)) is not kind:
                raise _unusable(path, f"`{key}` is missing or malformed")
        return cls(*(table[key] for key in cls._fields))

    def as_toml(self) -> str:
        return (
            "# How login nodes reach CoralQ's daemon. Put it at /etc/coralq/login.toml, readable by all.\n"
            f"version = {VERSION}\n"
            f"address = {json.dumps(self.address)}\n"
            f"daemon_user_id = {self.daemon_user_id}\n"
            f"munge_socket = {json.dumps(self.munge_socket, ensure_ascii=False)}\n"
            f'certificate = """\n{self.certificate}"""\n'
        )

    @property
    def payload(self) -> bytes:
        """It ties a credential to this daemon. No other daemon accepts it, and nor does Slurm."""
        return f"coralq.v1 {hashlib.sha256(self.certificate.encode()).hexdigest()}".encode()

    def channel(self, options: list[tuple[str, Any]]) -> grpc.Channel:
        pinned = grpc.ssl_channel_credentials(self.certificate.encode())
        named = [*options, ("grpc.ssl_target_name_override", SERVER_NAME)]
        return grpc.intercept_channel(grpc.secure_channel(self.address, pinned, named), _Vouching(self))


class _Vouching(grpc.UnaryUnaryClientInterceptor):
    def __init__(self, login: Login) -> None:
        self._login = login

    def intercept_unary_unary(self, proceed: Callable[[Any, Any], Any], details: Any, request: Any) -> Any:
        login = self._login
        try:
            credential = munge.encode(login.payload, login.daemon_user_id, login.munge_socket)
        except (munge.MungeUnavailable, munge.CredentialRefused) as error:
            raise DaemonError(
                f"MUNGE cannot vouch for you on this machine: {error}. Run this on a login node.",
                grpc.StatusCode.UNAUTHENTICATED,
            ) from error
        metadata = (*(details.metadata or ()), (METADATA_KEY, credential))
        return proceed(details._replace(metadata=metadata), request)


def user_name(user_id: int) -> str:
    """A user as the history knows them: by name, or by number on a machine that has no name for them."""
    try:
        return pwd.getpwuid(user_id).pw_name
    except KeyError:
        return str(user_id)


def own_name() -> str:
    return user_name(os.geteuid())


def _unusable(path: str | Path, cause: str) -> DaemonError:
    return DaemonError(
        f"{path}: {cause}. Ask the administrator for the login.toml in the daemon's state folder.",
        grpc.StatusCode.INVALID_ARGUMENT,
    )
