"""Keeping the upper quantile's coverage as a site drifts: adaptive conformal inference (Gibbs and Candès)."""

import numpy as np

from coralq_common.compiling import inner_kernel
from coralq_common.errors import CoralQError

DEFAULT_QUANTILE = 0.9
_STEP = 0.02
_LARGEST_OFFSET = 4.0


class Calibration:
    """Reads the distribution at a level that rises after each miss, and sinks a little after each hit.

    The two balance when the share of hits is `quantile`. The whole state is `offset`, the shift of the
    level's logit, and `bounds`, the upper bound given to each job that has not ended.
    """

    def __init__(self, quantile: float = DEFAULT_QUANTILE, offset: float = 0.0) -> None:
        if not 0 < quantile < 1:
            raise CoralQError(f"The quantile must lie between 0 and 1, such as 0.9, not {quantile}.")
        self.quantile, self.offset, self.step = quantile, offset, _STEP
        self.bounds: dict[str, float] = {}


@inner_kernel
def level(quantile: float, offset: float) -> float:
    return float(1 / (1 + (1 - quantile) / quantile * np.exp(-offset)))


@inner_kernel
def next_offset(quantile: float, offset: float, step: float, missed: bool) -> float:
    return min(max(offset + step * (missed - (1 - quantile)), -_LARGEST_OFFSET), _LARGEST_OFFSET)
