"""The order sources `learned` and `rule`, and the file that holds the learned weights."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from coralq_common.cards import Document, read_document
from coralq_emulation.history import Floats, flow_sizes
from coralq_emulation.orders import Order
from coralq_emulation.priority.score import Sight, Weights, score
from coralq_emulation.shipped import SHIPPED
from coralq_emulation.snapshot import ActiveCoflow, Snapshot

PRIORITY_FILE = "priority.json"
MOST_WEIGHT = 20


class LearnedPriority(Document):
    """The order source of `learned`. It keeps no state, so several threads may call it at once."""

    weights: dict[str, Annotated[float, Field(ge=-MOST_WEIGHT, le=MOST_WEIGHT)]]
    trained_on: tuple[str, ...] = ()  # Fingerprints of traces. With none, the traffic was made up.
    training: dict[str, JsonValue] = Field(default_factory=dict)  # For people.

    @model_validator(mode="after")
    def _has_every_weight(self) -> Self:
        if odd := self.weights.keys() ^ set(Weights._fields):
            raise ValueError(f"these weights are missing or unknown: {', '.join(sorted(odd))}")
        return self

    @cached_property
    def score_weights(self) -> Weights:
        return Weights(**self.weights)

    def order(self, snapshot: Snapshot, /) -> Order:
        if not snapshot.coflows:
            return Order(())
        sight = _see(snapshot)
        scores, hold_bytes = score(self.score_weights, sight)
        hold_s = hold_bytes[sight.all_rivals > 0].min(initial=math.inf) / snapshot.link_bytes_per_s
        return Order(_lowest_first(snapshot.coflows, scores), float(hold_s))


class RulePriority:
    """The control of `learned`: unfinished flows × (bytes sent by each + the likely size of a flow).

    The sum is rounded down to a power of two, so that equal coflows do not take turns. It is asked as often
    as the untrained score is.
    """

    def order(self, snapshot: Snapshot, /) -> Order:
        if not snapshot.coflows:
            return Order(())
        sight = _see(snapshot)
        sent_by_each = np.maximum(sight.sent_bytes - sight.finished_bytes, 0) / sight.unfinished
        scores = sight.unfinished * 2 ** np.floor(np.log2(sent_by_each + sight.typical_bytes))
        hold_bytes = score(Weights(), sight)[1][sight.all_rivals > 0].min(initial=math.inf)
        return Order(_lowest_first(snapshot.coflows, scores), float(hold_bytes / snapshot.link_bytes_per_s))


def load_priority(folder: str | Path | None = None) -> LearnedPriority:
    """Load the learned priority in `folder`, or the shipped one."""
    cure = "Give a folder that holds a trained `learned` policy, or copy it again."
    return read_document(Path(SHIPPED if folder is None else folder, PRIORITY_FILE), LearnedPriority, cure)


def _lowest_first(coflows: Sequence[ActiveCoflow], scores: Floats) -> list[int]:
    ages_s = np.array([coflow.duration_s for coflow in coflows])
    return [coflows[place].id for place in np.lexsort((-ages_s, scores))]


def _see(snapshot: Snapshot) -> Sight:
    sending = Counter(port for coflow in snapshot.coflows for port in coflow.senders)
    receiving = Counter(port for coflow in snapshot.coflows for port in coflow.receivers)
    rows = []
    for coflow, typical_bytes, spread in zip(snapshot.coflows, *flow_sizes(snapshot), strict=True):
        # A caller that names no ports is taken to have square shuffles that all meet.
        at_ports = [*coflow.senders.values(), *coflow.receivers.values()] or [coflow.unfinished_flows**0.5]
        crowds = [*map(sending.get, coflow.senders), *map(receiving.get, coflow.receivers)]
        rivals = [crowd - 1 for crowd in crowds if crowd] or [len(snapshot.coflows) - 1]
        rows.append(
            Sight(
                width=coflow.width,
                unfinished=coflow.unfinished_flows,
                busiest=max(at_ports),
                sent_bytes=coflow.sent_bytes,
                finished_bytes=coflow.finished_bytes,
                typical_bytes=typical_bytes,
                spread=spread,
                most_rivals=max(rivals),
                all_rivals=sum(rivals),
                age_bytes=coflow.duration_s * snapshot.link_bytes_per_s,
            )
        )
    return Sight(*np.array(rows, dtype=np.float64).T)
