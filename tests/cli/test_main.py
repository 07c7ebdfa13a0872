"""What holds for every command: the version, and streams that cannot be written."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "coralq_cli"]
TABLE = """
from coralq_cli import main, output
main.app = lambda **_: output.print_table(["a"], [["b"]])
main.main()
"""
# Each of the ways to standard output: typer's, `say`, `print_json` and rich's.
WRITERS = [
    [*COMMAND, "--help"],
    [*COMMAND, "deploy", "etc"],
    [*COMMAND, "deploy", "etc", "--json"],
    [sys.executable, "-c", TABLE],
]


def redirected(command, redirection, folder):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
    return subprocess.run(shell, cwd=folder, capture_output=True, text=True, timeout=120)


def test_the_version_is_the_projects_and_needs_no_heavy_import():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    done = subprocess.run(
        [sys.executable, "-Ximporttime", *COMMAND[1:], "--version"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, f"coralq {project['version']}\n")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "numba", "grpc", "pydantic"}


@pytest.mark.parametrize("command", WRITERS, ids=["help", "text", "json", "table"])
def test_a_full_or_closed_standard_output(command, tmp_path):
    full = redirected(command, ">/dev/full", tmp_path)
    assert (full.returncode, full.stderr) == (
        2,
        "Error: Cannot write to standard output: No space left on device.\n",
    )
    closed = redirected(command, ">&-", tmp_path)
    assert (closed.returncode, closed.stderr) == (0, "")
    reader, writer = os.pipe()
    os.close(reader)
    unread = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (unread.returncode, unread.stderr) == (1, b"")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_warning_that_cannot_be_written_spoils_no_result(tmp_path, redirection):
    (tmp_path / "coralq.toml").write_text("not settings")
    done = redirected([*COMMAND, "deploy", ".", "--json"], redirection, tmp_path)
    assert (done.returncode, len(json.loads(done.stdout)["kept"])) == (0, 1)
    assert redirected([*COMMAND, "--version"], f">/dev/full {redirection}", tmp_path).returncode == 2
