"""Who may connect, and who may change the history."""

import json
import os
import shutil
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import suppress

import pytest

from coralq_proto import Client, DaemonError, Job
from daemon_fixtures import Daemon, folder  # noqa: F401
from slurm_fixtures import require

# Tries each call, and prints how it went. It becomes another user only once its imports are done.
CALLER = """
import json, os, pwd, sys
from coralq_proto import Client, DaemonError, Job
if sys.argv[2]:
    os.setuid(pwd.getpwnam(sys.argv[2]).pw_uid)
client = Client(sys.argv[1], timeout_s=60)
calls = {
    "estimate": lambda: client.estimate(Job(request_s=60, processors=1)),
    "report": lambda: client.report([]),
    "replay": lambda: client.replay().close(),
    "load_model": client.load_model,
    "pause": client.pause,
}
outcomes = {}
for name, call in calls.items():
    try:
        call()
        outcomes[name] = "OK"
    except DaemonError as error:
        outcomes[name] = error.code.name
print(json.dumps(outcomes))
"""
TRUSTED = dict.fromkeys(["estimate", "report", "replay", "load_model", "pause"], "OK")
ASKS_ONLY = dict.fromkeys(TRUSTED, "PERMISSION_DENIED") | {"estimate": "OK"}
SHUT_OUT = dict.fromkeys(TRUSTED, "UNAVAILABLE")


def outcomes(address, user="", **variables):
    command = [sys.executable, "-c", CALLER, address, user]
    return json.loads(subprocess.check_output(command, env=os.environ | variables, timeout=120))


def test_unix_sockets_and_loopback(folder):  # noqa: F811
    require(None if os.geteuid() == 0 else "calling as other users needs root")
    folder.chmod(0o755)
    listen, public = [f"unix:{folder}/coralq.sock", "127.0.0.1:0"], f"unix:{folder}/public.sock"
    with Daemon(
        folder, listen=listen, public_listen=public, trusted_users=["games"], hook_socket="hook.sock"
    ) as daemon:
        for name in ("coralq.sock", "hook.sock", "coralq-state", "coralq-state/coralq.sqlite3"):
            assert stat.S_IMODE((folder / name).stat().st_mode) & 0o077 == 0, name
        own, loopback = daemon.serving["addresses"]
        assert outcomes(own) == outcomes(loopback) == outcomes(loopback, "games") == TRUSTED
        assert outcomes(own, "nobody") == SHUT_OUT
        assert outcomes(loopback, "nobody") == outcomes(public, "nobody") == outcomes(public) == ASKS_ONLY


@pytest.mark.parametrize("key", ["listen", "public_listen", "metrics_listen"])
def test_beyond_loopback_needs_tls(coralq, folder, key):  # noqa: F811
    settings = {"listen": f"unix:{folder}/coralq.sock", key: "0.0.0.0:0"}
    (folder / "site.toml").write_text("".join(f'{name} = "{value}"\n' for name, value in settings.items()))
    assert (
        "TLS" in coralq("serve", "--config", folder / "site.toml", "--until-eof", expect=2, input="").stderr
    )


def test_a_file_is_not_replaced_by_a_socket(coralq, folder):  # noqa: F811
    (folder / "notes").write_text("mine")
    assert "not a socket" in coralq("serve", "--listen", f"unix:{folder}/notes", expect=2).stderr
    assert (folder / "notes").read_text() == "mine"


def certify(place, name, authority=None):
    signer = ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key"] if authority else []
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    names = [
        "-subj",
        f"/CN={name}",
        *(["-addext", "subjectAltName=IP:127.0.0.1"] if name == "server" else []),
    ]
    command = ["openssl", "req", "-x509", "-days", "1", *key, *names, *signer, "-out", f"{name}.pem"]
    subprocess.run(command, cwd=place, check=True, capture_output=True)
    files = {"CA": "ca.pem", "CERT": f"{name}.pem", "KEY": f"{name}.key"}
    return {f"CORALQ_TLS_{part}": str(place / file) for part, file in files.items()}


def test_tls_admits_certified_clients_and_trusts_the_named_ones(folder, coralq, monkeypatch):  # noqa: F811
    require(None if shutil.which("openssl") else "openssl is not installed")
    certify(folder, "ca")
    _, admin, guest = (certify(folder, name, "ca") for name in ("server", "admin", "guest"))
    tls = {
        "certificate": "server.pem",
        "key": "server.key",
        "client_ca": "ca.pem",
        "trusted_names": ["admin"],
    }
    with Daemon(folder, listen="127.0.0.1:0", metrics_listen="127.0.0.1:0", tls=tls) as daemon:
        assert outcomes(daemon.address, **admin) == TRUSTED
        assert outcomes(daemon.address, **guest) == ASKS_ONLY
        assert outcomes(daemon.address, **certify(folder, "stranger")) == outcomes(daemon.address) == SHUT_OUT
        with pytest.raises(DaemonError, match="CORALQ_TLS_CA"):
            daemon.client.estimate(Job(request_s=60, processors=1))

        def scrape(context):
            port = int(daemon.serving["metrics"].split(":")[1])
            with context.wrap_socket(
                socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1"
            ) as line:
                line.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
                return line.recv(100)

        context = ssl.create_default_context(cafile=folder / "ca.pem")
        with suppress(OSError):  # The refusal is an alert or a hang-up, whichever arrives first.
            assert scrape(context) == b""
        context.load_cert_chain(folder / "guest.pem", folder / "guest.key")
        with socket.create_connection(("127.0.0.1", int(daemon.serving["metrics"].split(":")[1]))):
            assert b"200 OK" in scrape(context)  # A client that says nothing holds up no other.

    shutil.copy(folder / "guest.key", folder / "server.key")
    assert "must fit the certificate" in coralq("serve", "--config", daemon.file, expect=2).stderr
    monkeypatch.setenv("CORALQ_TLS_CA", str(folder / "ca.pem"))
    with pytest.raises(DaemonError, match="CORALQ_TLS_KEY"):
        Client(daemon.address)
