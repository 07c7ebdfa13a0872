"""What the recently finished coflows say about sizes. Older ones count less, so a shift in traffic shows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from coralq_emulation.snapshot import HISTORY_COFLOWS, Snapshot

Floats = NDArray[np.float64]


def _fading(half_life_coflows: float) -> Floats:
    """The weight of each place in a full history. The last is the newest's."""
    return 0.5 ** (np.arange(HISTORY_COFLOWS)[::-1] / half_life_coflows)


QUICK_FADING, FADING = _fading(8), _fading(48)
# For thresholds. When they drift, a coflow that was demoted early is left behind larger ones that came later.
SLOW_FADING = _fading(160)

# Until coflows of a similar width have finished, the spread of their sizes is taken to be this wide.
PRIOR_SPREAD = 1.5
PRIOR_WEIGHT = 0.5


def similarity(log_ratio: Floats) -> Floats:
    """How much one coflow says about another, from the logarithm of the ratio of their widths."""
    closeness = 1 / (1 + log_ratio * log_ratio)
    return closeness * closeness


class History(NamedTuple):
    """For each finished coflow, oldest first. Logarithms are natural, and sizes are in bytes."""

    log_width: Floats
    log_total: Floats
    weight: Floats

    @classmethod
    def of(cls, snapshot: Snapshot, fading: Floats = FADING) -> Self:
        coflows = snapshot.history[-HISTORY_COFLOWS:]
        return cls(
            np.log(np.array([coflow.width for coflow in coflows], dtype=np.float64)),
            np.log(np.array([coflow.total_bytes for coflow in coflows], dtype=np.float64)),
            fading[HISTORY_COFLOWS - len(coflows) :],
        )

    def flow_sizes(self, widths: Sequence[int] | Floats) -> tuple[Floats, Floats]:
        """For a coflow of each width: its likely flow size, and the standard deviation of the logarithm.

        The size is a geometric mean over the finished coflows, in which those of a similar width count most.
        The history must not be empty.
        """
        log_widths = np.log(np.asarray(widths, dtype=np.float64))
        weights = self.weight * similarity(log_widths[:, np.newaxis] - self.log_width)
        log_flow, total = self.log_total - self.log_width, weights.sum(axis=1)
        mean = weights @ log_flow / total
        squares = weights @ (log_flow * log_flow) - total * mean * mean
        return np.exp(mean), np.sqrt((squares + PRIOR_WEIGHT * PRIOR_SPREAD**2) / (total + PRIOR_WEIGHT))


def flow_sizes(snapshot: Snapshot) -> tuple[Floats, Floats]:
    """`History.flow_sizes` for the active coflows. Before any has finished, the mean so far stands in."""
    widths = np.array([coflow.width for coflow in snapshot.coflows], dtype=np.float64)
    if snapshot.history:
        return History.of(snapshot).flow_sizes(widths)
    sent = sum(coflow.sent_bytes for coflow in snapshot.coflows)
    return np.full(widths.size, max(sent / max(widths.sum(), 1), 1.0)), np.full(widths.size, PRIOR_SPREAD)
