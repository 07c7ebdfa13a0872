"""The seam between a multi-level feedback queue and whatever chooses its thresholds.

Once a step, the simulator or a real coordinator shows a `ThresholdSource` a snapshot, and gets the nine
thresholds between ten queues. One whose `at_arrivals` is true is also asked when a coflow arrives or ends.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Protocol

from coralq_common.errors import CoralQError
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.units import MB, PAPER_LINK_BYTES_PER_S, PAPER_STEP_S

QUEUES = 10
THRESHOLDS = QUEUES - 1

AALO_THRESHOLDS_BYTES = tuple(10.0**power * MB for power in range(1, QUEUES))


class ThresholdSource(Protocol):
    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        """Return one to nine rising thresholds, in bytes. They hold until it is asked again."""


def is_asked_at_arrivals(source: object) -> bool:
    return bool(getattr(source, "at_arrivals", False))


class FixedThresholds:
    """The same thresholds at every step."""

    def __init__(self, thresholds_bytes: Iterable[float]) -> None:
        self.thresholds_bytes = check_thresholds(thresholds_bytes)

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        return self.thresholds_bytes


def check_thresholds(thresholds: Iterable[float]) -> tuple[float, ...]:
    """Return the thresholds as a tuple, or say why they cannot separate the queues."""
    try:
        values = tuple(map(float, thresholds))
    except (TypeError, ValueError):
        raise CoralQError(f"The thresholds are {thresholds!r:.60}. Give a list of sizes in bytes.") from None
    if not 1 <= len(values) <= THRESHOLDS:
        raise CoralQError(f"There are {len(values)} thresholds. Give 1 to {THRESHOLDS}, for {QUEUES} queues.")
    for position, value in enumerate(values, start=1):
        if not 0 < value < math.inf:
            raise CoralQError(f"Threshold {position} is {value / MB:g} MB. Give a finite size above 0.")
    for position, (lower, upper) in enumerate(pairwise(values), start=2):
        if upper <= lower:
            raise CoralQError(
                f"Threshold {position} ({upper / MB:g} MB) is not above threshold {position - 1} "
                f"({lower / MB:g} MB). Give them in increasing order."
            )
    return values


def aalo_thresholds(step_bytes: float) -> tuple[float, ...]:
    """Aalo's defaults, in the same proportion to a step's bytes as on the paper's fabric."""
    return tuple(
        size * step_bytes / (PAPER_LINK_BYTES_PER_S * PAPER_STEP_S) for size in AALO_THRESHOLDS_BYTES
    )


def flow_credit_bytes(step_bytes: float) -> float:
    """What `progress` charges a coflow in advance for each flow: 1 MB on the paper's fabric."""
    return MB * step_bytes / (PAPER_LINK_BYTES_PER_S * PAPER_STEP_S)


def progress_key(sent_bytes: float, width: int, unfinished_flows: int, credit_bytes: float) -> float:
    """What `progress` compares with the thresholds, where the other policies compare the bytes sent.

    It guesses the bytes left: a wide coflow starts high, and one whose flows are finishing comes down again.
    """
    return (sent_bytes + credit_bytes * width) * unfinished_flows / width


def rising(sizes: Iterable[float]) -> tuple[float, ...]:
    """Sort positive sizes, and part equal ones by the least amount, so that they can be thresholds."""
    result: list[float] = []
    for size in sorted(map(float, sizes)):
        result.append(max(size, math.nextafter(result[-1], math.inf)) if result else size)
    return tuple(result)
