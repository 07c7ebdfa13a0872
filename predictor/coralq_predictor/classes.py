"""The poster's six classes: by how much a request exceeds the runtime. Upper edges are included."""

import numpy as np
from numpy.typing import NDArray

CLASS_EDGES_S = np.array([0, 15 * 60, 3600, 3 * 3600, 7 * 3600], dtype=float)
CLASS_COUNT = len(CLASS_EDGES_S) + 1


def classes_of(request_s: NDArray[np.float64], runtime_s: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.searchsorted(CLASS_EDGES_S, request_s - runtime_s, side="left")


def possible_classes(request_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    """(jobs, 6): a job cannot be overestimated by more than its request."""
    return np.asarray(np.arange(CLASS_COUNT) <= np.searchsorted(CLASS_EDGES_S, request_s)[:, None])
