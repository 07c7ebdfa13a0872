"""Stable-Baselines3's DDPG or TD3, set up for coflows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DDPG, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import ActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.td3.policies import TD3Policy

from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.adaptive_environment import AdaptiveEnv
from coralq_emulation.mdrl.encoding import ActionScale
from coralq_emulation.mdrl.environment import CoflowEnv, Vector
from coralq_emulation.mdrl.networks import AdaptivePolicy, ResidualPolicy
from coralq_emulation.mdrl.settings import Settings
from coralq_emulation.mdrl.summary import SHAPE_SIZE
from coralq_emulation.thresholds import THRESHOLDS


class _HeldNoise(ActionNoise):
    """One draw for a whole episode, and its negative for the next, which runs the same trace."""

    def __init__(self, deviation: float, random: np.random.Generator) -> None:
        self._deviation, self._random = deviation, random
        self._draws, self._is_stale = 0, True
        self._noise = np.zeros(SHAPE_SIZE)

    def reset(self) -> None:
        self._is_stale = True

    def __call__(self) -> np.ndarray:
        if self._is_stale:
            fresh = self._random.normal(0, self._deviation, SHAPE_SIZE)
            self._noise = -self._noise if self._draws % 2 else fresh
            self._draws, self._is_stale = self._draws + 1, False
        return self._noise


class Agent(TD3):
    """The library has one learning rate. M-DRL has one for the actor, and one for the critic."""

    settings: Settings

    def _update_learning_rate(self, optimizers: list[torch.optim.Optimizer] | torch.optim.Optimizer) -> None:
        warming_up = self.num_timesteps <= self.settings.critic_only_steps
        update_learning_rate(self.actor.optimizer, 0.0 if warming_up else self.settings.actor_learning_rate)
        update_learning_rate(self.critic.optimizer, self.settings.critic_learning_rate)

    def begin_round(self) -> None:
        """Start new episodes, with less noise. What follows depends on nothing that a checkpoint lacks."""
        settings = self.settings
        entropy = np.random.SeedSequence([settings.seed, self.num_timesteps])
        self.set_random_seed(int(entropy.generate_state(1)[0]) >> 1)
        self._last_obs = None  # Makes the library reset its environments.
        buffer = self.replay_buffer
        assert buffer is not None
        if buffer.size():  # No return may span the reset.
            buffer.timeouts[buffer.pos - 1] = 1 - buffer.dones[buffer.pos - 1]
        deviation = settings.noise * 0.5 ** (self.num_timesteps / settings.noise_half_life_steps)
        if settings.adaptive:
            held = [_HeldNoise(deviation, each) for each in np.random.default_rng(entropy).spawn(self.n_envs)]
            self.action_noise = VectorizedActionNoise(held[0], self.n_envs)
            self.action_noise.noises = list(held)
            return
        sigma = deviation * math.sqrt(settings.noise_theta * (2 - settings.noise_theta))
        noise = OrnsteinUhlenbeckActionNoise(
            np.zeros(THRESHOLDS), np.full(THRESHOLDS, sigma), theta=settings.noise_theta, dt=1
        )
        self.action_noise = VectorizedActionNoise(noise, settings.environments)


class _DdpgAgent(Agent, DDPG):
    pass


def make_agent(
    settings: Settings, curriculum: Curriculum, fabric: Fabric, centre_bytes: Sequence[float] | None
) -> Agent:
    traces = partial(curriculum.training_trace, settings.seed)
    environment: Callable[[], gymnasium.Env[Vector, Vector]] = partial(
        CoflowEnv,
        traces,
        fabric,
        reward=settings.reward,
        centre_bytes=centre_bytes,
        reach_decades=settings.reach_decades,
    )
    policy: type[TD3Policy] = TD3Policy
    policy_options: dict[str, Any] = {"net_arch": list(settings.hidden), "optimizer_kwargs": {"fused": True}}
    if settings.adaptive:
        environment, policy = partial(AdaptiveEnv, traces, fabric), AdaptivePolicy
        policy_options |= {"action_penalty": settings.action_penalty, "activation_fn": torch.nn.SiLU}
    elif settings.residual:
        policy = ResidualPolicy
        scale = ActionScale.around(centre_bytes, fabric.step_bytes, settings.reach_decades)
        policy_options |= {"scale": scale, "action_penalty": settings.action_penalty}
    agent = (_DdpgAgent if settings.algorithm == "ddpg" else Agent)(
        policy,
        DummyVecEnv([environment] * settings.environments),
        buffer_size=settings.buffer_size,
        learning_starts=0,  # The library's warm-up acts at random, which demotes every coflow for good.
        batch_size=settings.batch_size,
        tau=settings.tau,
        gamma=settings.gamma,
        n_steps=settings.return_steps,
        train_freq=max(1, settings.steps_per_update // settings.environments),
        gradient_steps=max(1, settings.environments // settings.steps_per_update),
        policy_kwargs=policy_options,
        seed=settings.seed,
        device="cpu",
    )
    agent.settings = settings
    agent.set_logger(Logger(folder=None, output_formats=[]))
    return agent
