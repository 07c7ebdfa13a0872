"""`coralq train`, `evaluate`, `transfer` and `tune`."""

import json

import numpy as np
import pytest

from coralq_daemon.settings import load_settings
from coralq_predictor import Model
from coralq_workloads import synthetic_log, write_swf


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for seed, name in enumerate(["one", "two"]):
        write_swf(synthetic_log(900, seed=seed), folder / f"{name}.swf")
    return folder / "one.swf", folder / "two.swf"


def test_train_then_adapt_then_evaluate(coralq, logs, tmp_path):
    one, two = logs
    coralq("train", one, "--target", two, "--steps", 60, "--credit", "one.swf=Us", "--out", tmp_path / "new")
    assert Model(tmp_path / "new").card.training_logs[0].credit == "Us"
    flags = "--model", tmp_path / "new", "--out", tmp_path / "site", "--json"
    adapted = json.loads(coralq("train", "--target", two, *flags).stdout)
    assert adapted["kept"] and len(adapted["candidates"]) == 4
    result = json.loads(coralq("evaluate", two, "--model", tmp_path / "site", "--json").stdout)
    assert result["trained_on_log"] and result["model_id"] == adapted["model_id"]
    scores = result["estimators"]
    assert scores["oracle"]["accuracy"] == 1 and scores["dcoral"]["mae_s"] < scores["request"]["mae_s"]


def test_evaluate_replays_the_daemons_learning(coralq, logs):
    result = json.loads(coralq("evaluate", logs[0], "--learning", "--json").stdout)
    scores = result["estimators"]
    assert scores["dcoral-learning"]["mae_s"] < scores["request"]["mae_s"]
    assert result["learning"]["refits"] == 1


def test_train_says_what_it_needs(coralq, logs, tmp_path):
    assert "Give --target" in coralq("train", "--out", tmp_path, expect=2).stderr
    flags = "--target", logs[0], "--backbone", "cnn", "--out", tmp_path
    assert "--backbone is for a new model" in coralq("train", *flags, expect=2).stderr


def test_transfer_gives_the_posters_table_and_picture(coralq, logs, tmp_path):
    methods = ["request", "random-forest", "xgboost", "ff", "dcoral-ff"]
    flags = [word for method in methods for word in ("--method", method)]
    done = coralq("transfer", *logs, *flags, "--steps", 60, "--tsne", tmp_path / "map.png", "--json")
    result = json.loads(done.stdout)
    assert [(task["sources"], task["target"]) for task in result["tasks"]] == [
        (["one"], "two"),
        (["two"], "one"),
    ]
    for method in methods[1:]:
        accuracies, whole = (
            [task["methods"][method]["accuracy"] for task in result["tasks"]],
            result["methods"],
        )
        assert whole[method]["accuracy_variance"] == pytest.approx(np.var(accuracies))
        assert whole[method]["mean_accuracy"] > whole["request"]["mean_accuracy"] + 0.3
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_tune_prints_settings_that_the_daemon_accepts(coralq, tmp_path):
    write_swf(synthetic_log(2400, load=0.9), tmp_path / "busy.swf")
    text = coralq("tune", tmp_path / "busy.swf", "--max-wait", "3x", "--seeds", 2).stdout
    assert text.startswith("Not a forecast: no site was given") and "no recommendation" in " ".join(
        text.split()
    )
    assert "with requests (control)" in text and "PriorityMaxAge=" in text
    lines = text.partition("The daemon's settings:")[2].partition("slurm.conf:")[0]
    (tmp_path / "coralq.toml").write_text(lines)
    assert load_settings(tmp_path / "coralq.toml").mode == "priority"
