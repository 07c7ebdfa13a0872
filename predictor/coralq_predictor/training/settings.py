"""What a training run can be told."""

from dataclasses import dataclass

from coralq_common.errors import CoralQError

BACKBONES = ("ff", "cnn", "bilstm")
ALIGNMENTS = ("whole", "classes", "part")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the shipped model's recipe, except that it has 2,500 steps and no alignment."""

    backbone: str = "ff"
    steps: int = 3000
    batch_size: int = 512
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    coral_weight: float = 0.1
    centre_weight: float = 0.0
    seed: int = 0
    alignment: str = "whole"  # The whole bottleneck, each class apart, or half of the bottleneck.

    def __post_init__(self) -> None:
        if self.backbone not in BACKBONES:
            raise CoralQError(f"No backbone is named {self.backbone!r}. Choose from {', '.join(BACKBONES)}.")
        if self.alignment not in ALIGNMENTS:
            raise CoralQError(
                f"No alignment is named {self.alignment!r}. Choose from {', '.join(ALIGNMENTS)}."
            )
        if self.steps < 1 or self.batch_size < 2 or not 0 < self.learning_rate < 1:
            raise CoralQError("Training needs a step or more, a batch of two or more, and a rate in (0, 1).")
        weights = (self.weight_decay, self.coral_weight, self.centre_weight)
        if not all(0 <= value < 1e9 for value in (*weights, self.seed)):
            raise CoralQError("The loss weights and the seed must lie between 0 and a billion.")
