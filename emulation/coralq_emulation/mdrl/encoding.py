"""From a snapshot to the actor's input, and from its output to thresholds.

Training and serving share this one implementation. Sizes are measured in what a link carries in a step, and
times in steps, so the same network fits a faster or a slower fabric.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from coralq_common.cards import Positive
from coralq_common.errors import CoralQError
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import THRESHOLDS, check_thresholds, rising

SHOWN_COFLOWS = 10
FEATURES = 4
STATE_SIZE = SHOWN_COFLOWS * FEATURES
ORDER, WIDTH, SENT, DURATION = range(FEATURES)

# The feature `sent` goes from 0 to 1 over these decades of a step's bytes: 1.25 MB to 125 TB in the paper.
SENT_LOWEST_DECADE = -3
SENT_DECADES = 8
DURATION_DECADES = 3

MOST_REACH_DECADES = 10


def encode_state(snapshot: Snapshot) -> NDArray[np.float32]:
    """Return 10 coflows × 4 values in [0, 1], flattened: the coflows that have sent most, then zeros.

    An id only says who arrived first, so its place in the order of arrival stands in for it.
    """
    shown = sorted(snapshot.coflows, key=lambda coflow: (-coflow.sent_bytes, coflow.id))[:SHOWN_COFLOWS]
    by_arrival = sorted(range(len(shown)), key=lambda row: (-shown[row].duration_s, shown[row].id))
    widest, step_bytes = math.log1p(snapshot.ports**2), snapshot.step_bytes
    state = [0.0] * STATE_SIZE
    for place, row in enumerate(by_arrival, start=1):
        coflow, first = shown[row], row * FEATURES
        state[first + ORDER] = place / SHOWN_COFLOWS
        state[first + WIDTH] = math.log1p(coflow.width) / widest
        state[first + SENT] = sent_feature(coflow.sent_bytes / step_bytes)
        state[first + DURATION] = math.log10(1 + coflow.duration_s / snapshot.step_s) / DURATION_DECADES
    return np.minimum(np.array(state, dtype=np.float32), 1)


def sent_feature(link_steps: float) -> float:
    return math.log10(1 + link_steps / 10.0**SENT_LOWEST_DECADE) / SENT_DECADES


class ActionScale(BaseModel):
    """An action of 0 gives the thresholds `centre`, in a step's bytes; ±1 moves one by `reach_decades`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    centre: tuple[Positive, ...] = Field(min_length=THRESHOLDS, max_length=THRESHOLDS)
    reach_decades: float = Field(gt=0, le=MOST_REACH_DECADES)

    @classmethod
    def around(cls, centre_bytes: Sequence[float] | None, step_bytes: float, reach_decades: float) -> Self:
        if not 0 < reach_decades <= MOST_REACH_DECADES:
            raise CoralQError(
                f"The reach is {reach_decades:g} decades. Give over 0, up to {MOST_REACH_DECADES}."
            )
        if centre_bytes is None:
            return cls(centre=FULL_RANGE.centre, reach_decades=reach_decades)
        if len(centre_bytes) != THRESHOLDS:
            raise CoralQError(f"The centre has {len(centre_bytes)} thresholds. Give {THRESHOLDS}.")
        centre = tuple(size / step_bytes for size in check_thresholds(centre_bytes))
        return cls(centre=centre, reach_decades=reach_decades)

    def thresholds(self, action: NDArray[np.floating], step_bytes: float) -> Sequence[float]:
        decades = self.reach_decades * np.minimum(np.maximum(action, -1, dtype=np.float64), 1)
        return rising((10**decades * self.centre * step_bytes).tolist())


# Any threshold anywhere from 1.25 MB to 12.5 TB, on the paper's fabric.
FULL_RANGE = ActionScale(centre=(10**0.5,) * THRESHOLDS, reach_decades=3.5)
