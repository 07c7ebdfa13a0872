"""The port for login nodes, where MUNGE says who calls, and a user sees only what is theirs."""

import os
import socket
import ssl
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import grpc

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, write_text
from coralq_daemon.access import Trust, creating_with_mode
from coralq_daemon.callers import Caller, Identify
from coralq_daemon.core import Core
from coralq_daemon.refusals import refuse
from coralq_daemon.runtime_service import Context, RuntimeService
from coralq_proto import munge
from coralq_proto.channel import split_address
from coralq_proto.login import METADATA_KEY, SERVER_NAME, Login
from coralq_proto.v1 import runtime_pb2 as pb

_KEY_FILE, _LOGIN_FILE = "login-key.pem", "login.toml"
_BEGIN_CERTIFICATE = "-----BEGIN CERTIFICATE-----"
_EVERY_ADDRESS = ("0.0.0.0", "[::]")
_JOBS_IN_REQUEST: dict[str, Callable[[Any], Iterable[pb.Job]]] = {
    "Estimate": lambda request: [request.job],
    "EstimateBatch": lambda request: request.jobs,
    "Revise": lambda request: [revision.job for revision in request.revisions],
    "Status": lambda _: [],
}


class Gate:
    """Holds the port's certificate. Calling it with a call's context checks the call's credential."""

    def __init__(self, state: Path, munge_socket: Path | None, trust: Trust) -> None:
        self._state, self._trust = state, trust
        self._key, certificate = _key_and_certificate(state / _KEY_FILE)
        self._login = Login("", os.geteuid(), str(munge_socket or ""), certificate)

    def credentials(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self._key.encode(), self._login.certificate.encode())])

    def write_login_file(self, address: str) -> None:
        host, port = split_address(address)
        address = f"{socket.gethostname()}:{port}" if host in _EVERY_ADDRESS else address
        path, text = self._state / _LOGIN_FILE, self._login._replace(address=address).as_toml()
        if not path.exists() or path.read_bytes() != text.encode():  # A full disk must not close the port.
            write_text(path, text)
            path.chmod(0o644)  # Its copies are for everyone.

    def __call__(self, context: Context) -> Caller:
        credential = dict(context.invocation_metadata()).get(METADATA_KEY)
        if not isinstance(credential, str):
            refuse(context, grpc.StatusCode.UNAUTHENTICATED, "A call to this port needs a MUNGE credential.")
        try:
            user_id, payload = munge.decode(credential, self._login.munge_socket)
        except munge.MungeUnavailable as error:
            message = f"The daemon cannot ask MUNGE who you are: {error}. Tell the administrator."
            refuse(context, grpc.StatusCode.FAILED_PRECONDITION, message)
        except munge.CredentialRefused as error:
            message = f"MUNGE refused the credential: {error}. Both machines need the same key and time."
            refuse(context, grpc.StatusCode.UNAUTHENTICATED, message)
        if payload != self._login.payload:
            refuse(context, grpc.StatusCode.UNAUTHENTICATED, "The credential was made for another service.")
        return self._trust.of_user(context, user_id)


def add_own_runtimes(core: Core, server: grpc.Server, identify: Identify) -> None:
    """Serve of the RuntimeService only the calls named here, and those about the caller's jobs alone."""
    service = RuntimeService(core, lambda _: False)

    def restricted(method: str, jobs_in: Callable[[Any], Iterable[pb.Job]]) -> Any:
        def answer(request: Any, context: Context) -> Any:
            caller = identify(context)
            for job in jobs_in(request):
                job.user = caller.asks_about(job.user)
            reply = getattr(service, method)(request, context)
            if isinstance(reply, pb.StatusResponse) and not caller.admin:
                reply.ClearField("problems")  # They may name jobs.
            return reply

        parse, write = (getattr(pb, f"{method}{part}") for part in ("Request", "Response"))
        return grpc.unary_unary_rpc_method_handler(answer, parse.FromString, write.SerializeToString)

    handlers = {method: restricted(method, jobs_in) for method, jobs_in in _JOBS_IN_REQUEST.items()}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("coralq.v1.RuntimeService", handlers)]
    )


def _key_and_certificate(path: Path) -> tuple[str, str]:
    """Both are in one file, which is made at the first start."""
    if not path.exists():
        command = ["openssl", "req", "-x509", "-days", "36500", "-nodes", "-keyout", "-"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={SERVER_NAME}"]
        command += ["-addext", f"subjectAltName=DNS:{SERVER_NAME}"]
        try:
            made = subprocess.run(command, capture_output=True, check=True, timeout=60)
        except (OSError, subprocess.SubprocessError) as error:
            raise CoralQError("`openssl req` could not make its certificate. Install OpenSSL.") from error
        with creating_with_mode(0o600), atomic_path(path) as scratch:
            scratch.write_bytes(made.stdout)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(path, password="")
        key, begin, rest = path.read_text().partition(_BEGIN_CERTIFICATE)
    except OSError as error:
        raise CoralQError(
            f"{path}: cannot use it: {error.strerror}. Remove it, restart, and copy {_LOGIN_FILE} anew."
        ) from error
    return key, begin + rest
