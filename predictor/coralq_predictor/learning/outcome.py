"""What a review found, and what that does to the models that a site keeps."""

from dataclasses import dataclass
from typing import TypeVar

from coralq_predictor.learning.schedule import Timing

_Model = TypeVar("_Model")


@dataclass(frozen=True)
class Trial:
    """Two models on the same jobs, from which neither has learned."""

    jobs: int
    mae_s: float
    rival_mae_s: float
    loss: float
    rival_loss: float

    def __str__(self) -> str:
        return f"an MAE of {self.mae_s:,.0f} s against {self.rival_mae_s:,.0f} s, on {self.jobs:,} jobs"

    @property
    def won(self) -> bool:
        """A few long jobs decide the MAE, so the loss, which is steadier, must agree."""
        return self.loss < self.rival_loss and self.mae_s <= self.rival_mae_s

    @property
    def lost(self) -> bool:
        margin = 1.0 if self.loss > self.rival_loss else 1.1
        return self.mae_s > margin * self.rival_mae_s


@dataclass(frozen=True)
class Outcome:
    service: Trial | None = (
        None  # The serving model against the one that it replaced, since it began to serve.
    )
    candidate: Trial | None = None  # A new refit against whichever of those is left serving.

    @property
    def rolled_back(self) -> bool:
        return self.service is not None and self.service.lost

    @property
    def promoted(self) -> bool:
        return self.candidate is not None and self.candidate.won

    def applied(self, models: list[_Model], winner: _Model | None) -> list[_Model]:
        """`models` begin with the base and end with the serving one. At most one lies between."""
        kept = models[:-1] if self.rolled_back else models
        return kept if winner is None else [kept[0], *kept[1:][-1:], winner]

    def timed(self, before: Timing, now_s: float) -> Timing:
        since_s = now_s if self.promoted or self.rolled_back else before.serving_since_s
        return Timing(now_s, now_s if self.candidate else before.refitted_s, since_s)
