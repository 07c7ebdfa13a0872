from dataclasses import replace

import numpy as np
import pytest
import torch

from coralq_predictor import Dcoral, Model, evaluate
from coralq_predictor.learning import review as reviewing
from coralq_predictor.learning.outcome import Outcome, Trial
from coralq_predictor.learning.replay import evaluate_learning, learning_answers
from coralq_predictor.learning.review import EndedExamples, fine_tuned, review
from coralq_predictor.learning.schedule import Timing
from coralq_predictor.training.examples import ends_of
from coralq_predictor.training.model_files import load_network
from coralq_workloads import Workload

MODEL = Model()
WON, LOST = Trial(200, 1, 2, 1, 2), Trial(200, 2, 1, 2, 1)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def site(jobs, long_qos="long"):
    """The QOS decides the runtime, and every user is new, so only a refit can learn it."""
    qos = np.random.default_rng(0).choice(["long", "debug"], jobs)
    table = {
        "submit_s": np.arange(jobs) * 3000,
        "runtime_s": np.where(qos == long_qos, 30_000, 3000),
        "qos": qos,
    }
    return Workload.from_table(table | {"request_s": 36_000, "processors": 1, "user": np.arange(jobs)})


def test_learning_finds_what_only_this_site_can_teach():
    result = evaluate_learning(site(3000), MODEL)
    assert result.refits >= result.promotions > 0
    assert result.score.mae_s < 0.5 * evaluate(site(3000), Dcoral(MODEL)).mae_s


def test_no_answer_depends_on_a_job_that_had_not_ended():
    log, now_s = site(1300), 1100 * 3000
    later = ends_of(log) > now_s
    other = replace(log, jobs=log.jobs.assign(runtime_s=log.jobs["runtime_s"] + 5000 * later))
    (ours, outcomes), (theirs, _) = (learning_answers(each, Dcoral(MODEL)) for each in (log, other))
    assert outcomes[0].promoted
    assert (ours[:1100] == theirs[:1100]).all() and (ours[1100:] != theirs[1100:]).any()


def test_a_refit_that_later_does_worse_is_rolled_back():
    base, before, after = (
        load_network(MODEL),
        *(EndedExamples.of(site(1200, each), False) for each in ("long", "debug")),
    )
    networks = [base, fine_tuned(base, before.examples)]
    assert not review(before, networks, Timing(), refit=False)[0].rolled_back
    assert review(after, networks, Timing(), refit=False)[0].rolled_back
    too_soon = Timing(serving_since_s=after.end_s[-50])
    assert review(after, networks, too_soon, refit=False)[0] == Outcome()


def test_a_refit_that_does_not_win_is_not_returned(monkeypatch):
    monkeypatch.setattr(reviewing, "RECIPE", replace(reviewing.RECIPE, learning_rate=0.9, steps=2))
    outcome, winner = review(EndedExamples.of(site(600), False), [load_network(MODEL)], Timing(), refit=True)
    assert winner is None and outcome.candidate.jobs == 100


def test_a_site_keeps_the_base_the_serving_model_and_one_to_go_back_to():
    assert Outcome(None, WON).applied(["base"], "a") == ["base", "a"]
    assert Outcome(WON, WON).applied(["base", "a", "b"], "c") == ["base", "b", "c"]
    assert Outcome(LOST, LOST).applied(["base", "a", "b"], None) == ["base", "a"]
    assert Outcome(LOST, WON).applied(["base", "a"], "c") == ["base", "c"]


@pytest.mark.parametrize(
    ("days", "new_jobs", "refitted", "due"),
    [
        (0.1, 5000, True, None),
        (1, 2000, False, "refit"),
        (1, 1999, False, None),
        (1, 500, True, "review"),
        (1, 499, True, None),
        (60, 500, False, "refit"),
    ],
)
def test_a_refit_is_due_when_the_history_has_grown_by_a_fifth(days, new_jobs, refitted, due):
    assert Timing().due(days * 86400, 6 * 3600, 10_000, lambda _, most: min(new_jobs, most), refitted) == due
