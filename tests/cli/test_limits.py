"""`coralq limits` on a log and from a daemon, and the hook's hint."""

import csv
import json
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pandas as pd
import pytest

from coralq_deploy.cluster import wait_for
from coralq_proto import Job
from daemon_fixtures import Daemon, folder  # noqa: F401
from login_fixtures import coralq_as, login_settings, munged, publish_login

DAY_S = 86400
HOSTILE = "=cmd|<script>"


@pytest.fixture
def log(tmp_path):
    rows = [
        (user, day * DAY_S, 600, DAY_S, processors, name)
        for day in range(60)
        for user, processors, name in (("ada", 1, "align"), (HOSTILE, 2, HOSTILE))
    ]
    columns = ["user", "submit_s", "runtime_s", "request_s", "processors", "name"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def teach(daemon, user, name):
    ends_s = (time.time() - DAY_S * (60 - day) for day in range(60))
    job = Job(user=user, name=name, request_s=DAY_S, processors=1)
    daemon.client.report(
        ("finished", end_s, replace(job, job_id=f"{user}{end_s}", submit_s=end_s - 600), 600, "completed")
        for end_s in ends_s
    )


def test_a_log_is_ranked_and_users_text_stays_text(coralq, log, tmp_path):
    outputs = ("--csv", tmp_path / "out.csv", "--report", tmp_path / "out.html")
    advice = json.loads(coralq("limits", log, "--processors", 8, "--check", "--json", *outputs).stdout)
    assert [each["user"] for each in advice["users"]] == [HOSTILE, "ada"]
    assert advice["check"]["suggested"]["runs"] == 60
    with (tmp_path / "out.csv").open() as file:
        assert [row["user"] for row in csv.DictReader(file)] == [f"'{HOSTILE}", "ada"]
    page = (tmp_path / "out.html").read_text()
    assert "&lt;script&gt;" in page and HOSTILE not in page


def test_one_users_jobs_are_a_table(coralq, log):
    text = coralq("limits", log, "--user", "ada").stdout
    assert "align" in text and "1-00:00:00" in text and "1 lower limit would free" in text


def test_with_no_daemon_it_says_so_and_has_loaded_nothing_heavy(tmp_path):
    command = ["-X", "importtime", "-m", "coralq_cli", "limits", "--server", f"unix:{tmp_path}/none"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 2 and "No daemon answers" in done.stderr
    loaded = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "grpc" in loaded and not loaded & {"numpy", "numba", "pandas"}


def test_from_a_login_node_a_user_sees_only_their_own(folder):  # noqa: F811
    with munged(folder) as munge_socket, Daemon(folder, **login_settings(munge_socket)) as daemon:
        teach(daemon, "nobody", "mine")
        teach(daemon, "games", "theirs")
        address = publish_login(daemon)
        (job,) = json.loads(coralq_as("nobody", address, "limits", "--json").stdout)["jobs"]
        assert (job["step"], job["verdict"], job["saved_wait_s"]) == ("mine", "lower", None)
        for flags in (["--user", "games"], ["--all"]):
            refused = coralq_as("nobody", address, "limits", *flags, expect=2)
            assert ("PERMISSION_DENIED" in refused.stderr, refused.stdout) == (True, "")
        assert len(json.loads(coralq_as("root", address, "limits", "--all", "--json").stdout)["users"]) == 2


def test_the_hint_is_off_by_default_and_then_comes_once_even_over_a_restart(folder):  # noqa: F811
    def hinted(user):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(str(daemon.hook_path))
            connection.sendall(f"coralq1\tscheduler=slurm\tuser={user}\tlimit_min=1440\tname=fit\n".encode())
            return b"hint_min=" in connection.makefile("rb").read()

    with Daemon(folder, hook_socket="hook.sock") as daemon:
        teach(daemon, "ada", "fit")
        teach(daemon, "bob", "fit")
        assert not hinted("ada")
        daemon.restart(hint_every="7d")
        wait_for(lambda: hinted("ada"), "the hint", 60)
        assert not hinted("ada") and not hinted("eve")
        daemon.restart()
        wait_for(lambda: hinted("bob"), "another user's hint", 60)
        assert not hinted("ada")
