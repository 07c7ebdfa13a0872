"""The seam for a policy that puts the coflows in order itself, where a `ThresholdSource` sets thresholds."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from coralq_common.errors import CoralQError
from coralq_emulation.snapshot import Snapshot

SHORTEST_HOLD_S = 1e-6


class Order(NamedTuple):
    """Coflows' ids, the first to be served first, and the longest wait before the source is asked again."""

    ids: Sequence[int]
    hold_s: float = math.inf


class OrderSource(Protocol):
    def order(self, snapshot: Snapshot, /) -> Iterable[int] | tuple[Sequence[int], float]:
        """Return the active coflows' ids, the first to be served first, or an `Order`.

        It is called when a coflow arrives or ends, and at every step. Coflows that it leaves out come last.
        """


def check_order(answer: Iterable[int] | tuple[Sequence[int], float], active: Sequence[int]) -> Order:
    """Return a source's answer as an order of all the `active` ids, or say why it is none."""
    try:
        ids: list[Any] = list(getattr(answer, "ids", answer))
        hold_s = float(getattr(answer, "hold_s", math.inf))
    except (TypeError, ValueError):
        raise CoralQError(f"The order is {answer!r:.60}. Return a list of coflows' ids.") from None
    if not hold_s > 0:
        raise CoralQError(f"The order's hold_s is {hold_s:g}. Give a time above 0.")
    unlisted = dict.fromkeys(active)
    for each in ids:
        try:
            del unlisted[each]
        except (KeyError, TypeError):
            cause = "twice" if each in active else "and no active coflow has that id"
            raise CoralQError(f"The order lists {each!r:.60} {cause}. List each active id once.") from None
    return Order([*map(int, ids), *unlisted], max(hold_s, SHORTEST_HOLD_S))
