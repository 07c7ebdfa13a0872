import pytest

from coralq_emulation import Coflow, Fabric, Trace, named_policy, simulate
from coralq_emulation.units import MB


def ticks(policy, *coflows, step_s=10):
    run = simulate(Trace(4, coflows), named_policy(policy), Fabric("coflowsim", step_s=step_s))
    return (run.cct_s / 0.008).round(6).tolist()


@pytest.mark.parametrize(("arrival_s", "expected"), [(10.24, 2), (10.241, 1)])
def test_arrivals_move_back_to_the_start_of_their_batch(arrival_s, expected):
    assert ticks("fifo", Coflow(1, 0, [0], [1], MB), Coflow(2, arrival_s, [0], [1], MB)) == [1, expected]


def test_a_coflow_ends_with_its_last_tick():
    assert ticks("aalo", Coflow(1, 0, [0], [1], 2.1 * MB)) == [3]


@pytest.mark.parametrize(("policy", "expected"), [("aalo", 6), ("fair", 4), ("sebf", 4)])
def test_a_finished_flow_s_bandwidth_idles_only_under_queues(policy, expected):
    assert ticks(policy, Coflow(1, 0, [0], [1, 2], [[MB], [3 * MB]])) == [expected]


@pytest.mark.parametrize("step_s", [0.001, 0.1, 10])
def test_crossing_a_threshold_or_a_step_triggers_no_plan(step_s):
    large, small = Coflow(1, 0, [0], [1], 500 * MB), Coflow(2, 0, [0], [1], MB)
    assert ticks("aalo", large, small, step_s=step_s) == [500, 501]
