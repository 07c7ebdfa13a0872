"""From the network's logits to times.

The runtime's distribution is a histogram over runtime ÷ request, flat in the logarithm within a bin,
with one more mass for running to the limit. Times are rounded up to whole seconds, up to the request.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_common.compiling import inner_kernel
from coralq_common.errors import CoralQError
from coralq_predictor.classes import CLASS_COUNT, CLASS_EDGES_S
from coralq_workloads.compiling import entry_kernel

Doubles = NDArray[np.float64]

SHORTEST_RANK_S = 10.0  # Bounded slowdown treats all shorter jobs alike.
MEDIAN, UPPER, RANK, FIRST_CLASS = range(4)  # The columns that `summarise` fills.
SUMMARY_WIDTH = FIRST_CLASS + CLASS_COUNT
_LEAST_MASS = 1e-30  # So that something is left of a job that has outlived all that was thought possible.


@dataclass(frozen=True, eq=False)
class RuntimeDistribution:
    """What the network expects of a job's whole runtime, before calibration and any leaning on a rule."""

    request_s: float
    _log_edges: Doubles
    _below: Doubles  # The probability of ending before each edge.

    def quantile(self, level: float) -> float:
        """The time within which the job ends with this probability."""
        return float(self.quantiles(level))

    def quantiles(self, levels: ArrayLike) -> Doubles:
        """`quantile` for each level. Uniform random levels give a sample of runtimes."""
        levels = np.asarray(levels, float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise CoralQError(f"A quantile must lie between 0 and 1, not {levels}.")
        ratios = np.exp(np.interp(levels, self._below, self._log_edges))
        return np.asarray(np.minimum(np.ceil(self.request_s * ratios), self.request_s))

    def probability_within(self, seconds: float) -> float:
        """That the job ends within so long."""
        if not 0 < seconds < self.request_s:
            return float(seconds > 0)
        return float(np.interp(np.log(seconds / self.request_s), self._log_edges, self._below))


def distribution_of(
    logits: NDArray[np.float32], log_edges: Doubles, request_s: float, elapsed_s: float
) -> RuntimeDistribution:
    edges, masses = log_edges.copy(), np.empty(len(log_edges))
    _fill_masses(logits, edges, float(request_s), float(elapsed_s), masses)
    return RuntimeDistribution(request_s, edges, np.append(0, np.cumsum(masses[:-1])))


@entry_kernel
def summaries(logits: NDArray[np.float32], log_edges: Doubles, requests: Doubles, level: float) -> Doubles:
    """(jobs, SUMMARY_WIDTH), all at one level."""
    masses, out = np.empty(len(log_edges)), np.empty((len(logits), SUMMARY_WIDTH))
    for job in range(len(logits)):
        summarise(logits[job], log_edges, requests[job], 0.0, level, masses, out[job])
    return out


@inner_kernel
def summarise(
    logits: NDArray[np.float32],
    log_edges: Doubles,
    request: float,
    elapsed: float,
    level: float,
    masses: Doubles,
    out: Doubles,
) -> None:
    """Fill `masses` and `out` for one job. If it has run for a while, `log_edges` are raised to that time."""
    _masses_beyond(logits, log_edges, request, elapsed, masses)
    shortest, mean_log = np.log(SHORTEST_RANK_S / request), 0.0
    for position in range(len(log_edges) - 1):
        mean_log += masses[position] * max((log_edges[position] + log_edges[position + 1]) / 2, shortest)
    out[MEDIAN] = quantile(masses, log_edges, request, 0.5)
    out[UPPER] = quantile(masses, log_edges, request, level)
    out[RANK] = _seconds(mean_log, request)
    possible = 1
    for edge in CLASS_EDGES_S:
        possible += request - elapsed > edge
    for position in range(FIRST_CLASS, len(out)):
        out[position] = 0
    _softmax(logits[len(log_edges) :], out[FIRST_CLASS : FIRST_CLASS + possible])


@inner_kernel
def quantile(masses: Doubles, log_edges: Doubles, request: float, level: float) -> float:
    for position in range(len(log_edges) - 1):
        if masses[position] > level:
            low, high = log_edges[position], log_edges[position + 1]
            return _seconds(low + (high - low) * level / masses[position], request)
        level -= masses[position]
    return request


@inner_kernel
def in_one_bin(log_edges: Doubles, request: float, first_s: float, second_s: float) -> bool:
    low, high = np.log(min(first_s, second_s) / request), np.log(max(first_s, second_s) / request)
    for position in range(1, len(log_edges)):
        if log_edges[position] > low:
            return bool(log_edges[position] > high)
    return True


@entry_kernel
def _fill_masses(
    logits: NDArray[np.float32], log_edges: Doubles, request: float, elapsed: float, masses: Doubles
) -> None:
    _masses_beyond(logits, log_edges, request, elapsed, masses)


@inner_kernel
def _masses_beyond(
    logits: NDArray[np.float32], log_edges: Doubles, request: float, elapsed: float, masses: Doubles
) -> None:
    _softmax(logits, masses)
    if elapsed <= 0:
        return
    floor, total = min(np.log(elapsed / request), 0.0), masses[-1] + _LEAST_MASS
    masses[-1] = total
    for position in range(len(log_edges) - 1):
        low, high = log_edges[position], log_edges[position + 1]
        log_edges[position] = max(low, floor)
        masses[position] *= max(high - log_edges[position], 0.0) / (high - low)
        total += masses[position]
    for position in range(len(masses)):
        masses[position] /= total


@inner_kernel
def _softmax(logits: NDArray[np.float32], masses: Doubles) -> None:
    """Of as many of the first logits as there are masses."""
    largest, total = logits[0], 0.0
    for position in range(len(masses)):
        largest = max(largest, logits[position])
    for position in range(len(masses)):
        masses[position] = np.exp(logits[position] - largest)
        total += masses[position]
    scale = 1 / total
    for position in range(len(masses)):
        masses[position] *= scale


@inner_kernel
def _seconds(log_ratio: float, request: float) -> float:
    return float(min(np.ceil(request * np.exp(log_ratio)), request))
