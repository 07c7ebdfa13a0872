import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralq_predictor import LastSimilar, LastTwo, MaxRatio
from coralq_predictor.classes import classes_of
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.features import Describer
from coralq_predictor.history import ACTIVE_MEMORY, SITE, SITE_MEMORY, USER_MEMORY, WAITING, History
from coralq_workloads import Event, Job
from coralq_workloads.timeline import recorded_events
from job_strategies import workloads


def job(request=1000, processors=1, user="a", job_id="new", submit=0, **labels):
    return Job(job_id, user, submit, request, processors, **labels)


def after(estimator, *ended):
    for time, (each, runtime) in enumerate(ended):
        estimator.finished(each, time, runtime)
    return estimator


def history_of(*ended):
    history = History()
    history.learn([Event("finished", time, each, runtime) for time, (each, runtime) in enumerate(ended)])
    return history


def features_of(history, new):
    describer = Describer()
    assert describer.describe(history, *history.encode_question(new, new.submit_s), 0, 1) == (1, 1)
    return dict(zip(FEATURE_NAMES, describer.features[0], strict=True))


def held(history, segment):
    return history.rows[history.segments[segment]["first"] : history.segments[segment]["stop"]]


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
    history = history_of((job(name="x"), 100), (job(2000), 2500), (job(processors=2), 400))
    history.learn([Event("finished", 5, job(), 700, "failed"), Event("started", 10, job(job_id="running"))])
    history.learn([Event("submitted", 0, job(job_id="queued", processors=2))])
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
        "closest.last_ratio.0": 0.1,
        "running_alike.any": 0,
        "running.longest_ratio": 0.25,
        "running.log_longest_of_usual": np.log(2.5) / 4,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_account_and_queue_tell_jobs_apart():
    history = history_of((job(account="p", queue="q"), 100), (job(account="p", queue="r"), 500))
    assert features_of(history, job(account="p", queue="q"))["context.last_ratio.0"] == pytest.approx(0.1)


@given(workloads, st.randoms(use_true_random=False))
def test_the_history_does_not_depend_on_the_order_of_ends(workload, random):
    events = [event for batch in recorded_events(workload) for event in batch]
    ends = [event for event in events if event.kind == "finished"]
    live, rebuilt = History(), History()
    live.learn(events)
    rebuilt.learn(random.sample(ends, len(ends)))
    assert features_of(live, job(60, submit=9000)) == features_of(rebuilt, job(60, submit=9000))


def test_only_the_latest_of_many_active_jobs_are_held():
    history, tasks = History(), [job(job_id=str(number), submit=number) for number in range(3000)]
    history.learn([Event("submitted", task.submit_s, task) for task in tasks])
    history.learn([Event("started", 5000 + task.submit_s, task) for task in tasks[:1000] * 2])
    assert history.count("a") == 2 * ACTIVE_MEMORY
    history.learn([Event("finished", 9000, task, 0) for task in tasks])
    assert history.count("a") == 0


def test_memory_is_bounded_and_keeps_the_latest():
    history = history_of(*((job(10**6), runtime) for runtime in range(1, 3 * USER_MEMORY)))
    history.learn([Event("finished", -5, job(), 1)])  # Too late to matter.
    runtimes = held(history, history.segment_of("a"))["runtime"]
    assert runtimes.tolist() == list(range(2 * USER_MEMORY, 3 * USER_MEMORY))
    assert len(history.rows) < 6 * USER_MEMORY
    features_of(history, job(user="stranger"))
    assert list(history.users) == ["a"]


def test_segments_that_grow_move_and_are_forgotten_keep_every_other_job():
    random, history, ended, active, site = np.random.default_rng(0), History(), {}, {}, []
    for time in range(1, 12_000):
        user, draw = f"u{int(random.pareto(0.6))}", random.random()
        if draw < 0.002:
            history.forget(user)
            ended[user], active[user] = [], []
        elif (draw < 0.55 and len(active.get(user, ())) < ACTIVE_MEMORY) or not active.get(user):
            history.learn([Event("submitted", time, job(10**6, user=user, job_id=str(time), submit=time))])
            active.setdefault(user, []).append(time)
        else:
            submit = active[user].pop(random.integers(len(active[user])))
            history.learn([Event("finished", time, job(10**6, user=user, job_id=str(submit)), time)])
            ended.setdefault(user, []).append(time)
            site.append(time)
    for user, submits in active.items():
        segment = history.segment_of(user)
        assert held(history, segment)["runtime"].tolist() == ended.get(user, [])
        assert sorted(held(history, segment + WAITING)["submit"]) == submits
    assert held(history, SITE)["runtime"].tolist() == site[-SITE_MEMORY:]


def test_a_rule_goes_on_learning_after_a_trip_to_another_process():
    rule = after(LastTwo(), (job(), 100), (job(), 300))
    rule.estimate(job())
    copy = pickle.loads(pickle.dumps(rule, protocol=5))
    for time in range(5, 3000):
        copy.finished(job(), time, 50)
    assert (rule.estimate(job()).estimate_s, copy.estimate(job()).estimate_s) == (200, 50)
