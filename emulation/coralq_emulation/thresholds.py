"""The seam between a multi-level feedback queue and whatever chooses its thresholds.

Once a step, the simulator or a real coordinator shows a `ThresholdSource` the active coflows, and gets the
nine thresholds between ten queues. A source sees only what a coordinator could know: never a size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from coralq_common.errors import CoralQError
from coralq_emulation.units import MB, PAPER_LINK_BYTES_PER_S, PAPER_STEP_S

QUEUES = 10
THRESHOLDS = QUEUES - 1

AALO_THRESHOLDS_BYTES = tuple(10.0**power * MB for power in range(1, QUEUES))


@dataclass(frozen=True)
class ActiveCoflow:
    """What is known of a coflow that has arrived and not finished. `width` counts all its flows."""

    id: int
    width: int
    sent_bytes: float
    duration_s: float


@dataclass(frozen=True)
class Snapshot:
    """The active coflows, and the scale of the fabric that carries them."""

    coflows: Sequence[ActiveCoflow]
    ports: int
    link_bytes_per_s: float = PAPER_LINK_BYTES_PER_S
    step_s: float = PAPER_STEP_S

    @property
    def step_bytes(self) -> float:
        """What one link carries in one step. Policies measure sizes in this unit, to fit any fabric."""
        return self.link_bytes_per_s * self.step_s


class ThresholdSource(Protocol):
    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        """Return one to nine rising thresholds, in bytes. They hold until the next step."""


class FixedThresholds:
    """The same thresholds at every step."""

    def __init__(self, thresholds_bytes: Iterable[float]) -> None:
        self.thresholds_bytes = check_thresholds(thresholds_bytes)

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        return self.thresholds_bytes


def check_thresholds(thresholds: Iterable[float]) -> tuple[float, ...]:
    """Return the thresholds as a tuple, or say why they cannot separate the queues."""
    values = tuple(map(float, thresholds))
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
