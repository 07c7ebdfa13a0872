"""Rough plans: one pool, in which each job in turn takes the earliest gap that holds it.

They cost a thousandth of a replay of the site, so one can be made for every job that the trees learn from.
"""

import numpy as np
from numba import njit

from coralq_studies.starts.ledger import Floats, Rows

_DEPTH = 400  # Later jobs are not fitted into gaps. Their work flows through the pool.


@njit(error_model="numpy")
def plan(
    running: Rows, waiting: Rows, sizes: Floats, remaining_s: Floats, capacity: float, waits_s: Floats
) -> None:
    """Fill in the waits of `waiting`, which is in order of priority. `running` is in order of end."""
    times_s = np.zeros(len(running) + min(len(waiting), _DEPTH) + 1)  # From each of these on,
    free = np.zeros(len(times_s))  # so much is free.
    for position, job in enumerate(running):
        times_s[position + 1], free[position + 1] = remaining_s[job], free[position] + sizes[job]
    points = len(running) + 1
    capacity = max(capacity, free[points - 1])
    spare, work = capacity - free[points - 1], 0.0
    for point in range(points):
        free[point] += spare
    for job in running:
        work += sizes[job] * remaining_s[job]
    for position, job in enumerate(waiting):
        size = min(sizes[job], capacity)
        if position < _DEPTH:
            waits_s[job] = _take_gap(times_s, free, points, size, remaining_s[job])
            points += 1
        else:
            waits_s[job] = work / capacity
        work += size * remaining_s[job]


@njit(error_model="numpy")
def _take_gap(times_s: Floats, free: Floats, points: int, size: float, runtime_s: float) -> float:
    """Book the earliest gap, which adds one point, and return its start."""
    first = end = 0
    while end < points and (end == first or times_s[end] < times_s[first] + runtime_s):
        end += 1
        if free[end - 1] < size and end < points:
            first = end
    for point in range(points, end - 1, -1):
        times_s[point], free[point] = times_s[point - 1], free[point - 1]
    times_s[end] = times_s[first] + runtime_s
    for point in range(first, end):
        free[point] -= size
    return float(times_s[first])


@njit(error_model="numpy")
def likely_runtime_s(median_s: float, upper_s: float, request_s: float, elapsed_s: float) -> float:
    """The median of the runtimes beyond `elapsed_s`, in a distribution drawn through DCORAL's answers."""
    knots, levels = (0.0, median_s, max(upper_s, median_s), request_s), (0.0, 0.5, 0.9, 1.0)
    level = 1.0
    for at in range(3):
        if knots[at] <= elapsed_s < knots[at + 1]:
            share = (elapsed_s - knots[at]) / (knots[at + 1] - knots[at])
            level = (1 + levels[at] + share * (levels[at + 1] - levels[at])) / 2
    at = 1 if level <= levels[2] else 2
    return knots[at] + (knots[at + 1] - knots[at]) * (level - levels[at]) / (levels[at + 1] - levels[at])
