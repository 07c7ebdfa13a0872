"""Real daemons for tests, and stand-ins for broken ones."""

import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from coralq_deploy.cluster import wait_for
from coralq_proto import Client, Job


class Daemon:
    """`coralq serve` with its settings, sockets, state and log in `folder`. Settings are TOML's keys."""

    def __init__(self, folder, environment=None, **settings):
        self.folder, self._environment = Path(folder), environment
        self.settings = {"listen": f"unix:{folder}/coralq.sock", "state": "coralq-state", **settings}
        self.settings.setdefault("forecast", {"enabled": False})  # Its process would slow every test.
        self.file, self.hook_path = self.folder / "test.toml", self.folder / "hook.sock"
        self.process = self.client = None

    def start(self, **changes):
        self.settings |= changes
        self.file.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in self.settings.items()))
        command = [sys.executable, "-m", "coralq_cli", "serve", "--config", self.file, "--until-eof"]
        with (self.folder / "test.log").open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, env=self._environment)
        wait_for(lambda: self.process.poll() is not None or self.logged("serving"), "the daemon", 180)
        assert self.process.poll() is None, self.log()
        (self.serving,) = self.logged("serving")
        self.address = self.serving["addresses"][0]
        self.client = Client(self.address, timeout_s=30)
        return self

    def stop(self, how=signal.SIGTERM):
        if self.client:
            self.client.close()
        self.process.send_signal(how)
        self.process.send_signal(signal.SIGCONT)
        self.process.wait(60)
        self.process.stdin.close()
        assert not re.search("^Traceback|bug in CoralQ|application.*Traceback", self.log(), re.M), self.log()
        return self.process.returncode

    def restart(self, how=signal.SIGTERM, **changes):
        self.stop(how)
        return self.start(**changes)

    def log(self):
        return (self.folder / "test.log").read_text()

    def logged(self, event):
        entries = [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in entries if entry["event"] == event]

    def wait_for_mode(self, mode):
        def in_force():
            status = self.client.status()
            return status.mode == mode and status.HasField("followed_ago_s")

        wait_for(in_force, f"mode {mode}")
        return self

    def teach(self, user, runtime_s, request_s=3600, count=40, **fields):
        """Give `user` a history of like jobs that ended in the last few minutes."""
        events, now = [], time.time()
        for number in range(count):
            end = now - 5 * (count - number)
            job = {"job_id": f"{user}-{now}-{number}", "processors": 1, "submit_s": end - runtime_s, **fields}
            events.append(
                ("finished", end, Job(user=user, request_s=request_s, **job), runtime_s, "completed")
            )
        self.client.report(events)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, default=str)


@contextmanager
def short_folder():
    """A socket's path must be short, which pytest's own folders are not."""
    with tempfile.TemporaryDirectory(prefix="coralq-test-", dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def folder():
    with short_folder() as path:
        yield path


@contextmanager
def impostor(path, behave):
    """Listen at `path`, and call `behave(connection)` after each request. Yields the list of requests."""
    requests = []

    def serve():
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with connection, suppress(OSError):
                    requests.append(connection.recv(8192))
                    behave(connection)

    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield requests
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            path.unlink()


def says(reply):
    return lambda connection: connection.sendall(reply)


def _floods(connection):
    for _ in range(10_000):
        connection.sendall(b"x" * 65536)


def _drips(connection):
    for _ in range(500):
        connection.sendall(b"c")
        time.sleep(0.01)


GARBAGE = {
    "silence": lambda connection: connection.recv(1),
    "hang-up": says(b""),
    "noise": says(bytes(range(256))),
    "another protocol": says(b"HTTP/1.1 200 OK\r\n\r\n"),
    "cut short": says(b"coralq1\testimate_s=5\tsoft_limit_s=60\tfactor=7\tmark=coralq[estimate_s=5]"),
    "not numbers": says(b"coralq1\testimate_s=5\tsoft_limit_s=nan\tfactor=1e9\tmark=coralq[estimate_s=5]\n"),
    "orders": says(b"coralq1\ttime_limit=1\ttime_min=1\twalltime=1\tmark=os.exit()\n"),
    "flood": _floods,
    "drip": _drips,
}
