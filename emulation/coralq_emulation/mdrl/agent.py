"""Stable-Baselines3's DDPG or TD3, set up for coflows."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DDPG, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.td3.policies import TD3Policy

from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.encoding import ActionScale
from coralq_emulation.mdrl.environment import CoflowEnv
from coralq_emulation.mdrl.networks import ResidualPolicy
from coralq_emulation.mdrl.settings import Settings
from coralq_emulation.thresholds import THRESHOLDS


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
    environment = partial(
        CoflowEnv,
        partial(curriculum.training_trace, settings.seed),
        fabric,
        reward=settings.reward,
        centre_bytes=centre_bytes,
        reach_decades=settings.reach_decades,
    )
    policy_options: dict[str, Any] = {"net_arch": list(settings.hidden), "optimizer_kwargs": {"fused": True}}
    if settings.residual:
        scale = ActionScale.around(centre_bytes, fabric.step_bytes, settings.reach_decades)
        policy_options |= {"scale": scale, "action_penalty": settings.action_penalty}
    agent = (_DdpgAgent if settings.algorithm == "ddpg" else Agent)(
        ResidualPolicy if settings.residual else TD3Policy,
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
