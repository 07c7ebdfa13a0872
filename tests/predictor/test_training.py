import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from coralq_predictor import Dcoral, Model, Request, evaluate
from coralq_predictor.feature_layout import FEATURE_NAMES, TRAINED_FEATURES
from coralq_predictor.training import Settings, adapt, adaptation, model_files, train
from coralq_predictor.training.examples import Examples, thinned, unlabelled_features
from coralq_predictor.training.fit import fit
from coralq_predictor.training.losses import (
    centre_loss,
    class_coral_loss,
    coral_loss,
    covariance,
    ramp,
    ranked_probability_loss,
)
from coralq_predictor.training.made_up import made_up_log
from coralq_predictor.training.settings import BACKBONES
from coralq_predictor.training.validation import logits_of, validate
from coralq_workloads import CoralQError, Workload, synthetic_log

QUICK = Settings(steps=120, batch_size=64)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def test_the_coral_loss_matches_a_hand_computed_case():
    source = torch.tensor([[1.0, 0], [-1, 0], [0, 0]])  # Covariance [[1, 0], [0, 0]]
    target = torch.tensor([[7.0, 6], [3, 4], [5, 5]])  # Covariance [[4, 2], [2, 1]]
    assert coral_loss(covariance(source), covariance(target)) == pytest.approx((9 + 4 + 4 + 1) / (4 * 2**2))


def test_the_centre_loss_and_the_ramp_match_hand_computed_cases():
    embedding = torch.tensor([[0.0, 0], [2, 4], [9, 9]])
    assert centre_loss(embedding, torch.tensor([3, 3, 0])) == pytest.approx((1 + 4 + 1 + 4) / 6)
    assert [ramp(0), ramp(0.1), ramp(1)] == pytest.approx([0, 0.4621, 0.9999], abs=1e-4)


def test_alignment_within_classes_lets_sites_differ_in_their_mix():
    noise, shift = torch.tensor([[1.0], [-1]]).repeat(50, 1), 10
    source, target = (torch.arange(100) >= count for count in (50, 90))
    ours, theirs = (noise + shift * each[:, None] for each in (source, target))
    assert coral_loss(covariance(ours), covariance(theirs)) > 50
    assert class_coral_loss(ours, source.long(), theirs, target.long()) < 0.001
    assert class_coral_loss(ours, source.long(), 3 * theirs, target.long()) > 10


def test_the_ranked_probability_loss_grows_with_the_distance():
    certain = torch.tensor([[1.0, 0, 0]] * 3).log()
    losses = ranked_probability_loss(certain, torch.tensor([0, 1, 2]), torch.tensor([0.25, 0.5]))
    assert losses.tolist() == [0, 0.25, 0.75]


def test_a_burst_is_thinned_and_other_jobs_are_not():
    table = {
        "submit_s": 0,
        "runtime_s": 1,
        "request_s": 9,
        "processors": 1,
        "user": ["a"] * 20_000 + ["b"] * 8,
    }
    rows = thinned(Workload.from_table(table))
    assert 750 < (rows < 20_000).sum() <= 800 and rows[-8:].tolist() == list(range(20_000, 20_008))


def test_examples_are_the_same_whichever_others_are_wanted():
    workload, rows = synthetic_log(500), np.array([400, 7, 123])
    columns = [FEATURE_NAMES.index(name) for name in TRAINED_FEATURES]
    some, every = Examples.of(workload, rows, crowd=False), Examples.of(workload)
    assert (some.features[:, columns] == every.features[rows][:, columns]).all()


def test_some_training_examples_are_described_during_their_wait():
    workload = Workload.from_table(synthetic_log(1000).jobs.assign(wait_s=600.0))
    waited = Examples.for_training(workload).features[:, FEATURE_NAMES.index("match.log_waited")]
    assert 0.15 < (waited > 0).mean() < 0.35 and waited.max() <= np.log(11) / 4


def shifted_site(random, noise):
    """One feature tells long jobs from short ones at any site. Others hold only the site's noise."""
    long = random.choice([-1.0, 1.0], 2000)
    features = np.zeros((len(long), len(FEATURE_NAMES)), np.float32)
    features[:, 0] = long + random.normal(0, 0.4, len(long))
    features[:, 1:4] = random.normal(0, noise, (len(long), 3))
    return Examples(features, np.full(len(long), 36_000.0), np.where(long > 0, 36_000.0, 600.0))


@pytest.mark.parametrize("alignment", ["whole", "classes", "part"])
def test_each_alignment_changes_what_is_learned(alignment):
    source, target = (Examples.of(synthetic_log(300, seed=seed)) for seed in (0, 1))
    plain, aligned = (
        fit([source], target.features, replace(QUICK, steps=20, coral_weight=weight, alignment=alignment))
        for weight in (0, 1000)
    )
    assert not torch.allclose(plain.head.weight, aligned.head.weight, atol=1e-4)


def test_on_a_constructed_shift_adaptation_beats_no_adaptation():
    random = np.random.default_rng(0)
    source, target = shifted_site(random, noise=0), shifted_site(random, noise=40)
    settings = Settings(steps=250, batch_size=96)
    plain, aligned = (
        validate(fit([source], target.features, replace(settings, coral_weight=weight)), target).accuracy
        for weight in (0, 10)
    )
    assert aligned > plain + 0.1


def test_the_centre_loss_draws_classes_together():
    examples = Examples.of(synthetic_log(1000))

    def scatter(weight):
        network = fit([examples], None, replace(QUICK, centre_weight=weight))
        embedding = network.embed(network.select(examples.features))
        return centre_loss(embedding, torch.tensor(examples.classes)) / embedding.var(0).mean()

    assert scatter(10) < 0.8 * scatter(0)


def test_the_same_seed_gives_the_same_network():
    sources = [Examples.of(synthetic_log(300, seed=seed)) for seed in (0, 1)]
    first, again, other = (fit(sources, None, replace(QUICK, steps=5, seed=seed)) for seed in (1, 1, 2))
    assert torch.equal(first.head.weight, again.head.weight)
    assert not torch.equal(first.head.weight, other.head.weight)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_each_backbone_learns_and_exports_what_it_learned(backbone, tmp_path):
    site = synthetic_log(600, seed=1)
    model = train([synthetic_log(1500)], tmp_path, target=site, settings=replace(QUICK, backbone=backbone))
    features = Examples.of(site).features
    in_torch = logits_of(model_files.load_network(model), features).numpy()
    np.testing.assert_allclose(model.logits(features), in_torch, atol=1e-3)
    assert evaluate(site, Dcoral(model)).mae_s < 0.5 * evaluate(site, Request()).mae_s
    assert [log.labelled for log in model.card.training_logs] == [True, False]
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_adapting_learns_a_sites_habit_from_its_earlier_jobs(tmp_path):
    # Here the size decides the runtime, which no other site can teach.
    random = np.random.default_rng(0)
    serial = random.random(1500) < 0.5
    table = {"submit_s": np.arange(1500) * 40_000, "runtime_s": np.where(serial, 30_000, 3000)}
    table |= {
        "processors": np.where(serial, 1, 8),
        "request_s": 36_000,
        "user": random.integers(1000, size=1500),
    }
    site = Workload.from_table(table)
    result = adapt(site, tmp_path, steps=100)
    assert result.kept and (result.training_jobs, result.validation_jobs) == (1200, 300)
    assert result.candidates[result.coral_weight].loss == min(
        each.loss for each in result.candidates.values()
    )
    assert evaluate(site, Dcoral(Model(tmp_path))).mae_s < 0.5 * evaluate(site, Dcoral()).mae_s
    assert result.model.trained_on(site)


def test_an_adaptation_that_loses_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "_RECIPE", Settings(learning_rate=0.9, batch_size=8))
    result = adapt(synthetic_log(800), tmp_path, steps=3)
    assert not result.kept and Model(tmp_path).id == Model().id


def test_an_adaptation_that_loses_leaves_a_sites_earlier_model(tmp_path):
    shutil.copytree(next((Path(__file__).parent / "fixtures").glob("*/card.json")).parent, tmp_path / "site")
    earlier = Model(tmp_path / "site").id
    site = Workload.from_table(synthetic_log(600).jobs.assign(runtime_s=np.nan))
    assert adapt(site, tmp_path / "site").model.id == Model(tmp_path / "site").id == earlier != Model().id


def test_jobs_with_no_runtime_can_be_aligned_with_but_not_validated_on(tmp_path):
    site = Workload.from_table(synthetic_log(600).jobs.assign(runtime_s=np.nan))
    assert unlabelled_features(site).shape == (600, len(FEATURE_NAMES))
    assert not adapt(site, tmp_path).kept and Model(tmp_path).id == Model().id


def test_made_up_jobs_are_mixed_in_and_named_on_the_card(tmp_path, monkeypatch):
    monkeypatch.setattr("coralq_predictor.training.from_scratch.made_up_log", lambda: made_up_log(3000))
    model = train([synthetic_log(300)], tmp_path, settings=replace(QUICK, steps=5), made_up=True)
    assert model.card.training_logs[-1].synthetic and model.trained_on(made_up_log(3000))
    assert (made_up_log(3000).jobs[["array_id", "comment", "name"]] != "").any().all()


def test_small_logs_and_foreign_folders_are_refused(tmp_path):
    with pytest.raises(CoralQError, match="150 usable jobs are too few"):
        train([synthetic_log(150)], tmp_path)
    with pytest.raises(CoralQError, match="400 usable jobs are too few"):
        adapt(synthetic_log(400), tmp_path)
    (tmp_path / "model.onnx").write_text("someone else's")
    with pytest.raises(CoralQError, match="another kind"):
        train([synthetic_log(300)], tmp_path)
