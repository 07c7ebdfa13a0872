"""From the network's logits to times.

The runtime's distribution is a histogram over runtime ÷ request, flat in the logarithm within a bin,
with one more mass for running to the limit.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_predictor.classes import CLASS_COUNT, CLASS_EDGES_S

_SHORTEST_RANK_S = 10.0  # Bounded slowdown treats all shorter jobs alike.
MEDIAN, UPPER, RANK, FIRST_CLASS = range(4)  # The columns that `summarise` fills.
SUMMARY_WIDTH = FIRST_CLASS + CLASS_COUNT


@njit(cache=True)
def summarise(
    logits: NDArray[np.float32],
    log_edges: NDArray[np.float64],
    request: float,
    level: float,
    out: NDArray[np.float64],
) -> None:
    """Fill `out` for one job. Times are rounded up to whole seconds, and never exceed the request."""
    masses = _softmax(logits[: len(log_edges)])
    shortest, mean_log = np.log(_SHORTEST_RANK_S / request), 0.0
    for position in range(len(log_edges) - 1):
        mean_log += masses[position] * max((log_edges[position] + log_edges[position + 1]) / 2, shortest)
    out[MEDIAN] = _seconds(_log_quantile(masses, log_edges, 0.5), request)
    out[UPPER] = _seconds(_log_quantile(masses, log_edges, level), request)
    out[RANK] = _seconds(mean_log, request)
    possible = 1
    for edge in CLASS_EDGES_S:
        possible += request > edge
    for position, mass in enumerate(_softmax(logits[len(log_edges) : len(log_edges) + possible])):
        out[FIRST_CLASS + position] = mass
    out[FIRST_CLASS + possible :] = 0


@njit
def _softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    masses, largest, total = np.empty(len(logits)), logits.max(), 0.0
    for position, logit in enumerate(logits):
        masses[position] = np.exp(logit - largest)
        total += masses[position]
    for position in range(len(masses)):
        masses[position] /= total
    return masses


@njit
def _log_quantile(masses: NDArray[np.float64], log_edges: NDArray[np.float64], level: float) -> float:
    for position in range(len(log_edges) - 1):
        if masses[position] > level:
            low, high = log_edges[position], log_edges[position + 1]
            return float(low + (high - low) * level / masses[position])
        level -= masses[position]
    return 0.0


@njit(inline="always")
def _seconds(log_ratio: float, request: float) -> float:
    return float(min(np.ceil(request * np.exp(log_ratio)), request))
