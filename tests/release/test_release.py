"""Programs written against a release keep working, and what users stored with it opens whole."""

import hashlib
import shutil
from pathlib import Path

import pytest

from coralq_cli.private_daemon import private_daemon
from coralq_daemon.settings import load_settings
from coralq_emulation import Coflow, Fabric, Policy, Trace, load_actor, load_tuned, simulate
from coralq_emulation.mdrl.checkpoint import read_record
from coralq_predictor import Dcoral, Model, Request, evaluate
from coralq_proto import Client, Job
from coralq_workloads import synthetic_log
from released_interface import facts, run

TESTS = Path(__file__).parents[1]
FIRST = TESTS / "release/0.1.0"
POLICY = TESTS / "emulation/fixtures/version-1"


def broken(promised, now):
    """What is gone, and what an old subject newly needs. None may replace a default that code fills in."""
    old = {line.partition(": ")[0] for line in promised}
    gone = {
        line
        for line in promised - now
        if ": needs " not in line
        and not (": default of " in line and f"{line.split(' is ')[0]} is None" in now)
    }
    return sorted(gone | {line for line in now - promised if line.partition(": needs ")[0] in old})


@pytest.mark.parametrize(
    "file", sorted(TESTS.glob("release/*/*.txt")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_every_promise_is_kept(file):
    promised = set(file.read_text().splitlines())
    assert promised
    assert broken(promised, facts(file.stem)) == []


def test_a_loss_or_a_new_need_is_a_break_and_an_addition_is_none():
    promised = {"f: takes a", "f: needs a", "f: default of b is 1"}
    assert broken(promised, {"f: takes a", "f: default of b is None", "f: takes c", "g: needs a"}) == []
    assert broken(promised, {"f: needs c", "f: default of b is 2"}) == [
        "f: default of b is 1",
        "f: needs c",
        "f: takes a",
    ]


def test_the_released_files_are_as_they_were_released():
    for digest, name in map(str.split, (FIRST / "fixtures.sha256").read_text().splitlines()):
        assert hashlib.sha256((TESTS / name).read_bytes()).hexdigest() == digest, name


def test_the_store_opens_whole(tmp_path):
    state = shutil.copytree(FIRST / "state", tmp_path / "state")
    with private_daemon("--state", str(state)) as address, Client(address, timeout_s=60) as client:
        status, answer = client.status(), client.estimate(Job(user="ada", request_s=3600, processors=4))
    assert (status.finished_jobs, status.scored_jobs, list(status.problems)) == (5, 5, [])
    assert (status.mae_s, answer.similar_runtimes_s) == (pytest.approx(289.2), (400, 300, 200, 100))


def test_the_model_opens():
    log, model = synthetic_log(500, seed=9), Model(TESTS / "predictor/fixtures/model-v1")
    assert evaluate(log, Dcoral(model)).mae_s < 0.5 * evaluate(log, Request()).mae_s


def test_the_policy_the_thresholds_and_the_checkpoint_open():
    trace = Trace(2, [Coflow(0, 0, [0], [1], 12e6), Coflow(1, 1, [0], [1], 1e5)])
    served = simulate(trace, Policy("own", load_actor(POLICY)), Fabric(link_bytes_per_s=1e6, step_s=1))
    assert served.threshold_changes and served.cct_s[1] < served.cct_s[0]
    assert load_tuned(POLICY / "static.json").thresholds_bytes[0] == pytest.approx(23943.1478)
    assert [score.steps for score in read_record(POLICY / "checkpoint.npz").curve] == [32]


def test_the_settings_open():
    settings = load_settings(TESTS / "daemon/fixtures/settings-v1.toml")
    assert (settings.mode, settings.window, settings.retention.jobs) == ("priority", 36 * 3600, 1000)


def test_a_sweep_and_its_finished_cells_open(tmp_path, monkeypatch):
    monkeypatch.setattr("coralq_cli.sweep.grid.version", lambda _: "0.1.0")  # It is part of a cell's name.
    folder = shutil.copytree(FIRST / "sweep", tmp_path / "sweep")
    result = run("sweep", folder / "grid.toml")
    assert (result["cells"], result["reused"]) == (2, 2)
    table = "grid-results/results.csv"
    assert (folder / table).read_text() == (FIRST / "sweep" / table).read_text()
