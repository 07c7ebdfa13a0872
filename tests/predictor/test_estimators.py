"""One contract over every estimator, then what is DCORAL's own."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_predictor import Dcoral, LastSimilar, LastTwo, Model, Oracle, Request, evaluate
from coralq_predictor.distribution import FIRST_CLASS, MEDIAN, RANK, UPPER, summaries
from coralq_predictor.rules import RULES
from coralq_workloads import CoralQError, Estimate, Estimator, Event, Job, Workload, synthetic_log
from coralq_workloads.timeline import recorded_answers, recorded_events
from job_strategies import workloads

MODEL = Model()
every_estimator = pytest.mark.parametrize("make", [*RULES.values(), lambda: Dcoral(MODEL)])


def answers(estimator, workload, batch=4096):
    return [answer for events in recorded_events(workload, batch) for answer in estimator.process(events)]


def flat(found):
    return np.array([[*answer[:3], *answer.class_probabilities, answer.similar_jobs] for answer in found])


@every_estimator
def test_batches_and_questions_do_not_change_the_answers(make):
    workload = synthetic_log(400)
    whole = pytest.approx(flat(answers(make(), workload)), rel=1e-2, abs=1e-5)
    assert flat(answers(make(), workload, batch=7)) == whole
    assert flat(Estimator.process(make(), next(recorded_events(workload)))) == whole  # Asks, then tells.


@every_estimator
@settings(max_examples=25)
@given(workloads, st.floats(1e-3, 2e9), st.integers(1, 2**31 - 1), st.floats(0, 1e11))
def test_an_answer_is_positive_and_within_the_request(make, workload, request_s, size, now):
    estimator = make()
    answers(estimator, workload)
    answer = estimator.estimate(Job("new", "a", now, request_s, size))
    assert 0 < answer.estimate_s <= answer.upper_s <= request_s
    assert 0 < answer.rank_s <= request_s
    assert sum(answer.class_probabilities or [1]) == pytest.approx(1)


@every_estimator
@settings(max_examples=25)
@given(workloads, st.data())
def test_the_recorded_timeline_hides_a_runtime_until_its_end(make, workload, draws):
    row, jobs = draws.draw(st.integers(0, len(workload) - 1)), workload.jobs.copy()
    end = jobs.loc[row, ["submit_s", "wait_s", "runtime_s"]].sum()
    jobs.loc[row, ["runtime_s", "state"]] = jobs.loc[row, "runtime_s"] + 77, "cancelled"
    earlier = int((jobs["submit_s"] < end).sum())
    assert answers(make(), workload)[:earlier] == answers(make(), replace(workload, jobs=jobs))[:earlier]


def test_a_whole_log_at_once_gives_what_its_events_give():
    jobs = synthetic_log(3000).jobs
    labels = {"name": jobs["user"] + "é", "queue": np.where(jobs.index % 3, "", "long"), "job_id": "same"}
    workload = replace(synthetic_log(3000), jobs=jobs.assign(**labels))
    heard = []

    class Overhearing(Dcoral):
        def process(self, events):
            heard.extend(events)
            return super().process(events)

    whole, told = Dcoral(MODEL), Overhearing(MODEL)
    assert (recorded_answers(whole, workload) == recorded_answers(told, workload)).all()
    assert len(heard) == 3 * len(workload)
    question = heard[-1].job._replace(submit_s=heard[-1].time_s)
    assert whole.estimate(question) == told.estimate(question)


def test_a_subclass_of_dcoral_is_asked_and_told():
    class Halving(Dcoral):
        ends = 0

        def estimate(self, job):
            return Estimate.point(super().estimate(job).estimate_s / 2)

        def finished(self, *arguments):
            self.ends += 1
            super().finished(*arguments)

    workload, mine = synthetic_log(300), Halving(MODEL)
    halves, wholes = (recorded_answers(each, workload)[:, 0] for each in (mine, Dcoral(MODEL)))
    assert halves == pytest.approx(wholes / 2) and mine.ends == 300


def test_an_estimator_that_has_seen_the_log_draws_a_warning():
    workload, learner, constant = synthetic_log(300), LastTwo(), Request()
    with warnings.catch_warnings(action="error"):
        evaluate(workload.head(100), learner)
        evaluate(replace(workload, jobs=workload.jobs[100:].reset_index(drop=True)), learner)
        assert evaluate(workload, constant) == evaluate(workload, constant)
    with pytest.warns(UserWarning, match="a fresh one"):
        evaluate(workload, learner)


class Answering(Estimator):
    def __init__(self, answer):
        self.answer = answer

    def estimate(self, job):
        return self.answer


@pytest.mark.parametrize("answer", [Estimate.point(np.nan), Estimate.point(None), 60.0, None])
def test_an_answer_that_is_no_estimate_is_refused(answer):
    with pytest.raises(CoralQError, match="job 1 is not a number"):
        evaluate(Workload.from_table(synthetic_log(20).jobs.drop(columns="job_id")), Answering(answer))


def test_an_answer_beyond_the_request_scores_as_the_request():
    workload = synthetic_log(50)
    assert evaluate(workload, Answering(Estimate.point(np.inf))) == evaluate(workload, Request())


def test_a_model_can_be_sent_to_another_process():
    job = Job("1", "a", 0, 3600, 1)
    assert Dcoral(pickle.loads(pickle.dumps(MODEL))).estimate(job) == Dcoral(MODEL).estimate(job)


def test_an_id_that_comes_again_does_not_inherit_the_first_jobs_bound():
    first, second = Job("1", "a", 0, 3600, 1), Job("1", "b", 5000, 3600, 1)
    events = [
        Event("submitted", 0, first),
        Event("finished", 9, first, 9),
        Event("finished", 8600, second, 3600),
    ]
    together, apart = Dcoral(MODEL), Dcoral(MODEL)
    together.process(events)
    for event in events:
        apart.process([event])
    assert together.calibration.offset == apart.calibration.offset == pytest.approx(-0.001)


def test_a_request_of_no_time_is_refused():
    for call in (Dcoral(MODEL).estimate, Dcoral(MODEL).submitted):
        with pytest.raises(CoralQError, match="positive time"):
            call(Job("1", "a", 0, 0, 1))


def test_scores_match_a_hand_computed_case():
    table = {"submit_s": range(5), "runtime_s": [1, 100, 1000, 2000, 4000], "request_s": 2000}
    workload = Workload.from_table(table | {"processors": 1})
    score = evaluate(workload, Request())
    assert (score.jobs, score.accuracy, score.mae_s) == (4, 0.5, (1900 + 1000) / 4)
    assert (evaluate(workload, Oracle(workload)).mae_s, score.upper_coverage) == (0, 1)


def test_a_distribution_is_summarised_by_hand():
    logits = np.log([0.25, 0.5, 0.25, 3, 1, 9, 9, 9, 9], dtype=np.float32)
    [out] = summaries(logits[None], np.log([0.1, 0.2, 1]), np.array([900.0]), 0.8)
    geometric = 900 * 0.02 ** (0.5 * 0.25) * 0.2 ** (0.5 * 0.5)
    assert out[[MEDIAN, UPPER, RANK]].tolist() == [np.ceil(900 * 0.2**0.5), 900, np.ceil(geometric)]
    assert out[FIRST_CLASS:] == pytest.approx([0.75, 0.25, 0, 0, 0, 0])


def test_the_shipped_model_beats_the_rules_on_a_log_that_it_never_saw():
    workload = synthetic_log(4000, seed=5)
    assert not MODEL.trained_on(workload)
    errors = [evaluate(workload, each).mae_s for each in (Dcoral(MODEL), LastSimilar(), LastTwo(), Request())]
    assert errors[0] == min(errors)


def test_an_answer_says_what_it_rests_on():
    estimator = Dcoral(MODEL)
    for number in range(1, 9):
        estimator.finished(Job(str(number), "a", 0, 3600, 1 + (number == 7)), 1000 * number, 100 + number)
    answer = estimator.estimate(Job("new", "a", 9000, 3600, 1))
    assert (answer.similar_jobs, answer.similar_runtimes_s) == (7, (108, 106, 105, 104, 103))
    assert 60 < answer.estimate_s < 200
    assert estimator.estimate(Job("new", "b", 9000, 3600, 1)).similar_runtimes_s == ()


@pytest.mark.parametrize("quantile", [0.75, 0.9])
def test_calibration_restores_coverage_after_a_drift(quantile, monkeypatch):
    # Halfway, runtimes begin to creep up in long ramps, so the recent past always underestimates.
    random, jobs = np.random.default_rng(0), 6000
    ramps = np.where(np.arange(jobs) < jobs // 2, 1, 1.25 ** (np.arange(jobs) // 10 % 20))
    runtime = 300 * ramps * random.lognormal(0, 0.05, jobs)
    table = {"submit_s": np.arange(jobs) * 4000, "runtime_s": runtime, "request_s": 86_400, "processors": 1}
    workload = Workload.from_table(table | {"user": np.arange(jobs) % 10})

    def error():
        upper = np.array([answer.upper_s for answer in answers(Dcoral(MODEL, quantile=quantile), workload)])
        return abs((upper >= runtime)[-2000:].mean() - quantile)

    calibrated = error()
    for step in ("_SITE_STEP", "_USER_STEP"):
        monkeypatch.setattr(f"coralq_predictor.calibration.{step}", 0)
    assert calibrated < 0.03 < error()


@pytest.mark.parametrize("quantile", [0, 1, float("nan")])
def test_a_bad_quantile_is_refused(quantile):
    with pytest.raises(CoralQError, match="between 0 and 1"):
        Dcoral(MODEL, quantile=quantile)
