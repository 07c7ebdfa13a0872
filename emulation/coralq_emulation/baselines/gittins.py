"""Thresholds at the cut points of the Gittins index: the control of `mdrl` that adapts without learning.

On one server, the best order without sizes serves the job with the lowest rank: the least expected work per
completion, over any further amount of service. The ranks here come from the fading history of coflows' sizes.
A queue never promotes, so they are made to rise, and the thresholds part their range evenly.
"""

from collections.abc import Sequence

import numpy as np

from coralq_emulation.history import SLOW_FADING, Floats, History
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import THRESHOLDS, aalo_thresholds, rising

_LEAST_HISTORY = 8
_POINTS = 48
_BLUR = 0.25  # Of each size's logarithm. Without it, every past size is a spike in the index.
_BEYOND = 4.0  # The ratio between thresholds above the last cut point.


class GittinsThresholds:
    at_arrivals = True
    needs_flows = False

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        if len(snapshot.history) < _LEAST_HISTORY:
            return aalo_thresholds(snapshot.step_bytes)
        history = History.of(snapshot, SLOW_FADING)
        log_sizes = np.linspace(history.log_total.min() - 1, history.log_total.max() + 1, _POINTS)
        above = 1 - np.tanh((log_sizes[:, np.newaxis] - history.log_total) / _BLUR)
        sizes = np.exp(log_sizes)
        ranks = np.log(np.maximum.accumulate(gittins_ranks(sizes, above @ history.weight)))
        levels = np.linspace(ranks[0], ranks[-1], THRESHOLDS + 1)[:-1]
        cuts = sizes[np.unique(np.searchsorted(ranks, levels, side="right"))]
        return rising([*cuts, *(cuts[-1] * _BEYOND ** np.arange(1, THRESHOLDS - cuts.size + 1))])


def gittins_ranks(sizes: Floats, survivors: Floats) -> Floats:
    """The rank at each of the rising `sizes` but the last, where `survivors` is the weight of larger jobs."""
    work = np.concatenate([[0], np.cumsum(np.diff(sizes) * (survivors[1:] + survivors[:-1]) / 2)])
    completions = survivors[:-1, np.newaxis] - survivors
    with np.errstate(divide="ignore", invalid="ignore"):
        ranks = np.where(completions > 0, (work - work[:-1, np.newaxis]) / completions, np.inf)
    lowest: Floats = ranks.min(axis=1)
    return lowest
