"""The order sources `learned` and `rule`, and the file that holds the learned weights."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from coralq_common.cards import Document, read_document
from coralq_emulation.history import Floats, flow_sizes
from coralq_emulation.orders import Order
from coralq_emulation.priority.score import Sight, Weights, rule_score, score
from coralq_emulation.shipped import SHIPPED
from coralq_emulation.snapshot import Snapshot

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
        return _lowest_first(snapshot, partial(score, self.score_weights))


class RulePriority:
    """The control of `learned`, which is `rule_score`. It is asked as often as the untrained score is."""

    def order(self, snapshot: Snapshot, /) -> Order:
        return _lowest_first(snapshot, rule_score)


def load_priority(folder: str | Path | None = None) -> LearnedPriority:
    """Load the learned priority in `folder`, or the shipped one."""
    cure = "Give a folder that holds a trained `learned` policy, or copy it again."
    return read_document(Path(SHIPPED if folder is None else folder, PRIORITY_FILE), LearnedPriority, cure)


def _lowest_first(snapshot: Snapshot, scorer: Callable[[Sight], tuple[Floats, Floats]]) -> Order:
    if not snapshot.coflows:
        return Order(())
    sight = _see(snapshot)
    scores, hold_bytes = scorer(sight)
    hold_s = hold_bytes[sight.all_rivals > 0].min(initial=math.inf) / snapshot.link_bytes_per_s
    ids = [snapshot.coflows[place].id for place in np.lexsort((-sight.age_bytes, scores))]
    return Order(ids, float(hold_s))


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
