"""Keeping the upper quantile's coverage as a site drifts: adaptive conformal inference (Gibbs and Candès)."""

import math

from coralq_workloads.errors import CoralQError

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
        self.quantile = quantile
        self.offset = offset
        self.bounds: dict[str, float] = {}

    @property
    def level(self) -> float:
        return 1 / (1 + (1 - self.quantile) / self.quantile * math.exp(-self.offset))

    def finished(self, job_id: str, runtime_s: float) -> None:
        bound = self.bounds.pop(job_id, None)
        if bound is not None and runtime_s > 0:
            offset = self.offset + _STEP * ((runtime_s > bound) - (1 - self.quantile))
            self.offset = min(max(offset, -_LARGEST_OFFSET), _LARGEST_OFFSET)
