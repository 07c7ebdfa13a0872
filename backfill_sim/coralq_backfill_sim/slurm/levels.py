"""Sums over intervals of time, such as the processors in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DAY_S = 86400.0


def levels(starts_s: Any, ends_s: Any, amounts: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The times at which a sum over intervals changes, and the sum from each on."""
    times_s, where = np.unique(np.concatenate([starts_s, ends_s]), return_inverse=True)
    return times_s, np.bincount(where, np.concatenate([amounts, -np.asarray(amounts)])).cumsum()


def by_period(
    starts_s: Any, ends_s: Any, amounts: Any, edges_s: NDArray[np.float64], extreme: np.ufunc
) -> NDArray[np.float64]:
    """The highest or the lowest that the sum gets between each two edges."""
    nothing = np.zeros(len(edges_s))
    times_s, sums = levels(
        *(np.concatenate(pair) for pair in ((starts_s, edges_s), (ends_s, edges_s), (amounts, nothing)))
    )
    return np.asarray(extreme.reduceat(sums, np.searchsorted(times_s, edges_s))[:-1])
