"""The port for login nodes, with a real munged."""

import json
import os
import socket
import stat
import subprocess

import grpc
import pytest

from coralq_proto import Client, DaemonError, Job, login, munge
from coralq_proto.channel import client_address
from coralq_proto.login import METADATA_KEY, SERVER_NAME, Login
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceStub
from daemon_fixtures import Daemon, folder, short_folder  # noqa: F401
from login_fixtures import coralq_as, login_settings, munged, publish_login, python_as

ESTIMATE = ("estimate", "--time", "60", "--json")


@pytest.fixture(scope="module")
def site():
    with (
        short_folder() as place,
        munged(place) as munge_socket,
        Daemon(place, trusted_users=["lp"], **login_settings(munge_socket)) as daemon,
    ):
        daemon.teach("nobody", 111)
        daemon.teach("games", 222)
        daemon.login_address = publish_login(daemon)
        daemon.login = Login.read(place / "login.toml")
        yield daemon


def runtimes_seen_by(user, site, *flags):
    answer = json.loads(coralq_as(user, site.login_address, *ESTIMATE, *flags).stdout)
    return set(answer["similar_runtimes_s"])


def status_with(site, credential):
    pinned = grpc.ssl_channel_credentials(site.login.certificate.encode())
    options = [("grpc.ssl_target_name_override", SERVER_NAME), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(site.login.address, pinned, options) as channel:
        metadata = [] if credential is None else [(METADATA_KEY, credential)]
        try:
            RuntimeServiceStub(channel).Status(pb.StatusRequest(), metadata=metadata, timeout=60)
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"
    return "OK"


def changed_login(site, place, **changes):
    (place / "login.toml").write_text(site.login._replace(**changes).as_toml())
    return f"login:{place}/login.toml"


def test_a_user_sees_their_own_runtimes_and_an_administrator_anyones(site):
    assert runtimes_seen_by("nobody", site) == {111}
    assert runtimes_seen_by("games", site, "--user", "") == {222}
    assert runtimes_seen_by("lp", site, "--user", "games") == {222}
    refused = coralq_as("nobody", site.login_address, *ESTIMATE, "--user", "games", expect=2)
    assert ("only your own jobs" in refused.stderr, refused.stdout) == (True, "")


def test_a_batch_cannot_smuggle_in_another_user(site):
    own, other = (Job(user=user, request_s=3600, processors=1) for user in ("nobody", "games"))
    script = f"""
from coralq_proto import Client, Job
client = Client({site.login_address!r}, timeout_s=60)
print(client.estimate_batch([{own!r}])[0].similar_runtimes_s[0])
client.estimate_batch([{own!r}, {other!r}])
"""
    done = subprocess.run([*python_as("nobody"), "-c", script], capture_output=True, text=True)
    assert (done.stdout, "PERMISSION_DENIED" in done.stderr) == ("111.0\n", True)


def test_not_even_root_changes_anything_through_the_port(site):
    with Client(site.login_address, timeout_s=60) as client:
        assert client.status().finished_jobs >= 80
        removal = lambda: client.remove_jobs(user="games")  # noqa: E731
        for call in (lambda: client.report([]), client.pause, client.load_model, client.replay, removal):
            with pytest.raises(DaemonError, match="does not do this for login nodes"):
                call()


def test_a_credential_works_once(site):
    credential = munge.encode(site.login.payload, 0, site.login.munge_socket)
    assert status_with(site, credential) == "OK"
    assert status_with(site, credential).startswith("UNAUTHENTICATED: MUNGE refused the credential: Replayed")


def test_bad_credentials_are_refused(site, folder):  # noqa: F811
    ours, good = site.login.munge_socket, munge.encode(site.login.payload, 0, site.login.munge_socket)
    with munged(folder) as theirs:
        from_another_cluster = munge.encode(site.login.payload, 0, str(theirs))
    bad = {
        "none": None,
        "empty": "",
        "noise": "MUNGE:" + "A" * 200 + ":",
        "altered": good[:60] + ("B" if good[60] == "A" else "A") + good[61:],
        "another key": from_another_cluster,
        "no payload, as most services use": munge.encode(b"", 0, ours),
        "a payload of Slurm's form": munge.encode(b"\x02" + bytes(32), 0, ours),
        "for another daemon": munge.encode(site.login._replace(certificate="other").payload, 0, ours),
        "for another reader": munge.encode(site.login.payload, 65534, ours),
    }
    outcomes = {name: status_with(site, credential).split(":")[0] for name, credential in bad.items()}
    assert outcomes == dict.fromkeys(bad, "UNAUTHENTICATED")
    assert status_with(site, good) == "OK"


def test_only_the_daemons_user_can_open_what_a_client_sends(site, tmp_path):
    address = changed_login(site, tmp_path, daemon_user_id=65534)  # The daemon is root.
    with Client(address) as client, pytest.raises(DaemonError, match="Unauthorized credential"):
        client.status()


def test_a_daemon_with_another_certificate_is_not_called(site, tmp_path):
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", os.devnull]
    other = subprocess.check_output([*command, "-subj", f"/CN={SERVER_NAME}"], stderr=subprocess.DEVNULL)
    address = changed_login(site, tmp_path, certificate=other.decode())
    said = coralq_as("root", address, "status", expect=2).stderr
    assert ("lacks the certificate" in said, said.count("\n")) == (True, 1), said


def test_what_is_missing_is_named(site, tmp_path):
    def failure(address):
        with pytest.raises(DaemonError) as caught, Client(address) as client:
            client.status()
        return str(caught.value)

    assert "MUNGE cannot vouch" in failure(changed_login(site, tmp_path, munge_socket=f"{tmp_path}/none"))
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
    assert f"does not answer at {nowhere}" in failure(changed_login(site, tmp_path, address=nowhere))
    assert "No such file" in failure(f"login:{tmp_path}/none")
    for text, cause in [
        ("[", "not TOML"),
        ("version = 2", "version 1"),
        ('address = "a:1"', "daemon_user_id"),
    ]:
        (tmp_path / "login.toml").write_text(text)
        assert cause in failure(f"login:{tmp_path}/login.toml")


def test_a_login_node_needs_no_flags(tmp_path, monkeypatch):
    monkeypatch.delenv("CORALQ_SERVER", raising=False)
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(login, "PLACES", (tmp_path / "none.toml", tmp_path / "login.toml"))
    own = tmp_path / "coralq/coralq.sock"
    assert client_address() == f"unix:{own}"
    (tmp_path / "login.toml").touch()
    assert client_address() == f"login:{tmp_path}/login.toml"
    own.parent.mkdir()
    own.touch()
    assert client_address() == f"unix:{own}"


def test_the_certificate_lasts_and_a_busy_port_stops_nothing_else(site):
    assert stat.S_IMODE((site.folder / "coralq-state/login-key.pem").stat().st_mode) == 0o600
    with socket.create_server(("127.0.0.1", 0)) as taken:
        site.restart(login_listen=f"127.0.0.1:{taken.getsockname()[1]}")
        assert "Login nodes are not served" in site.client.status().problems[0]
    site.restart(login_listen=site.login.address)
    assert runtimes_seen_by("nobody", site) == {111}
