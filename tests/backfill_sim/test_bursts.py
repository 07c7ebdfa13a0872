"""Very long queues take other paths through the kernel. Small thresholds bring small logs onto them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_backfill_sim import bursts, jittered, replay
from coralq_backfill_sim.schedulers.conservative import Conservative
from coralq_predictor import LastTwo
from coralq_workloads import Workload
from job_strategies import workloads_with_estimates


def with_burst(tasks, seed=0, **columns):
    random = np.random.default_rng(seed)
    submit_s = np.concatenate([random.integers(0, 3000, 30), np.full(tasks, 500)])
    request_s = np.concatenate([random.choice([60, 600, 2000], 30), np.full(tasks, 300)])
    processors = np.concatenate([random.integers(1, 9, 30), np.full(tasks, 1 + seed % 3)])
    runtime_s = np.ceil(request_s * random.random(30 + tasks))
    table = {"submit_s": submit_s, "runtime_s": runtime_s, "request_s": request_s, "processors": processors}
    return Workload.from_table(table | columns, 8)


@settings(max_examples=150)
@given(workloads_with_estimates(), st.sampled_from(["easy", "sjbf", "boost"]), st.booleans())
def test_searching_the_queue_gives_the_starts_of_scanning_it(case, policy, closed_loop):
    workload, estimates = case
    scanned = replay(workload, policy, LastTwo() if closed_loop else estimates, window_s=500)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bursts, "_CROWD", 1)
        searched = replay(workload, policy, LastTwo() if closed_loop else estimates, window_s=500)
    assert searched.start_s.tolist() == scanned.start_s.tolist()


@pytest.mark.parametrize("seed", range(6))
def test_conservative_promises_only_the_head_of_a_large_burst(seed, monkeypatch):
    workload = with_burst(80, seed)
    estimator = LastTwo if seed % 2 else lambda: None
    all_promised = replay(workload, "conservative", estimator())
    monkeypatch.setattr(bursts, "LARGE_BURST", 50)
    compiled, plain = (replay(workload, each, estimator()) for each in ("conservative", Conservative()))
    assert compiled.start_s.tolist() == plain.start_s.tolist()
    assert seed or compiled.start_s.tolist() != all_promised.start_s.tolist()


def test_jitter_keeps_a_large_burst_together_and_an_array():
    for workload in (with_burst(1001), with_burst(40, array_id=[""] * 30 + ["7"] * 40)):
        jobs = jittered(workload, 1).jobs
        assert jobs["submit_s"][jobs["request_s"] == 300].nunique() == 1
    assert jittered(with_burst(40), 1).jobs.query("request_s == 300")["submit_s"].nunique() > 10
