import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from coralq_emulation import (
    ActiveCoflow,
    Coflow,
    CoflowEnv,
    Fabric,
    FixedThresholds,
    Policy,
    Snapshot,
    Trace,
    heavy_tailed_trace,
    simulate,
)
from coralq_emulation.mdrl.encoding import FULL_RANGE, encode_state
from coralq_workloads import CoralQError

SLOW = Fabric(link_bytes_per_s=1e6, step_s=1)
LARGE_THEN_SMALL = Trace(2, [Coflow(1, 0, [0], [1], 3.5e6), Coflow(2, 1, [0], [1], 0.5e6)])


def small_trace(seed):
    return heavy_tailed_trace(seed, ports=10, coflows=60, load=0.1)


def episode(environment, action):
    environment.reset(seed=0)
    rewards, done = [], False
    while not done:
        _, reward, done, _, info = environment.step(np.full(9, action, dtype=np.float32))
        rewards.append(reward)
    return rewards, info


@pytest.mark.parametrize("reward", ["paper", "exact", "regret"])
def test_gymnasium_s_checker_passes(reward):
    environment = CoflowEnv(small_trace, reward=reward)
    check_env(environment, skip_render_check=True)
    assert (environment.observation_space.shape, environment.action_space.shape) == ((40,), (9,))


def test_the_exact_reward_sums_to_the_objective_and_the_episode_matches_the_simulator():
    trace = small_trace(0)
    rewards, info = episode(CoflowEnv(trace), -0.3)
    run = simulate(trace, Policy("same", FixedThresholds(info["thresholds_bytes"])))
    assert info["mean_cct_s"] == run.mean_cct_s
    assert sum(rewards) * Fabric().step_s == pytest.approx(-run.cct_s.sum())


def test_the_paper_s_reward_is_its_equation_6():
    rewards, _ = episode(CoflowEnv(LARGE_THEN_SMALL, SLOW, reward="paper"), -1)
    # Both sink to the last queue at once, so they end in order of arrival: at 3.5 s and 4 s.
    assert rewards == pytest.approx([-(1 + 0) / 2, -(2 + 1) / 2, -(3 + 2) / 2, -(3.5 + 3) / 2], abs=0.01)


def test_regret_is_zero_for_the_best_order_and_charges_a_wrong_one_at_once():
    def rewards(threshold):
        centre = threshold * 100.0 ** np.arange(9)
        return episode(CoflowEnv(LARGE_THEN_SMALL, SLOW, reward="regret", centre_bytes=centre), 0)[0]

    assert rewards(6e5) == pytest.approx([0, 0, 0, 0], abs=1e-9)
    assert rewards(1e9) == pytest.approx([0, -1, -1, 0], abs=1e-9)


def test_any_action_gives_nine_rising_thresholds():
    for action in (np.zeros(9), np.linspace(5, -5, 9)):
        thresholds = FULL_RANGE.thresholds(action, 1e9)
        assert len(thresholds) == 9 and (np.diff(thresholds) > 0).all()


def test_the_state_shows_the_ten_coflows_that_sent_most_and_pads_with_zeros():
    coflows = [ActiveCoflow(number, 4, 10.0**number, 50 - number) for number in range(1, 13)]
    state = encode_state(Snapshot(coflows, ports=10, link_bytes_per_s=1e5)).reshape(10, 4)
    assert (
        state == encode_state(Snapshot(coflows[:1:-1], ports=10, link_bytes_per_s=1e5)).reshape(10, 4)
    ).all()
    assert (np.diff(state[:, 2]) <= 0).all() and state[:, 0] == pytest.approx(np.arange(10, 0, -1) / 10)
    short = encode_state(Snapshot(coflows[:2], ports=10)).reshape(10, 4)
    assert short[:2].all() and not short[2:].any()


def test_a_bad_reward_reach_or_action_is_refused():
    with pytest.raises(CoralQError, match="paper, exact, regret"):
        CoflowEnv(LARGE_THEN_SMALL, reward="best")
    with pytest.raises(CoralQError, match="The reach is 0"):
        CoflowEnv(LARGE_THEN_SMALL, reach_decades=0)
    environment = CoflowEnv(LARGE_THEN_SMALL)
    environment.reset()
    with pytest.raises(CoralQError, match="Give 9 values"):
        environment.step(np.zeros(3))
