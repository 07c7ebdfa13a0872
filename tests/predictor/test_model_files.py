import hashlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coralq_predictor import Dcoral, Model, Request, evaluate
from coralq_predictor.card import TrainingLog
from coralq_predictor.model import SHIPPED
from coralq_predictor.training import adapt
from coralq_predictor.training.examples import Examples
from coralq_workloads import CoralQError, synthetic_log

VERSION_1 = Path(__file__).parent / "fixtures" / "model-v1"  # Trained on a synthetic log, with few features.
VERSION_2 = VERSION_1.with_name("model-v2")


@pytest.mark.parametrize("folder", [VERSION_1, VERSION_2])
def test_a_model_of_each_version_still_opens_and_estimates(folder):
    workload = synthetic_log(1000, seed=9)
    assert evaluate(workload, Dcoral(Model(folder))).mae_s < 0.3 * evaluate(workload, Request()).mae_s


def test_a_version_1_model_can_still_be_adapted(tmp_path):
    result = adapt(synthetic_log(1500, seed=9), tmp_path, start=Model(VERSION_1), steps=30)
    assert min(each.loss for each in result.candidates.values()) < result.before.loss


@pytest.mark.parametrize("folder", [SHIPPED, VERSION_1, VERSION_2])
def test_the_compiled_network_agrees_with_the_onnx_file(folder):
    model, features = Model(folder), Examples.of(synthetic_log(1000)).features
    assert model._dense is not None
    assert model.logits(features) == pytest.approx(model._onnx_logits(features), abs=1e-3)


@pytest.mark.parametrize("weights", ["absent", "another network's"])
def test_the_onnx_file_decides_with_a_warning_when_the_weights_differ(tmp_path, weights):
    folder = shutil.copytree(VERSION_1, tmp_path / "model")
    path, card = folder / "weights.npz", folder / "card.json"
    if weights == "absent":
        path.unlink()
    else:
        np.savez(path, **{name: 2 * array for name, array in np.load(VERSION_1 / path.name).items()})
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        card.write_bytes(edited(weights_sha256=digest)(card.read_bytes()))
    workload = synthetic_log(500)
    expected = evaluate(workload, Dcoral(Model(VERSION_1))).mae_s
    with pytest.warns(UserWarning, match="weights.npz.*more slowly"):
        model = Model(folder)
    assert evaluate(workload, Dcoral(model)).mae_s == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("file", ["card.json", "model.onnx", "weights.npz"])
def test_a_file_of_a_gibibyte_is_refused(tmp_path, file):
    folder = shutil.copytree(VERSION_2, tmp_path / "model")
    os.truncate(folder / file, 2**30)
    with pytest.raises(CoralQError, match=f"{file}: it holds more than"):
        Model(folder)


def test_the_shipped_model_is_small_and_credits_its_logs():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 2_000_000
    logs = Model().card.training_logs
    assert [(bool(log.credit), log.synthetic) for log in logs] == [(True, False)] * 8 + [(False, True)]


def test_a_training_log_is_recognised_by_its_jobs():
    workload, model = synthetic_log(1000), Model()
    model.card.training_logs = [TrainingLog.of(workload)]
    assert model.trained_on(replace(workload.head(100), name="renamed", epoch_s=5))
    shifted = workload.jobs.assign(submit_s=workload.jobs["submit_s"] + 1000).tail(300)
    assert model.trained_on(replace(workload, jobs=shifted, epoch_s=-1000))
    assert not model.trained_on(synthetic_log(1000, seed=1))
    model.card.training_logs = [TrainingLog.of(workload, labelled=False)]
    assert not model.trained_on(workload)


def edited(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("card.json", lambda content: content[:50], "Invalid JSON"),
        ("card.json", lambda content: b"[]", "should be an object"),
        ("card.json", edited(format="other"), "not a runtime model"),
        ("card.json", lambda content: content + b" " * 2**22, "more than 4 MiB"),
        ("card.json", edited(format_version=99), "Upgrade CoralQ"),
        ("card.json", edited(features=["future.thing"]), "lacks the feature future.thing"),
        ("card.json", edited(features=["job.serial"]), "does not run"),
        ("card.json", edited(ratio_edges=[0.5, 0.1, 1]), "must rise"),
        ("card.json", edited(ratio_edges=[0.5, 1]), "does not fit"),
        ("card.json", edited(training_logs=3), "training_logs: "),
        ("model.onnx", lambda content: content[:-1], "damaged"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(tmp_path, file, damage, message):
    folder = shutil.copytree(VERSION_1, tmp_path / "model")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(CoralQError, match=message):
        Model(folder)
