"""The adaptive actor's input and output. Both are relative to the sizes of recently finished coflows.

The input describes the shape of their distribution, and holds no size. The output is four numbers that lay
the nine thresholds over that distribution. Training and serving share this one implementation.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coralq_emulation.history import QUICK_FADING, SLOW_FADING, Floats, History
from coralq_emulation.snapshot import MOST_BYTES, Snapshot
from coralq_emulation.thresholds import THRESHOLDS, rising

SUMMARY_SIZE = 22
SHAPE_SIZE = 4
LEAST_HISTORY = 4

# In training, until there is a history: 100 MB × 4 ** i on the paper's fabric.
_FIRST_LADDER = 0.08 * 4.0 ** np.arange(THRESHOLDS)

# All in natural logarithms of sizes.
_BLUR = 0.3
_AHEAD = 1.2  # A coflow is "about to end" if its size is within this of its bytes sent.
_LEAST_SPAN = 4.0
_PROBES = np.array([-4.0, -3.0, -2.0, -1.0, 0.0, 1.0])  # From the large size.
_UNSEEN_WEIGHT = 1.5  # As many coflows are taken to be larger than any that was seen.
_QUANTILES = (0.1, 0.5, 0.75, 0.9)
_GRID = np.linspace(0, 1, 32)
_RUNGS = (np.arange(THRESHOLDS) + 0.5) / THRESHOLDS


def first_thresholds(snapshot: Snapshot) -> Sequence[float]:
    return tuple((_FIRST_LADDER * snapshot.step_bytes).tolist())


class Summary:
    """Of a snapshot whose history is not empty.

    Its two scales are the *middle* size, the geometric mean, and the *large* size, that of the coflow which a
    random byte belongs to. Active coflows count towards the second with what they have sent.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._history = history = History.of(snapshot, SLOW_FADING)
        self._share = history.weight / history.weight.sum()
        self._log_sent = np.log(
            [min(c.sent_bytes, MOST_BYTES) for c in snapshot.coflows if c.sent_bytes >= 1]
        )
        self._middle = float(self._share @ history.log_total)
        self._large = self._large_size(history.weight)

    def state(self) -> NDArray[np.float32]:
        """`SUMMARY_SIZE` values, mostly within ±2."""
        history, share, middle, large = self._history, self._share, self._middle, self._large
        sizes, recent = history.log_total - middle, QUICK_FADING[-share.size :]
        mean_width = share @ history.log_width
        widths = history.log_width - mean_width
        spread, width_spread = math.sqrt(share @ sizes**2), math.sqrt(share @ widths**2)
        by_bytes = share * np.exp(sizes - sizes.max())
        by_bytes /= by_bytes.sum()
        ranked = sizes.argsort()
        quantiles = np.interp(_QUANTILES, share[ranked].cumsum(), sizes[ranked])
        values = [
            2 * history.weight.sum() / SLOW_FADING.sum() - 1,
            spread - 2,
            share @ sizes**3 / (spread + 0.1) ** 3,
            (large - middle) / 2 - 2,
            2 * math.sqrt(by_bytes @ (sizes - by_bytes @ sizes) ** 2) - 2,
            *quantiles / 2,
            *(4 * self._about_to_end(large + _PROBES) - 1.5),
            recent @ sizes / recent.sum(),
            self._large_size(recent) - large + 0.5,
            4 * mean_width / math.log1p(self._snapshot.ports**2) - 2,
            width_spread - 1.5,
            share @ (widths * sizes) / (width_spread + 0.1) / (spread + 0.1) * 2 - 1,
            math.log1p(len(self._snapshot.coflows)) - 2,
            (self._log_sent.max(initial=large - 4) - large) / 2 + 1,
        ]
        return np.clip(values, -4, 4).astype(np.float32)

    def thresholds(self, action: NDArray[np.floating]) -> Sequence[float]:
        """Each of the action's values is from −1 to 1.

        The first two move the lowest and the highest threshold, by up to 33 times. The third keeps thresholds
        away from where many coflows are about to end, and the fourth crowds them towards the top.
        """
        low, high, avoidance, tilt = np.clip(action, -1, 1).tolist()
        inexperience = 4 * math.exp(-self._history.weight.sum() / 10)
        lowest = self._middle + 3.5 * low
        highest = max(self._large + 2 + inexperience + 3.5 * high, lowest + _LEAST_SPAN)
        sizes = lowest + (highest - lowest) * _GRID
        density = np.exp(3 * tilt * _GRID - (2 + 5 * avoidance) * self._about_to_end(sizes))
        below = np.cumsum(density) - density / 2
        return rising(np.exp(np.interp(_RUNGS * density.sum(), below, sizes)).tolist())

    def _large_size(self, weight: Floats) -> float:
        logs = np.concatenate([self._history.log_total, self._log_sent])
        sizes = np.exp(logs - logs.max())
        weighted = sizes * np.concatenate([weight, np.ones(self._log_sent.size)])
        return float(logs.max() + math.log(weighted @ sizes / weighted.sum()))

    def _about_to_end(self, log_sent: Floats) -> Floats:
        """Of the coflows that sent each of these amounts, the share that ended soon after."""
        past = np.concatenate([log_sent, log_sent + _AHEAD])[:, np.newaxis] - self._history.log_total
        reached, went_on = ((1 - np.tanh(past / _BLUR)) @ self._history.weight / 2).reshape(2, -1)
        share: Floats = (reached - went_on) / (reached + _UNSEEN_WEIGHT)
        return share
