import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_backfill_sim import POLICIES, Backfill, Engine, Scheduler, replay
from coralq_backfill_sim.policies import POOL_POLICIES
from coralq_predictor import LastTwo
from coralq_workloads import CoralQError, Estimate, Estimator, Workload
from job_strategies import workloads


def log(processors, *jobs):
    names = ("submit_s", "runtime_s", "request_s", "processors")
    return Workload.from_table(dict(zip(names, zip(*jobs, strict=True), strict=True)), processors)


def scheduler(function):
    return type("Mine", (Scheduler,), {"schedule": lambda self, state: function(state)})()


@settings(max_examples=40)
@given(workloads, st.sampled_from(POLICIES))
def test_in_closed_loop_too_each_policy_equals_its_counterpart(workload, policy):
    plain = POOL_POLICIES[policy].counterpart(*[500] * POOL_POLICIES[policy].boosted)
    compiled = replay(workload, policy, LastTwo(), window_s=500)
    assert replay(workload, plain, LastTwo()).start_s.tolist() == compiled.start_s.tolist()


def test_it_steps_an_instant_at_a_time():
    engine = Engine(log(2, (0, 100, 100, 2), (10, 5, 5, 1)), Backfill())
    seen = []
    while engine.step():
        seen.append((engine.now_s, engine.free, len(engine.queue)))
    assert seen == [(0, 0, 0), (10, 0, 1), (100, 1, 0), (105, 2, 0)]
    assert engine.run().start_s.tolist() == [0, 100]


def test_a_deeper_plan_protects_the_second_job():
    class Deep(Backfill):
        depth = math.inf

    workload = log(4, (0, 100, 100, 3), (1, 100, 100, 2), (2, 100, 100, 4), (3, 500, 500, 1))
    assert replay(workload, Backfill()).start_s.tolist() == [0, 100, 503, 3]
    assert replay(workload, Deep()).start_s.tolist() == [0, 100, 200, 300]


def test_a_job_that_a_limit_holds_gets_no_reservation():
    class OneWideJob(Backfill):
        def allows(self, job, state):
            return job.processors == 1 or all(each.processors == 1 for each in state.running)

    workload = log(4, (0, 100, 100, 2), (1, 100, 100, 4), (2, 500, 500, 1))
    assert replay(workload, OneWideJob()).start_s.tolist() == [0, 502, 2]


def test_a_timer_calls_the_scheduler_when_nothing_happens():
    def on_the_minute(state):
        if state.now_s % 60 == 0:
            return state.queue
        state.wake_at(math.ceil(state.now_s / 60) * 60)
        return []

    assert replay(log(2, (7, 1, 1, 1), (70, 1, 1, 1)), scheduler(on_the_minute)).start_s.tolist() == [60, 120]


def test_a_runtime_is_asked_only_at_the_start_and_ends_at_the_request():
    asked = []

    def slower_later(job):
        asked.append(job.start_s)
        return 10 + 100 * job.start_s

    schedule = Engine(log(1, (0, 1, 50, 1), (0, 1, 50, 1)), Backfill(), runtime=slower_later).run()
    assert asked == [0, 10]
    assert schedule.end_s.tolist() == [10, 60]


@pytest.mark.parametrize(("requeue_after_s", "ends"), [(0, [125, 25]), (50, [165, 25]), (None, [15, 25])])
def test_a_preempted_job_runs_again_from_the_start_or_is_cancelled(requeue_after_s, ends):
    def newest_first(state):
        if state.running and state.arrived and state.arrived[0].row == 1:
            state.preempt(state.running[0], 5, requeue_after_s)
        return sorted(state.queue, key=lambda job: -job.row)[: state.free]

    assert replay(log(1, (0, 100, 100, 1), (10, 10, 10, 1)), scheduler(newest_first)).end_s.tolist() == ends


def test_a_scheduler_may_ask_for_a_fresh_estimate():
    class Clock(Estimator):
        def estimate(self, job):
            return Estimate.point(job.submit_s + 1)

    seen = []

    def curious(state):
        for job in state.queue:
            state.revise(job)
            seen.append(job.estimate.estimate_s)
        return state.queue[: state.free]

    replay(log(1, (0, 50, 100, 1), (10, 50, 100, 1)), scheduler(curious), Clock())
    assert seen == [1, 11, 51]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda state: state.queue, "needs 2 processors, when 0 were free"),
        (lambda state: state.queue[:1] * 2, "job 1, which was not waiting"),
        (lambda state: [], "never started job 1"),
        (lambda state: None, "returned None"),
        (lambda state: [0], "not one of the jobs"),
        (lambda state: state.wake_at(state.now_s), "not after"),
        (lambda state: state.preempt(state.queue[0]), "not running"),
    ],
)
def test_a_broken_contract_is_named(function, message):
    with pytest.raises(CoralQError, match=f"Mine.*{message}"):
        replay(log(2, (0, 10, 10, 2), (0, 10, 10, 2)), scheduler(function))
