"""A policy, and the one table of the policies that have names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coralq_common.errors import CoralQError
from coralq_emulation.baselines.gittins import GittinsThresholds
from coralq_emulation.mdrl.actor import CARD_FILE, Actor, load_actor
from coralq_emulation.orders import OrderSource
from coralq_emulation.priority.sources import PRIORITY_FILE, LearnedPriority, RulePriority, load_priority
from coralq_emulation.shipped import SHIPPED
from coralq_emulation.thresholds import AALO_THRESHOLDS_BYTES, FixedThresholds, ThresholdSource
from coralq_emulation.tuned import TunedThresholds, load_tuned

Source = ThresholdSource | OrderSource

QUEUE_DISCIPLINES = ("sent", "progress")
SIMULATED_ORDERS = ("philae", "sincronia")


@dataclass(frozen=True)
class Policy:
    """A way to order coflows, and the name that its results carry.

    The disciplines `sent` and `progress` compare a key with the thresholds of `source`: the bytes sent, or
    `progress_key`. The discipline `order` follows the source's order, and is the default for a source that
    has no `thresholds`. The disciplines `fair`, `fifo`, `sebf`, `philae` and `sincronia` take no source.
    """

    name: str
    source: Source | None = None
    discipline: str = "sent"

    @property
    def trained_on(self) -> Sequence[str]:
        """Fingerprints of the traces that a shipped or loaded source learned from."""
        if isinstance(self.source, Actor):
            return self.source.card.trained_on
        return self.source.trained_on if isinstance(self.source, TunedThresholds | LearnedPriority) else ()

    def __post_init__(self) -> None:
        if (
            self.discipline == "sent"
            and hasattr(self.source, "order")
            and not hasattr(self.source, "thresholds")
        ):
            object.__setattr__(self, "discipline", "order")
        if (self.source is None) == (self.discipline in (*QUEUE_DISCIPLINES, "order")):
            raise CoralQError(
                f"Policy {self.name!r}: give a source with the disciplines `sent`, `progress` and `order`, "
                "and with no other."
            )
        method = "order" if self.discipline == "order" else "thresholds"
        if self.source is not None and not callable(getattr(self.source, method, None)):
            raise CoralQError(
                f"Policy {self.name!r}: its source has no method `{method}(snapshot)`. "
                "A source needs `thresholds` or `order`."
            )


class Named(NamedTuple):
    discipline: str
    shipped_source: Callable[[], Source] | None = None
    by_default: bool = True  # Whether a comparison that names no policy has it.
    knows_sizes: bool = False


NAMED = {
    "fair": Named("fair"),
    "fifo": Named("fifo"),
    "sebf": Named("sebf", knows_sizes=True),
    "aalo": Named("sent", lambda: FixedThresholds(AALO_THRESHOLDS_BYTES)),
    "static": Named("sent", lambda: load_tuned(SHIPPED / "static.json")),
    "mdrl": Named("sent", load_actor),
    "progress": Named("progress", lambda: load_tuned(SHIPPED / "progress.json")),
    "learned": Named("order", load_priority),
    "single": Named("sent", lambda: load_tuned(SHIPPED / "single.json"), by_default=False),
    "gittins": Named("sent", GittinsThresholds, by_default=False),
    "rule": Named("order", RulePriority, by_default=False),
    "philae": Named("philae", by_default=False),
    "sincronia": Named("sincronia", by_default=False, knows_sizes=True),
}
POLICY_NAMES = tuple(name for name, named in NAMED.items() if named.by_default)


def named_policy(name: str) -> Policy:
    """A policy of `coralq coflow simulate`, with what CoralQ ships for it."""
    if name not in NAMED:
        raise CoralQError(f"{name!r} is not a coflow policy. Choose from {', '.join(NAMED)}.")
    discipline, shipped_source, *_ = NAMED[name]
    return Policy(name, shipped_source() if shipped_source else None, discipline)


def load_folder(folder: Path) -> tuple[Actor | None, LearnedPriority | None]:
    """What a training run wrote there: an actor, a learned priority, or both."""
    has_actor, has_priority = (os.path.exists(folder / name) for name in (CARD_FILE, PRIORITY_FILE))  # noqa: PTH110
    actor = load_actor(folder) if has_actor or not has_priority else None
    return actor, load_priority(folder) if has_priority else None
