"""From the network's logits to times.

The runtime's distribution is a histogram over runtime ÷ request, flat in the logarithm within a bin,
with one more mass for running to the limit.
"""

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel
from coralq_predictor.classes import CLASS_COUNT, CLASS_EDGES_S
from coralq_workloads.compiling import entry_kernel

_SHORTEST_RANK_S = 10.0  # Bounded slowdown treats all shorter jobs alike.
MEDIAN, UPPER, RANK, FIRST_CLASS = range(4)  # The columns that `summarise` fills.
SUMMARY_WIDTH = FIRST_CLASS + CLASS_COUNT


@entry_kernel
def summaries(
    logits: NDArray[np.float32], log_edges: NDArray[np.float64], requests: NDArray[np.float64], level: float
) -> NDArray[np.float64]:
    """(jobs, SUMMARY_WIDTH), all at one level."""
    masses, out = np.empty(len(log_edges)), np.empty((len(logits), SUMMARY_WIDTH))
    for job in range(len(logits)):
        summarise(logits[job], log_edges, requests[job], level, masses, out[job])
    return out


@inner_kernel
def summarise(
    logits: NDArray[np.float32],
    log_edges: NDArray[np.float64],
    request: float,
    level: float,
    masses: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Fill `masses` and `out` for one job. Times are rounded up to whole seconds, up to the request."""
    _softmax(logits, masses)
    shortest, mean_log = np.log(_SHORTEST_RANK_S / request), 0.0
    for position in range(len(log_edges) - 1):
        mean_log += masses[position] * max((log_edges[position] + log_edges[position + 1]) / 2, shortest)
    out[MEDIAN] = _seconds(_log_quantile(masses, log_edges, 0.5), request)
    out[UPPER] = _seconds(_log_quantile(masses, log_edges, level), request)
    out[RANK] = _seconds(mean_log, request)
    possible = 1
    for edge in CLASS_EDGES_S:
        possible += request > edge
    for position in range(FIRST_CLASS, len(out)):
        out[position] = 0
    _softmax(logits[len(log_edges) :], out[FIRST_CLASS : FIRST_CLASS + possible])


@inner_kernel
def _softmax(logits: NDArray[np.float32], masses: NDArray[np.float64]) -> None:
    """Of as many of the first logits as there are masses."""
    largest, total = logits[0], 0.0
    for position in range(len(masses)):
        largest = max(largest, logits[position])
    for position in range(len(masses)):
        masses[position] = np.exp(logits[position] - largest)
        total += masses[position]
    for position in range(len(masses)):
        masses[position] /= total


@inner_kernel
def _log_quantile(masses: NDArray[np.float64], log_edges: NDArray[np.float64], level: float) -> float:
    for position in range(len(log_edges) - 1):
        if masses[position] > level:
            low, high = log_edges[position], log_edges[position + 1]
            return float(low + (high - low) * level / masses[position])
        level -= masses[position]
    return 0.0


@inner_kernel
def _seconds(log_ratio: float, request: float) -> float:
    return float(min(np.ceil(request * np.exp(log_ratio)), request))
