import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralq_predictor import LastSimilar, LastTwo, MaxRatio
from coralq_predictor.classes import classes_of
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.features import describe, describe_and_learn
from coralq_predictor.history import USER_MEMORY, History
from coralq_workloads import Job
from coralq_workloads.timeline import recorded_events
from job_strategies import workloads


def job(request=1000, processors=1, user="a", job_id="new", submit=0, **labels):
    return Job(job_id, user, submit, request, processors, **labels)


def after(estimator, *ended):
    for time, (each, runtime) in enumerate(ended):
        estimator.finished(each, time, runtime)
    return estimator


def features_of(history, new):
    return dict(zip(FEATURE_NAMES, describe(history, new).features[0], strict=True))


def test_classes_include_their_upper_edges():
    over = np.array([0, 1, 900, 901, 3600, 3601, 10_800, 10_801, 25_200, 25_201])
    assert classes_of(30_000.0, 30_000.0 - over).tolist() == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5]


def test_last_two():
    assert after(LastTwo(), (job(), 100)).estimate(job()).estimate_s == 1000
    rule = after(LastTwo(), (job(), 900), (job(), 100), (job(user="b"), 7), (job(), 300))
    assert rule.estimate(job()).estimate_s == 200
    assert rule.estimate(job(request=150)).estimate_s == 150


def test_last_similar_falls_back_to_last_two():
    rule = after(LastSimilar(), (job(processors=4), 70), (job(), 100), (job(), 300))
    assert [rule.estimate(job(processors=size)).estimate_s for size in (4, 1, 2)] == [70, 300, 200]


def test_max_ratio_looks_at_fifteen_jobs_and_doubles_long_requests():
    rule = after(MaxRatio(), (job(), 900), (job(), 200), *[(job(), 100)] * 14)
    estimates = [rule.estimate(job(request)).estimate_s for request in (1000, 10_000, 100_000)]
    assert estimates == pytest.approx([1000, 2000 + 900, 40_000 + 900])


def test_features_match_a_hand_computed_case():
    history = after(History(), (job(name="x"), 100), (job(2000), 2500), (job(processors=2), 400))
    history.finished(job(), 5, 700, "failed")
    history.started(job(job_id="running"), 10)
    history.submitted(job(job_id="queued", processors=2))
    found = features_of(history, job(submit=260, name="x"))
    expected = {
        "similar.last_ratio.0": 0.7,
        "similar.last_ratio.1": 0.1,
        "similar.fast_ratio": (0.7 + 0.1 / 2) / 1.5,
        "similar.last_failed": 1,
        "request.median_ratio": 0.4,
        "name.max_ratio": 0.1,
        "user.max_ratio": 1,
        "user.fast_class.0": 2 / 15,
        "recent.1.same_size": 0,
        "recent.2.used": 1,
        "active_similar.longest_ratio": 0.25,
        "active_similar.log_queued": 0,
        "active.log_queued": np.log(2) / 4,
        "gaussier.mean_two_ratio": 0.55,
        "gaussier.mean_all_ratio": 0.8,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_account_and_queue_tell_jobs_apart():
    history = after(History(), (job(account="p", queue="q"), 100), (job(account="p", queue="r"), 500))
    assert features_of(history, job(account="p", queue="q"))["context.last_ratio.0"] == pytest.approx(0.1)


@given(workloads, st.randoms(use_true_random=False))
def test_the_history_does_not_depend_on_the_order_of_ends(workload, random):
    events = [event for batch in recorded_events(workload) for event in batch]
    ends = [event for event in events if event.kind == "finished"]
    live, rebuilt = History(), History()
    describe_and_learn(live, events)
    describe_and_learn(rebuilt, random.sample(ends, len(ends)))
    assert features_of(live, job(60, submit=9000)) == features_of(rebuilt, job(60, submit=9000))


def test_memory_is_bounded_and_keeps_the_latest():
    history = after(History(), *((job(10**6), runtime) for runtime in range(1, 3 * USER_MEMORY)))
    history.finished(job(), -5, 1)  # Too late to matter.
    finished = history.of("a").finished
    assert finished.latest()["runtime"].tolist() == list(range(2 * USER_MEMORY, 3 * USER_MEMORY))
    assert len(finished.rows) < 1.5 * USER_MEMORY
    describe(history, job(user="stranger"))
    assert list(history.users) == ["a"]
