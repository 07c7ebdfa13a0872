import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import DDPG

from coralq_emulation import (
    Coflow,
    Fabric,
    FixedThresholds,
    Policy,
    Trace,
    family_trace,
    load_actor,
    simulate,
    traffic_trace,
)
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.mdrl import training
from coralq_emulation.mdrl.adaptive_environment import AdaptiveEnv
from coralq_emulation.mdrl.agent import make_agent
from coralq_emulation.mdrl.checkpoint import read_record
from coralq_emulation.mdrl.settings import make_settings
from coralq_workloads import CoralQError

FABRIC = Fabric(link_bytes_per_s=1e6, step_s=1)
# Small coflows wait behind a large one, because even the first threshold is beyond its size.
TOY = Trace(2, [Coflow(0, 0, [0], [1], 12e6), *(Coflow(n, n, [0], [1], 1e5) for n in range(1, 12))])
TOO_HIGH = tuple(13e6 * 3.0 ** np.arange(9))
CURRICULUM = Curriculum([TOY], perturb=False)
TINY = {"hidden": "4", "batch_size": 8, "critic_only_steps": 0, "environments": 2, "checkpoint_steps": 32}


def train(folder, preset="default", **changes):
    folder.mkdir(exist_ok=True)
    return training.train(CURRICULUM, FABRIC, make_settings(preset, changes), TOO_HIGH, folder)


@pytest.fixture
def no_export(monkeypatch):
    """The export takes seconds, and has its own test."""
    monkeypatch.setattr(training, "export_actor", lambda *arguments: None)


def test_ddpg_learns_a_toy_case_and_the_exported_actor_does_what_it_learned(tmp_path):
    record = train(
        tmp_path,
        steps=2400,
        checkpoint_steps=800,
        critic_only_steps=800,
        steps_per_update=8,
        batch_size=32,
        reach_decades=1.5,
        noise=0.5,
        action_penalty=0.01,
        actor_learning_rate=1e-3,
        critic_learning_rate=3e-3,
    )
    learned_s = simulate(TOY, Policy("mdrl", load_actor(tmp_path)), FABRIC).mean_cct_s
    start_s = simulate(TOY, Policy("static", FixedThresholds(TOO_HIGH)), FABRIC).mean_cct_s
    assert learned_s < start_s / 2
    assert start_s / learned_s == pytest.approx(
        record.best.speedup_over_aalo / record.static_speedup_over_aalo, rel=1e-3
    )
    assert str(Path(__file__).parents[2]).encode() not in (tmp_path / "actor.onnx").read_bytes()


def test_the_adaptive_reward_is_the_time_saved_against_the_action_zero():
    trace = traffic_trace("lognormal", ports=6, coflows=60)
    environment = AdaptiveEnv(lambda number: trace, Fabric(slack=0.02))

    def episode(action):
        environment.reset()
        total, done = 0.0, False
        while not done:
            state, reward, done, _, _ = environment.step(np.full(4, action, dtype=np.float32))
            assert state in environment.observation_space
            total += reward
        return total, environment._episode.simulation.elapsed_s().sum()

    (nothing, plain_s), (reward, moved_s) = episode(0), episode(0.1)
    assert nothing == 0 != reward == pytest.approx(20 * (1 - moved_s / plain_s))


def test_a_checkpoint_of_format_version_2_resumes(tmp_path, no_export):
    shutil.copy(Path(__file__).parent / "fixtures/version-2/checkpoint.npz", tmp_path)
    settings = read_record(tmp_path / "checkpoint.npz").settings.model_copy(update={"steps": 64})
    record = training.train(CURRICULUM, FABRIC, settings, TOO_HIGH, tmp_path)
    assert settings.adaptive and [score.steps for score in record.curve] == [32, 64]


@pytest.mark.parametrize(
    "changes", [{"algorithm": "ddpg"}, {"algorithm": "td3"}, {"preset": "adaptive"}], ids=str
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, no_export, changes):
    def arrays(name):
        with np.load(tmp_path / name / "checkpoint.npz") as saved:
            return {key: saved[key].tobytes() for key in saved}

    settings = {**TINY, **changes, "buffer_size": 50}
    train(tmp_path / "unbroken", steps=96, **settings)
    train(tmp_path / "resumed", steps=64, **settings)
    train(tmp_path / "resumed", steps=96, **settings)
    train(tmp_path / "other", steps=96, seed=1, **settings)
    assert arrays("resumed") == arrays("unbroken")
    assert arrays("other")["actions"] != arrays("unbroken")["actions"]


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(tmp_path, no_export):
    train(tmp_path, steps=32, **TINY)
    with pytest.raises(CoralQError, match="differs in gamma"):
        train(tmp_path, steps=64, gamma=0.5, **TINY)
    checkpoint = tmp_path / "checkpoint.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[:2000])
    with pytest.raises(CoralQError, match="checkpoint is damaged"):
        train(tmp_path, steps=64, **TINY)


def test_a_checkpoint_of_format_version_1_resumes(tmp_path, no_export):
    shutil.copy(Path(__file__).parent / "fixtures/version-1/checkpoint.npz", tmp_path)
    settings = read_record(tmp_path / "checkpoint.npz").settings.model_copy(update={"steps": 64})
    record = training.train(CURRICULUM, FABRIC, settings, TOO_HIGH, tmp_path)
    assert [score.steps for score in record.curve] == [32, 64]


def test_the_paper_preset_has_the_paper_s_settings():
    agent = make_agent(make_settings("paper", {}), CURRICULUM, FABRIC, None)
    agent.begin_round()
    early_sigma = agent.action_noise.base_noise._sigma
    agent.learn(3, reset_num_timesteps=False)
    assert isinstance(agent, DDPG)
    assert (agent.tau, agent.gamma, agent.batch_size, agent.buffer_size) == (0.001, 0.99, 32, 10_000)
    for network, shapes, rate in (
        (agent.actor, [(600, 40), (600, 600), (9, 600)], 1e-4),
        (agent.critic, [(600, 49), (600, 600), (1, 600)], 1e-3),
    ):
        assert [tuple(weight.shape) for weight in network.parameters() if weight.ndim == 2] == shapes
        assert network.optimizer.param_groups[0]["lr"] == rate
    agent.num_timesteps = 10_000
    agent.begin_round()
    assert agent.action_noise.base_noise._sigma == pytest.approx(early_sigma / 2)


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("best", {}, "not a preset"),
        ("paper", {"speed": 1}, "not a setting"),
        ("paper", {"tau": "2"}, "tau is"),
        ("default", {"buffer_size": 10**12}, "buffer_size is"),
        ("adaptive", {"reward": "paper"}, "has no reward"),
    ],
)
def test_bad_settings_are_refused(preset, changes, message):
    with pytest.raises(CoralQError, match=message):
        make_settings(preset, changes)


def test_a_trace_that_joins_generated_traffic_is_trained_on_now_and_then_and_never_validates():
    curriculum = Curriculum([TOY], perturb=False, generator=family_trace, also_generated=True)
    assert sum(curriculum.training_trace(0, number) is TOY for number in range(24)) == 2
    assert not any(trace is TOY for trace in curriculum.validation_traces(3))
    assert curriculum.is_mixed and curriculum.fingerprints() == (TOY.fingerprint(),)
