"""What the network's head copies from earlier jobs. Stored models depend on it.

Jobs repeat, but a dense layer cannot point at "the bin of the last similar job". So the head also gives one
gate for each of a few earlier runtimes, which lifts the bins around it, and one for each history of classes.
That works the same at every site.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_predictor.feature_layout import LOG_SCALE, MATCH_JOBS

COPY_WIDTH = 0.04  # In the square root of the ratio, in which the bins are about equally wide.
_LIMIT_WIDTH = 0.002  # In the logarithm.


class Head(NamedTuple):
    """The features that have a gate, in the order of the gates."""

    ratios: tuple[str, ...]  # Each lifts the bins within `COPY_WIDTH`.
    classes: tuple[str, ...]
    log_ratios: tuple[str, ...] = ()  # Each lifts the two nearest bins, however short the runtime.


def _classes(*groups: str) -> tuple[str, ...]:
    return tuple(f"{group}.{pace}_class" for group in groups for pace in ("fast", "slow"))


def _ratios(main: str, *others: str) -> tuple[str, ...]:
    latest = (f"{main}.last_ratio.{age}" for age in range(3))
    return (*latest, f"{main}.median_ratio", *(f"{group}.last_ratio.0" for group in others))


HEADS = {  # By the card's format version.
    1: Head(
        _ratios("similar", "user", "request", "size", "name"),
        _classes("user", "request", "similar", "size", "name", "context"),
    ),
    2: Head(
        (*_ratios("closest", "user", "request", "similar", "size"), "step.median_ratio"),
        _classes("user", "request", "similar", "size", "name", "closest"),
        (
            *(f"match.log_ratio.{age}" for age in range(MATCH_JOBS)),
            "match.median_log_ratio",
            *(f"{group}.last_log_ratio.0" for group in ("step", "similar", "user")),
        ),
    ),
}


def bin_shapes(ratio_edges: Sequence[float]) -> NDArray[np.float32]:
    """Three rows: the root of each bin's middle, its scaled logarithm, and one over its scaled width."""
    edges = np.log(ratio_edges)
    middles, widths = np.append((edges[:-1] + edges[1:]) / 2, 0), np.append(np.diff(edges), _LIMIT_WIDTH)
    return np.array([np.exp(middles / 2), LOG_SCALE * middles, 1 / (LOG_SCALE * widths)], np.float32)
