"""The settings of a training run, and the presets."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from coralq_common.errors import CoralQError
from coralq_emulation.mdrl.encoding import MOST_REACH_DECADES

MOST_STEPS = 1_000_000_000

_NOT_ADAPTIVE = {"reward", "residual", "reach_decades", "noise_theta"}

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """The defaults are the preset `default`. Steps count over all environments."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    algorithm: Literal["ddpg", "td3"] = "ddpg"
    reward: Literal["paper", "exact", "regret"] = "regret"
    # Whether the actor sees the finished coflows and acts relative to their sizes. If not, it has the paper's
    # state and action. An adaptive actor has a reward of its own, and its noise is held for an episode.
    adaptive: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    steps: int = Field(default=64_000, gt=0, le=MOST_STEPS)
    checkpoint_steps: PositiveInt = 16_000
    validation_traces: int = Field(default=20, gt=0, le=1000)
    environments: int = Field(default=8, gt=0, le=1000)

    # Whether the actor corrects the tuned fixed vector. If not, it starts at random and spans the full range.
    residual: bool = True
    reach_decades: float = Field(default=0.5, gt=0, le=MOST_REACH_DECADES)
    # Holds a residual actor at the tuned vector where the critic sees little difference.
    action_penalty: NonNegativeFloat = 6.0
    hidden: tuple[Annotated[int, Field(gt=0, le=4096)], ...] = Field(default=(64, 64), max_length=16)

    # The state does not show who is in which queue, so a one-step target misses the lasting cost of a
    # demotion. A return over many steps includes it.
    return_steps: int = Field(default=40, gt=0, le=10_000)
    gamma: Share = 0.98
    tau: Share = 0.02
    batch_size: int = Field(default=128, gt=0, le=100_000)
    buffer_size: int = Field(default=100_000, gt=0, le=10_000_000)
    steps_per_update: PositiveInt = 32
    actor_learning_rate: Share = 1e-4
    critic_learning_rate: Share = 1e-3
    critic_only_steps: NonNegativeInt = 24_000

    # Ornstein-Uhlenbeck noise on the action: its standard deviation, its pull back to 0 in a step, its decay.
    # A demotion cannot be undone, so noise that changes quickly only ever pushes coflows down.
    noise: NonNegativeFloat = 0.3
    noise_theta: Share = 0.01
    noise_half_life_steps: PositiveInt = 150_000


PRESETS = {
    "default": Settings(),
    # Thresholds fitted to an unvaried trace sit on a narrow peak, so the actor explores and strays less.
    # Scoring is cheap, so it chooses among 35 checkpoints, as the paper's authors do.
    "unvaried": Settings(steps=164_000, checkpoint_steps=4_000, environments=2, noise=0.1, action_penalty=60),
    "adaptive": Settings(
        adaptive=True,
        steps=150_000,
        checkpoint_steps=50_000,
        validation_traces=100,
        action_penalty=0.15,
        hidden=(32, 32),
        return_steps=24,  # Demoting a huge coflow costs time for many arrivals to come.
        gamma=0.95,
        batch_size=512,
        buffer_size=150_000,
        steps_per_update=32,
        actor_learning_rate=3e-4,
        critic_learning_rate=2e-3,
        critic_only_steps=35_000,
        noise=0.35,
        noise_half_life_steps=300_000,
    ),
    "paper": Settings(
        reward="paper",
        steps=40_000,
        checkpoint_steps=4_000,
        validation_traces=10,
        environments=1,
        residual=False,
        reach_decades=3.5,
        action_penalty=0,
        hidden=(600, 600),
        return_steps=1,
        gamma=0.99,
        tau=0.001,
        batch_size=32,
        buffer_size=10_000,
        steps_per_update=1,
        actor_learning_rate=1e-4,
        critic_learning_rate=1e-3,
        critic_only_steps=0,
        noise=0.37,  # The σ = 0.2 and θ = 0.15 of the DDPG paper, which M-DRL follows.
        noise_theta=0.15,
        noise_half_life_steps=10_000,
    ),
}


def make_settings(preset: str, changes: Mapping[str, object]) -> Settings:
    """A preset with some settings changed. Values may be text, as they come from a command line."""
    if preset not in PRESETS:
        raise CoralQError(f"{preset!r} is not a preset. Choose from {', '.join(PRESETS)}.")
    for name in changes:
        if name not in Settings.model_fields:
            raise CoralQError(f"{name!r} is not a setting. Choose from {', '.join(Settings.model_fields)}.")
    values = {**PRESETS[preset].model_dump(), **changes}
    if isinstance(values["hidden"], str):
        values["hidden"] = values["hidden"].split(",")
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise CoralQError(f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}.") from None
    if settings.adaptive and (unused := sorted(changes.keys() & _NOT_ADAPTIVE)):
        raise CoralQError(
            f"An adaptive actor has no {', '.join(unused)}. Leave that out, or use another preset."
        )
    return settings
