import json
import os
import subprocess
import sys

import pytest

from coralq_emulation import Trace, format_trace
from coralq_emulation.testbed.requirements import requirements
from slurm_fixtures import require


def _require(vm):
    require("; ".join(f"{r.name}: {r.detail}" for r in requirements(vm=vm) if r.needed and not r.met))


@pytest.fixture(scope="session")
def mininet():
    _require(vm=False)


@pytest.fixture(scope="session")
def qemu():
    _require(vm=True)


@pytest.fixture
def trace_file(tmp_path):
    def write(ports, *coflows, name="trace.txt"):
        (tmp_path / name).write_text(format_trace(Trace(ports, coflows)))
        return tmp_path / name

    return write


class Emulation:
    """`coralq coflow emulate --json` in the background, in a process group of its own, as under a shell."""

    def __init__(self, arguments, prefix):
        command = [*prefix, sys.executable, "-m", "coralq_cli", "coflow", "emulate", "--json", *arguments]
        self.process = subprocess.Popen(
            ["env", "--default-signal=INT", *map(str, command)],  # A background job inherits it ignored.
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.stderr = ""

    def wait_for(self, text):
        while text not in self.stderr:
            line = self.process.stderr.readline()
            assert line, self.stderr
            self.stderr += line.decode()

    def signal_group(self, number):
        os.killpg(self.process.pid, number)

    def finish(self, expect=0, timeout=600):
        stdout, stderr = self.process.communicate(timeout=timeout)
        self.stderr += stderr.decode()
        assert "Traceback" not in self.stderr, self.stderr
        assert self.process.returncode == expect, self.stderr
        return json.loads(stdout) if stdout else None


@pytest.fixture
def emulate():
    started = []

    def start(*arguments, prefix=()):
        started.append(Emulation(arguments, prefix))
        return started[-1]

    yield start
    for emulation in started:
        with emulation.process as process:
            process.kill()
