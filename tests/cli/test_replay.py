import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from coralq_cli.private_daemon import private_daemon
from coralq_workloads import synthetic_log, write_swf

STANDARD = [
    ("easy", "request"),
    ("sjbf", "last-two"),
    ("easy", "dcoral"),
    ("boost", "request"),
    ("boost", "dcoral"),
    ("boost", "oracle"),
]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "site.swf"
    write_swf(synthetic_log(1200), path)
    return path


def pairs(result):
    return [(run["policy"], run["estimator"]) for run in result["runs"]]


def test_a_replay_through_the_daemon_gives_the_same_schedule(coralq, log, tmp_path):
    here = coralq("replay", log, "--json", "--quantile", 0.75, "--schedule", tmp_path / "here.csv")
    with private_daemon() as address:
        flags = "--json", "--quantile", 0.75, "--schedule", tmp_path / "there.csv", "--server", address
        there = coralq("replay", log, *flags)
        assert json.loads(coralq("status", "--server", address, "--json").stdout)["finished_jobs"] == 0
    result = json.loads(here.stdout)
    assert result["runs"] == json.loads(there.stdout)["runs"]
    assert (tmp_path / "here.csv").read_bytes() == (tmp_path / "there.csv").read_bytes()
    assert pairs(result) == STANDARD and result["synthetic"]
    assert result["window_s"] == result["runs"][0]["max_wait_s"]
    waits = pd.read_csv(tmp_path / "here.csv").groupby(["policy", "estimator"], sort=False)["wait_s"].mean()
    assert waits.tolist() == pytest.approx([run["mean_wait_s"] for run in result["runs"]])


def test_each_named_pair_is_replayed(coralq, log):
    flags = "--policy fcfs --policy boost --estimator max-ratio --estimator oracle --window 48h --json"
    result = json.loads(coralq("replay", log, *flags.split()).stdout)
    assert pairs(result) == [(p, e) for p in ("fcfs", "boost") for e in ("max-ratio", "oracle")]
    assert result["window_s"] == 48 * 3600


def test_the_demo_prints_the_comparison_and_calls_it_synthetic(coralq):
    text = coralq("demo", "--jobs", 200).stdout
    assert all(word in text for word in ("fair share", "(control)", "median over 9", "synthetic", "mdrl"))


def test_a_log_that_the_model_trained_on_is_labelled(coralq, data):
    done = coralq("replay", data / "reference" / "kth-first5000.swf", "--estimator", "dcoral")
    assert "trained on this log" in done.stdout


def test_replay_imports_no_torch_and_help_no_pandas(log):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "coralq_cli", *arguments]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}

    replaying = imported("replay", str(log))
    assert "onnxruntime" in replaying and "torch" not in replaying
    assert not imported("--help") & {"pandas", "numpy", "numba", "grpc"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--server", "unix:{folder}/none.sock"], "No daemon answers"),
        (["--server", "nonsense"], "unix:PATH or HOST:PORT"),
        (["--policy", "lifo"], "Choose from fcfs"),
        (["--estimator", "guess"], "Choose from request"),
        (["--policy", "absent:Mine"], "No module named 'absent'"),
        (["--policy", "mine.py:Mine"], "write it as module:Class"),
        (["--policy", "json:Mine"], "has no attribute 'Mine'"),
        (["--estimator", "json:JSONDecoder"], "Subclass coralq_workloads.Estimator"),
        (["--repeats", "1000000"], "--repeats 1000000: give 1 to 1,000"),
        (["--window", "soon"], "not a duration"),
        (["--quantile", "90"], "between 0 and 1"),
        (["--model", "{folder}"], "card.json"),
        (["--schedule", "{folder}/missing/out.csv"], "does not exist"),
    ],
)
def test_bad_flags_exit_with_2_and_the_cause(coralq, log, tmp_path, flags, message):
    done = coralq("replay", log, "--json", *(flag.format(folder=tmp_path) for flag in flags), expect=2)
    assert message in done.stderr and not done.stdout


def test_an_ascii_terminal_gets_escapes(coralq, tmp_path):
    write_swf(synthetic_log(50), tmp_path / "é.swf")
    done = coralq(
        "replay", "é.swf", "--policy=easy", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert r"\xe9.swf: 50 jobs" in done.stdout
