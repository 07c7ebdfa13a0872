"""The networks of the default preset, which look at the state from each threshold's point of view.

What a threshold should do depends on the coflows just below and above it, whichever threshold it is. So one
small network serves all nine, and learns from nine times the examples.
"""

from typing import Any

import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.td3.policies import Actor, TD3Policy
from torch import Tensor, nn

from coralq_emulation.mdrl import encoding
from coralq_emulation.mdrl.encoding import DURATION, FEATURES, ORDER, SENT, SHOWN_COFLOWS, WIDTH, ActionScale
from coralq_emulation.thresholds import THRESHOLDS

_NEAR_DECADES = 0.15
_LEADERS = 4
_PER_COFLOW = 8
_VIEW_SIZE = _LEADERS * _PER_COFLOW + 1 + THRESHOLDS


class Views(nn.Module):
    centre: Tensor
    identity: Tensor

    def __init__(self, scale: ActionScale) -> None:
        super().__init__()
        centre = [encoding.sent_feature(size) * encoding.SENT_DECADES for size in scale.centre]
        self.register_buffer("centre", torch.tensor(centre).view(1, THRESHOLDS, 1))
        self.register_buffer("identity", torch.eye(THRESHOLDS).unsqueeze(0))

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        coflows = state.view(-1, 1, SHOWN_COFLOWS, FEATURES)
        count = coflows[..., ORDER].amax(dim=-1, keepdim=True) * SHOWN_COFLOWS
        leaders = coflows[:, :, :_LEADERS]
        present = (leaders[..., ORDER] > 0).float()
        sent = leaders[..., SENT] * encoding.SENT_DECADES
        duration = leaders[..., DURATION] * 3
        above = sent - self.centre
        pace = sent + encoding.SENT_LOWEST_DECADE - torch.log10(10**duration - 0.99)
        columns = [
            present,
            torch.tanh(above / _NEAR_DECADES),
            torch.tanh(above / 0.6),
            (sent - 5).clamp(min=-2),
            (leaders[..., ORDER] * SHOWN_COFLOWS - 2).clamp(max=2),
            leaders[..., WIDTH] ** 4 * 2 - 1,
            (pace - 1.7).clamp(min=-1, max=1) * 3,
            duration - 1,
        ]
        shape = (-1, THRESHOLDS, -1)
        parts = [(column * present).expand(shape) for column in columns]
        views = torch.cat(
            [*parts, (count / 3).expand(shape), self.identity.expand(state.shape[0], -1, -1)], dim=-1
        )
        return views, above, present


class _ActorNetwork(nn.Module):
    def __init__(self, scale: ActionScale, hidden: list[int]) -> None:
        super().__init__()
        self.views = Views(scale)
        self.layers = nn.Sequential(*create_mlp(_VIEW_SIZE, 1, hidden))
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, state: Tensor) -> Tensor:
        return torch.tanh(self.layers(self.views(state)[0]).squeeze(-1))


class _CriticNetwork(nn.Module):
    def __init__(self, scale: ActionScale, hidden: list[int]) -> None:
        super().__init__()
        self.views = Views(scale)
        self.reach = scale.reach_decades
        self.layers = nn.Sequential(*create_mlp(_VIEW_SIZE + 1 + _LEADERS, 1, hidden))

    def forward(self, state_and_action: Tensor) -> Tensor:
        state, action = state_and_action.split([encoding.STATE_SIZE, THRESHOLDS], dim=1)
        views, above, present = self.views(state.contiguous())
        action = action.unsqueeze(-1)
        passed = torch.tanh((above - action * self.reach) / _NEAR_DECADES) * present
        return torch.sum(self.layers(torch.cat([views, action * 2, passed], dim=-1)), dim=1)


class _PenalisedCritic(ContinuousCritic):
    penalty = 0.0

    def q1_forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        return super().q1_forward(obs, actions) - self.penalty * actions.square().sum(dim=1, keepdim=True)


class ResidualPolicy(TD3Policy):
    def __init__(self, *arguments: Any, scale: ActionScale, action_penalty: float, **options: Any) -> None:
        self._scale, self._penalty = scale, action_penalty
        super().__init__(*arguments, **options)

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Actor:
        actor = super().make_actor(features_extractor)
        actor.mu = nn.Sequential(_ActorNetwork(self._scale, actor.net_arch))
        return actor

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        options = self._update_features_extractor(self.critic_kwargs, features_extractor)
        critic = _PenalisedCritic(**options)
        critic.penalty = self._penalty
        for index in range(critic.n_critics):
            critic.q_networks[index] = _CriticNetwork(self._scale, options["net_arch"])
            critic.add_module(f"qf{index}", critic.q_networks[index])
        return critic
