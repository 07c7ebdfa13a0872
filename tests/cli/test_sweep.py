import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

from coralq_cli.sweep.grid import cells_of, read_grid
from coralq_deploy.cluster import wait_for
from coralq_emulation import format_trace, heavy_tailed_trace
from coralq_workloads import CoralQError, synthetic_log, write_swf
from slurm_fixtures import private_slurm

GRID = """
version = 1

[[replay]]
logs = ["=site.swf", "broken.swf"]
policies = ["boost"]
estimators = ["last-two"]
seeds = [0, 1]
options = { window = "12h" }

[coflow]
traces = ["trace.txt"]
policies = ["aalo"]
"""


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    write_swf(synthetic_log(400), folder / "=site.swf")
    (folder / "broken.swf").touch()
    (folder / "trace.txt").write_text(format_trace(heavy_tailed_trace(seed=1, ports=10, coflows=20)))
    (folder / "grid.toml").write_text(GRID)
    return folder / "grid.toml"


@pytest.fixture(scope="module")
def table(coralq, grid):
    assert "the file is empty" in coralq("sweep", grid, expect=1).stderr
    return grid.parent / "grid-results" / "results.csv"


def test_a_failed_cell_is_reported_and_costs_no_other(table):
    rows = pd.read_csv(table)
    assert rows["status"].tolist() == ["done", "done", "failed", "failed", "done"]
    assert rows["input"][0] == "'=site.swf" and "empty" in rows["error"][2]
    assert rows["mean_wait_s"][:2].nunique() == 2 and rows["mean_cct_s"][4] > 0


def test_a_killed_sweep_resumes_to_the_same_table(coralq, grid, table, tmp_path):
    command = [sys.executable, "-m", "coralq_cli", "sweep", grid, "--out", tmp_path, "--jobs", "1"]
    with subprocess.Popen(command, start_new_session=True) as sweep:
        try:
            wait_for(lambda: list(tmp_path.glob("cells/*/result.json")), "the first cell")
        finally:
            os.killpg(sweep.pid, signal.SIGKILL)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*/result.json")}
    result = json.loads(coralq("sweep", grid, "--out", tmp_path, "--json", expect=1).stdout)
    assert result["reused"] == len(finished) < 3
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert (tmp_path / "results.csv").read_text() == table.read_text()


def test_a_slurm_array_gives_the_same_table(coralq, grid, table, tmp_path):
    with private_slurm() as slurm:
        coralq("sweep", grid, "--out", tmp_path, "--slurm", expect=1, env=os.environ | slurm.environment)
    assert len(list(tmp_path.glob("slurm/*_*_log.out"))) == 5
    assert (tmp_path / "results.csv").read_text() == table.read_text()


def test_training_seeds_are_trained_and_scored(coralq, grid, tmp_path):
    text = '[[train]]\nlogs = ["=site.swf"]\nevaluate = ["=site.swf"]\nseeds = [1, 2]\noptions.steps = 20'
    grid.with_name("train.toml").write_text(text)
    rows = json.loads(coralq("sweep", grid.with_name("train.toml"), "--out", tmp_path, "--json").stdout)[
        "rows"
    ]
    assert [(row["seed"], row["trained_on_log"]) for row in rows] == [(1, True), (2, True)]
    assert rows[0]["mae_s"] != rows[1]["mae_s"]


def names(path):
    return [cell.folder.name for cell in cells_of(read_grid(path), path, path.parent)]


def test_a_cell_changes_with_its_file_and_a_list_of_options_is_an_axis(tmp_path):
    (tmp_path / "grid.toml").write_text('[[replay]]\nlogs = ["log"]\noptions.window = ["1h", "2h"]')
    (tmp_path / "log").write_text("one")
    before = names(tmp_path / "grid.toml")
    (tmp_path / "log").write_text("two")
    assert len({*before, *names(tmp_path / "grid.toml")}) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to run"),
        ("[[replay", "not TOML"),
        ("version = 2", "version"),
        ('[[replay]]\nlogs = ["absent"]', "cannot read .*absent"),
        ('[[replay]]\nlogs = ["grid.toml"]\npolicy = ["easy"]', "replay.1.policy"),
        ('[[replay]]\nlogs = ["grid.toml"]\noptions.report = "x"', "cannot set report"),
    ],
)
def test_a_bad_grid_is_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(CoralQError, match=message):
        names(tmp_path / "grid.toml")


def test_coflow_training_seeds_are_trained_and_scored(coralq, grid, tmp_path):
    file = grid.with_name("agents.toml")
    file.write_text(
        '[[coflow_train]]\ntraces = ["trace.txt"]\nseeds = [1, 2]\noptions.steps = 48\n'
        'options.thresholds = "1MB,2MB,4MB,8MB,16MB,32MB,64MB,128MB,256MB"\n'
        "options.set = { validation_traces = 2, environments = 1 }"
    )
    rows = json.loads(coralq("sweep", file, "--out", tmp_path, "--json").stdout)["rows"]
    assert [(row["seed"], row["set.environments"]) for row in rows] == [(1, 1), (2, 1)]
    assert all(row["speedup_over_aalo"] > 0 for row in rows)
    cards = [json.loads((tmp_path / "cells" / row["cell"] / "model/card.json").read_text()) for row in rows]
    settings = [card["training"]["settings"] for card in cards]
    assert [(each["seed"], each["validation_traces"]) for each in settings] == [(1, 2), (2, 2)]


def test_a_training_cell_takes_several_json_logs(tmp_path):
    for name in ("a.json", "b.json"):
        (tmp_path / name).touch()
    path = tmp_path / "grid.toml"
    path.write_text('[[train]]\nlogs = ["a.json", "b.json"]\nevaluate = ["a.json"]')
    (cell,) = cells_of(read_grid(path), path, tmp_path / "out")
    assert cell.commands[0][-2:] == ["a.json", "b.json"]


def test_a_cell_whose_file_changed_while_it_waited_keeps_no_result(tmp_path):
    path, trace = tmp_path / "grid.toml", tmp_path / "trace.txt"
    path.write_text('[coflow]\ntraces = ["trace.txt"]\npolicies = ["aalo"]')
    trace.write_text("2 1\n1 0 1 0 1 1:1.0\n")
    (cell,) = cells_of(read_grid(path), path, tmp_path / "out")
    cell.folder.mkdir(parents=True)
    trace.write_text("2 1\n1 0 1 0 1 1:9.0\n")
    cell.run()
    assert not cell.finished and "trace.txt changed" in cell.error_file.read_text()


def test_a_grid_past_the_limit_is_refused_before_any_cell_is_made(tmp_path):
    axis = list(range(100))
    text = f'[[replay]]\nlogs = ["absent"]\nseeds = {axis}\n'
    text += f"options = {{a = {axis}, set = {{b = {axis}, c = {axis}}}}}"
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(CoralQError, match="100,000,000 cells, and a sweep takes 100,000"):
        names(tmp_path / "grid.toml")


def test_a_class_beside_the_file_is_swept_and_an_edit_runs_it_again(coralq, grid, tmp_path):
    source, file = tmp_path / "mine.py", tmp_path / "grid.toml"
    source.write_text("from coralq_backfill_sim import Backfill\nclass Mine(Backfill): depth = 2\n")
    file.write_text(f'[replay]\nlogs = ["{grid.parent}/=site.swf"]\npolicies = ["mine:Mine"]')
    (row,) = json.loads(coralq("sweep", file, "--json").stdout)["rows"]
    assert (row["policy"], row["jobs"], row["fidelity"]) == ("mine:Mine", 400, "unknown")
    source.write_text(source.read_text().replace("2", "3"))
    assert names(file) != [row["cell"]]
