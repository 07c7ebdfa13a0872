"""However a run ends, it is reported truly, and it leaves nothing."""

import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

from coralq_emulation import Coflow

# Those that Mininet raises if it is allowed to.
SYSCTLS = (
    *("fs/file-max", "kernel/pty/max", "net/core/wmem_max", "net/core/rmem_max", "net/ipv4/tcp_rmem"),
    *("net/ipv4/tcp_wmem", "net/core/netdev_max_backlog", "net/ipv4/neigh/default/gc_thresh3"),
)


def machine_state():
    paths = [Path("/proc/sys", name) for name in SYSCTLS]
    return socket.if_nameindex(), [path.read_text() for path in paths if path.exists()]


def living():
    """Each process's parent, network namespace and command."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
            found[int(folder.name)] = (
                parent,
                (folder / "ns/net").readlink(),
                (folder / "cmdline").read_text(),
            )
    return found


class Victim:
    """An experiment in its second run, and all that it has started."""

    def __init__(self, emulation):
        self.emulation, self.before = emulation, machine_state()
        emulation.wait_for("Run 1 of")
        everyone, self.pids = living(), [emulation.process.pid]
        for pid in self.pids:
            self.pids += [child for child, (parent, _, _) in everyone.items() if parent == pid]
        self.commands = {pid: everyone[pid][2] for pid in self.pids}
        self.networks = {everyone[pid][1] for pid in self.pids} - {Path("/proc/self/ns/net").readlink()}
        assert len(self.networks) == 3

    def find(self, words):
        return next(pid for pid in reversed(self.pids) if words in self.commands[pid])

    def check_nothing_is_left(self):
        deadline = time.monotonic() + 30
        while left := [
            command
            for pid, (_, network, command) in living().items()
            if self.commands.get(pid) == command and (network in self.networks or "coralq" in command)
        ]:
            assert time.monotonic() < deadline, left
            time.sleep(0.1)
        assert machine_state() == self.before


@pytest.fixture
def victim(mininet, emulate, trace_file):
    trace = trace_file(2, Coflow(1, 0, [0], [1], 600_000))

    def start(policy, *flags):
        return Victim(emulate(trace, "--link-mbit", 10, "--policy", policy, "--repeats", 100, *flags))

    return start


def test_ctrl_c_keeps_the_finished_runs(victim):
    run = victim("mdrl")
    run.emulation.signal_group(signal.SIGINT)
    result = run.emulation.finish(expect=130)
    assert (result["status"], result["error"]) == ("failed", "it was interrupted.")
    assert 1 <= len(result["runs"][0]["repeats"]) < 100
    run.check_nothing_is_left()


def test_sigkill_takes_the_daemon_and_even_a_stopped_coordinator(victim):
    run = victim("mdrl")
    assert run.find("serve")
    os.kill(run.find("testbed.inside\0"), signal.SIGSTOP)
    run.emulation.process.kill()
    assert run.emulation.finish(expect=-signal.SIGKILL) is None
    run.check_nothing_is_left()


@pytest.mark.parametrize(
    ("process", "blow", "words"),
    [
        pytest.param("}\x000\0", signal.SIGKILL, "host h0 died", id="crashed sender"),
        pytest.param("}\x001\0", signal.SIGSTOP, "deadline", id="hung receiver"),
        pytest.param("testbed.inside\0", signal.SIGKILL, "ended unexpectedly", id="crashed coordinator"),
        pytest.param("testbed.inside\0", signal.SIGSTOP, "hung past", id="hung coordinator"),
    ],
)
def test_a_failed_run_is_reported_as_failed(victim, tmp_path, process, blow, words):
    run = victim("fair", "--deadline", 3, "--report", tmp_path / "report.html")
    os.kill(run.find(process), blow)
    result = run.emulation.finish(expect=1)
    assert result["status"] == "failed" and words in result["error"]
    assert "Failed: in run " in run.emulation.stderr
    assert "FAILED" in (tmp_path / "report.html").read_text()
    run.check_nothing_is_left()
