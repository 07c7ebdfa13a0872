"""The actors and critics, other than the paper's plain ones.

A residual actor looks at the state from each threshold's point of view. What a threshold should do depends on
the coflows just below and above it, whichever threshold it is. So one small network serves all nine, and
learns from nine times the examples.
"""

from typing import Any, NamedTuple

import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.td3.policies import Actor, TD3Policy
from torch import Tensor, nn

from coralq_emulation.mdrl import encoding
from coralq_emulation.mdrl.encoding import DURATION, FEATURES, ORDER, SENT, SHOWN_COFLOWS, WIDTH, ActionScale
from coralq_emulation.thresholds import THRESHOLDS

_LEADERS = 4  # The coflows that have sent most are seen one by one, and the others only counted.
_VALUES_PER_LEADER = 7
_VIEW_SIZE = _LEADERS * _VALUES_PER_LEADER + 1 + THRESHOLDS
_NEAR_DECADES, _FAR_DECADES = 0.15, 0.6


class _View(NamedTuple):
    inputs: Tensor  # (batch, threshold, _VIEW_SIZE)
    decades_above: Tensor  # (batch, threshold, leader): its bytes sent over the tuned threshold.
    present: Tensor  # (batch, 1, leader): 0 where the state is padding.


class _Viewer(nn.Module):
    """Turns a state into one view for each threshold. It has nothing to learn."""

    centre_decades: Tensor
    identity: Tensor

    def __init__(self, scale: ActionScale) -> None:
        super().__init__()
        centre = [encoding.sent_feature(size) * encoding.SENT_DECADES for size in scale.centre]
        self.register_buffer("centre_decades", torch.tensor(centre).view(1, THRESHOLDS, 1))
        self.register_buffer("identity", torch.eye(THRESHOLDS).unsqueeze(0))

    def forward(self, state: Tensor) -> _View:
        coflows = state.reshape(-1, 1, SHOWN_COFLOWS, FEATURES)
        crowd = coflows[..., ORDER].amax(dim=-1, keepdim=True)
        leaders = coflows[:, :, :_LEADERS]
        present = (leaders[..., ORDER] > 0).float()
        sent_decades = leaders[..., SENT] * encoding.SENT_DECADES
        duration_decades = leaders[..., DURATION] * encoding.DURATION_DECADES
        decades_above = sent_decades - self.centre_decades
        busy_links_decades = (
            sent_decades + encoding.SENT_LOWEST_DECADE - torch.log10(10**duration_decades - 0.99)
        )
        values = [
            present,
            torch.tanh(decades_above / _NEAR_DECADES),
            torch.tanh(decades_above / _FAR_DECADES),
            torch.tanh(leaders[..., ORDER] * SHOWN_COFLOWS - 2),
            leaders[..., WIDTH] ** 4,  # Spreads out the wide coflows, which hold nearly all bytes.
            busy_links_decades.clamp(min=-1),
            duration_decades,
        ]
        parts = [part.expand(-1, THRESHOLDS, -1) for part in (*(value * present for value in values), crowd)]
        inputs = torch.cat([*parts, self.identity.expand(state.shape[0], -1, -1)], dim=-1)
        return _View(inputs, decades_above, present)


class _ActorNetwork(nn.Module):
    """Starts at 0 everywhere, which is the tuned fixed vector."""

    def __init__(self, scale: ActionScale, hidden: list[int]) -> None:
        super().__init__()
        self.viewer = _Viewer(scale)
        self.layers = nn.Sequential(*create_mlp(_VIEW_SIZE, 1, hidden))
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, state: Tensor) -> Tensor:
        return torch.tanh(self.layers(self.viewer(state).inputs).squeeze(-1))


class _CriticNetwork(nn.Module):
    """A sum of one value for each threshold, which also sees which coflows the action puts beyond it."""

    def __init__(self, scale: ActionScale, hidden: list[int]) -> None:
        super().__init__()
        self.viewer = _Viewer(scale)
        self.reach_decades = scale.reach_decades
        self.layers = nn.Sequential(*create_mlp(_VIEW_SIZE + 1 + _LEADERS, 1, hidden))

    def forward(self, state_and_action: Tensor) -> Tensor:
        state, action = state_and_action.split([encoding.STATE_SIZE, THRESHOLDS], dim=1)
        view, action = self.viewer(state.detach()), action.unsqueeze(-1)
        beyond = torch.tanh((view.decades_above - action * self.reach_decades) / _NEAR_DECADES) * view.present
        return torch.sum(self.layers(torch.cat([view.inputs, action, beyond], dim=-1)), dim=1)


class _PenalisedCritic(ContinuousCritic):
    penalty = 0.0

    def q1_forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        """What the actor maximises. The library uses this method for nothing else."""
        return super().q1_forward(obs, actions) - self.penalty * actions.square().sum(dim=1, keepdim=True)


class AdaptivePolicy(TD3Policy):
    """The library's own networks. The actor starts at 0 everywhere, and pays for straying from there."""

    def __init__(self, *arguments: Any, action_penalty: float, **options: Any) -> None:
        self._penalty = action_penalty
        super().__init__(*arguments, **options)

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Actor:
        actor = super().make_actor(features_extractor)
        for parameter in actor.mu[-2].parameters():  # The last layer is tanh.
            nn.init.zeros_(parameter)
        return actor

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        critic = _PenalisedCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor))
        critic.penalty = self._penalty
        return critic


class ResidualPolicy(TD3Policy):
    """The library's actor and critic, with the networks above inside them."""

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
