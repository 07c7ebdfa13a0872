import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_backfill_sim import OVERRUN_RULES, POLICIES, replay
from coralq_backfill_sim.policies import POOL_POLICIES
from coralq_workloads import Workload, synthetic_log
from job_strategies import PROCESSORS, workloads, workloads_with_estimates


def reference_starts(workload, estimates, policy, overrun, window):
    scheduler = POOL_POLICIES[policy].counterpart(*[window] * POOL_POLICIES[policy].boosted)
    return replay(workload, scheduler, estimates, overrun=overrun).start_s.tolist()


def log(processors, *jobs):
    names = ("submit_s", "runtime_s", "request_s", "processors")
    return Workload.from_table(dict(zip(names, zip(*jobs, strict=True), strict=True)), processors)


@pytest.mark.parametrize("policy", POLICIES)
@settings(max_examples=60)
@given(workloads_with_estimates(), st.sampled_from(OVERRUN_RULES), st.sampled_from([0, 200, 5000]))
def test_each_policy_equals_its_counterpart_and_fits_the_machine(policy, case, overrun, window):
    workload, estimates = case
    schedule = replay(workload, policy, estimates, overrun=overrun, window_s=window)
    assert schedule.start_s.tolist() == reference_starts(workload, estimates, policy, overrun, window)
    assert (schedule.wait_s >= 0).all()
    for time in schedule.start_s:
        running = (schedule.start_s <= time) & (time < schedule.end_s)
        assert workload.jobs["processors"][running].sum() <= PROCESSORS


@pytest.mark.parametrize("overrun", OVERRUN_RULES)
@pytest.mark.parametrize("policy", POLICIES)
def test_a_busy_log_with_poor_estimates_equals_its_counterpart(policy, overrun):
    workload = synthetic_log(120, processors=32, load=0.9, seed=3)
    noise = np.random.default_rng(0).lognormal(0.5, 1, len(workload))
    estimates = np.minimum(np.ceil(workload.clipped_runtime_s * noise), workload.jobs["request_s"]).tolist()
    schedule = replay(workload, policy, estimates, overrun=overrun, window_s=20_000)
    assert schedule.start_s.tolist() == reference_starts(workload, estimates, policy, overrun, 20_000)


@given(workloads)
def test_under_easy_no_backfill_delays_the_first_job(workload):
    schedule = replay(workload, "easy")
    start, end = schedule.start_s, schedule.end_s
    size, limit = workload.jobs["processors"].to_numpy(), start + workload.jobs["request_s"].to_numpy()
    for row, submit in enumerate(workload.jobs["submit_s"]):
        at_head = max([submit, *start[:row]])
        # What was running at that instant, not counting jobs that were backfilled past it just then.
        ahead = (end > at_head) & ((start < at_head) | (np.arange(len(start)) < row))
        promise = min(
            time
            for time in [at_head, *limit[ahead]]
            if size[ahead & (limit > time)].sum() + size[row] <= PROCESSORS
        )
        assert start[row] <= promise


def test_conservative_protects_the_second_job_and_easy_does_not():
    workload = log(4, (0, 100, 100, 3), (1, 100, 100, 2), (2, 100, 100, 4), (3, 500, 500, 1))
    assert replay(workload, "easy").start_s.tolist() == [0, 100, 503, 3]
    assert replay(workload, "conservative").start_s.tolist() == [0, 100, 200, 300]


@pytest.mark.parametrize(
    ("overrun", "planned_end"), [("jump", 10_000), ("steps", 400), ("slurm", 5050), ("pbs", 300)]
)
def test_an_overrun_moves_the_reservation_by_its_rule(overrun, planned_end):
    def backfills(length):  # At 250 s, past the first job's estimate of 100 s.
        workload = log(2, (0, 9000, 10_000, 1), (1, 10, 10, 2), (250, length, length, 1))
        return replay(workload, "easy", [100, 10, length], overrun=overrun).start_s[2] == 250

    assert backfills(planned_end - 250)
    assert not backfills(planned_end - 249)


def test_boost_lets_a_short_job_pass_only_within_the_window():
    workload = log(1, (0, 5000, 5000, 1), (1, 86_400, 86_400, 1), (1000, 10, 10, 1))
    assert replay(workload, "boost", window_s=1000).start_s[2] == 5000
    assert replay(workload, "boost", window_s=998).start_s[2] == 91_400


def test_metrics_match_a_hand_computed_case():
    workload = log(8, (0, 100, 200, 8), (20, 5, 10, 1), (50, 70, 60, 2))
    metrics = replay(workload, "fcfs", [50, 10, 60]).metrics()
    assert (metrics.jobs, metrics.max_wait_s, metrics.wide_mean_wait_s) == (3, 80, 25)
    assert metrics.mean_wait_s == pytest.approx(130 / 3)
    assert metrics.mean_bounded_slowdown == pytest.approx((1 + 85 / 10 + 110 / 60) / 3)
    assert metrics.utilisation == pytest.approx((800 + 5 + 120) / (8 * 160))
    assert (metrics.mae_s, metrics.underestimated_share) == pytest.approx((55 / 3, 1 / 3))
