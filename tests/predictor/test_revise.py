import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralq_predictor import Dcoral, Model
from coralq_workloads import CoralQError, Estimate, Job

MODEL = Model()
NOW_S = 10**6


def taught(*runtimes_s):
    estimator = Dcoral(MODEL)
    for number, runtime_s in enumerate(runtimes_s):
        estimator.finished(
            Job(f"old{number}", "ada", number * 10_000, 36_000, 1), number * 10_000 + runtime_s, runtime_s
        )
    return estimator


def new(job_id="new"):
    return Job(job_id, "ada", NOW_S, 36_000, 1)


def test_a_waiting_job_learns_from_the_siblings_that_have_ended():
    estimator = taught(*[100] * 20)
    for number in range(11):
        estimator.submitted(new(str(number)))
    first = estimator.revise(new("10"), NOW_S)
    for number in range(10):
        estimator.finished(new(str(number)), NOW_S + 9000 + number, 8000)
    assert first.estimate_s < 200
    assert 6000 < estimator.revise(new("10"), NOW_S + 9100).estimate_s < 10_000


def test_a_running_job_that_has_outlived_the_early_failures_is_expected_to_run_in_full():
    estimator = taught(*[20, 25, 7000, 22] * 8)
    assert estimator.revise(new(), NOW_S, start_s=NOW_S).estimate_s < 600
    assert 5000 < estimator.revise(new(), NOW_S + 600, start_s=NOW_S).estimate_s < 18_000


@given(st.floats(0, 50_000))
def test_a_running_jobs_times_lie_between_what_it_has_run_and_its_request(elapsed_s):
    estimator, asked = taught(100, 120, 90), (new(), NOW_S + elapsed_s, NOW_S)
    answer, distribution = estimator.revise(*asked), estimator.distribution(*asked)
    for time_s in (*answer[:3], distribution.quantile(0), distribution.quantile(1)):
        assert min(elapsed_s, 36_000) - 1e-3 <= time_s <= 36_000
    assert answer.estimate_s <= answer.upper_s == pytest.approx(distribution.quantile(0.9), rel=0.02, abs=30)


def test_asking_changes_nothing():
    asked, left_alone = taught(100, 120), taught(100, 120)
    for estimator in (asked, left_alone):
        estimator.submitted(new())
    asked.revise(new(), NOW_S + 500, start_s=NOW_S)
    asked.revise(new()._replace(user="bob"), NOW_S + 500)
    for estimator in (asked, left_alone):
        estimator.finished(new(), NOW_S + 600, 600)
    assert asked.estimate(new("next")) == left_alone.estimate(new("next"))
    assert list(asked.history.users) == ["ada"]


def test_quantiles_and_probabilities_are_each_others_inverse():
    distribution = taught(1000, 3000, 2000, 1500).distribution(new())
    for level in (0.1, 0.5, 0.8):
        assert distribution.probability_within(distribution.quantile(level)) == pytest.approx(level, abs=0.01)
    sample = distribution.quantiles(np.random.default_rng(0).random(5000))
    assert (sample <= 2000).mean() == pytest.approx(distribution.probability_within(2000), abs=0.03)
    assert [distribution.probability_within(seconds) for seconds in (0, 36_000)] == [0, 1]
    with pytest.raises(CoralQError, match="between 0 and 1"):
        distribution.quantile(90)
    with pytest.raises(CoralQError, match="cannot be revised"):
        taught().revise(new(), math.nan)


def test_a_subclass_that_replaces_estimate_is_revised_through_it():
    class Constant(Dcoral):
        def estimate(self, job):
            return Estimate.point(77)

    assert Constant(MODEL).revise(new(), NOW_S + 5).estimate_s == 77
