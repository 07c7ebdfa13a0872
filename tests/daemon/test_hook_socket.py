"""The hooks' socket, with odd requests and with clients that misbehave."""

import socket
import threading
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from coralq_daemon import line_server
from coralq_daemon.core import Core
from coralq_daemon.scheduler.hook_socket import serving_hooks
from coralq_daemon.settings import Settings
from coralq_daemon.store import open_store
from daemon_fixtures import folder  # noqa: F401
from site_fixtures import WIDE

RELEASED = b"coralq1\tscheduler=pbs\tuser=ada\tprocessors=8\tlimit_s=600\tqueue=gpu\tname=align\taccount=lab"
NOTHING = b"coralq1\n"


@pytest.fixture
def hook(folder, monkeypatch):  # noqa: F811
    """Yields a function that connects. Its `asked` lists the jobs that reached the estimator."""

    def connect():
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(30)
        connection.connect(str(folder / "hook.sock"))
        return connection

    monkeypatch.setattr(line_server, "_PATIENCE_S", 600)  # Any waiting for a silent client then shows.
    with open_store(folder) as store, ExitStack() as stack:
        core, connect.asked = Core(Settings(), store), []
        estimate = core.site.estimate
        core.site.estimate = lambda job: connect.asked.append(job) or estimate(job)
        stack.enter_context(serving_hooks(core, folder / "hook.sock"))
        yield connect
    assert "hooks" not in [thread.name for thread in threading.enumerate()]


def ask(connection, line):
    connection.sendall(line)
    return connection.makefile("rb").read()


def test_a_hook_may_send_every_detail_or_none(hook):
    details = "".join(f"\t{name}={quote(str(value))}" for name, value in list(WIDE._asdict().items())[8:])
    for line in (RELEASED, RELEASED + details.encode()):
        assert b"estimate_s=" in ask(hook(), line + b"\n")
    narrow, wide = (job._replace(job_id=WIDE.job_id, submit_s=WIDE.submit_s) for job in hook.asked)
    assert (narrow, wide) == (type(WIDE)(*WIDE[:8]), WIDE)


def test_an_odd_detail_costs_no_estimate(hook):
    odd = (
        b"\tnodes=two\tcpus=-1\tgpus=inf\tmemory_mib=nan\tpriority=1e999\tqos=%ff\xff\tcomment="
        + b"%C3%A9" * 10**5
    )
    assert b"estimate_s=" in ask(hook(), RELEASED + odd + b"\n")
    assert hook.asked[0][8:] == type(WIDE)(*WIDE[:8], qos="\ufffd" * 2, comment="é" * 1024)[8:]


def test_silent_and_slow_clients_delay_no_other(hook):
    silent, slow = [hook() for _ in range(10)], hook()
    slow.sendall(RELEASED[:20])
    reply = ask(hook(), RELEASED + b"\n")
    assert reply.startswith(b"coralq1\testimate_s=")
    assert ask(slow, RELEASED[20:] + b"\n").startswith(b"coralq1\testimate_s=")
    for _ in range(80):  # Too many wait now, so the first are given up.
        hook()
    assert [connection.recv(100) for connection in silent] == [NOTHING] * 10
    assert ask(hook(), NOTHING) == NOTHING


def test_a_silent_client_is_given_up_and_so_is_an_endless_line(hook, monkeypatch):
    endless = hook()
    endless.sendall(b"x" * line_server.LONGEST_LINE)
    assert endless.recv(100) == NOTHING
    hook().close()
    monkeypatch.setattr(line_server, "_PATIENCE_S", 0.05)
    assert hook().recv(100) == NOTHING
