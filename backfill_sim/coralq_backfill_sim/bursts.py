"""Jobs that come in great numbers, as an array's tasks do."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

LARGE_BURST = 1000  # More jobs than this, in a row, that have one submission, size and request.
PROMISED_OF_A_BURST = 20  # As Slurm's bf_max_job_array_resv.
_CROWD, _CROWD_WITHIN_S = 4000, 3600.0


def large_bursts(*columns: ArrayLike) -> NDArray[np.int64]:
    """For each job of a large burst, the row of the burst's first. For all others, −1."""
    arrays = [np.asarray(column) for column in columns]
    bursts = np.full(len(arrays[0]), -1)
    if not (arrays[0][LARGE_BURST:] == arrays[0][:-LARGE_BURST]).any():
        return bursts
    differs = np.logical_or.reduce([each[1:] != each[:-1] for each in arrays])
    edges = np.flatnonzero(np.concatenate([[True], differs, [True]]))
    sizes = np.diff(edges)
    return np.repeat(np.where(sizes > LARGE_BURST, edges[:-1], -1), sizes)


def comes_in_crowds(submit_s: NDArray[np.float64]) -> bool:
    """Whether so many jobs ever come at once that searching the queue beats scanning it."""
    return bool((submit_s[_CROWD:] - submit_s[:-_CROWD] <= _CROWD_WITHIN_S).any())
