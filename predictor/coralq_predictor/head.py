"""What the network's head copies from earlier jobs. Stored models depend on it.

Jobs repeat, but a dense layer cannot point at "the bin of the last similar job". So the head also gives one
gate for each of a few earlier runtimes, which lifts the bins around it, and one for each history of classes.
That works the same at every site.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

COPIED_RATIOS = (
    *(f"similar.last_ratio.{age}" for age in range(3)),
    "similar.median_ratio",
    *(f"{group}.last_ratio.0" for group in ("user", "request", "size", "name")),
)
COPIED_CLASSES = tuple(
    f"{group}.{pace}_class"
    for group in ("user", "request", "similar", "size", "name", "context")
    for pace in ("fast", "slow")
)
COPY_WIDTH = 0.04  # In the square root of the ratio, in which the bins are about equally wide.


def bin_positions(ratio_edges: Sequence[float]) -> NDArray[np.float64]:
    """The square root of each bin's middle, and 1 for running to the limit."""
    edges = np.array(ratio_edges, np.float64)
    return np.append((edges[:-1] * edges[1:]) ** 0.25, 1.0)
