"""The scheduling policies, by name."""

from dataclasses import dataclass
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_emulation.thresholds import AALO_THRESHOLDS_BYTES, FixedThresholds, ThresholdSource
from coralq_emulation.tuned import load_tuned

POLICY_NAMES = ("fair", "fifo", "sebf", "aalo", "static", "mdrl", "progress")
QUEUE_DISCIPLINES = ("sent", "progress")
SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Policy:
    """A way to order coflows, and the name that its results carry.

    The disciplines `sent` and `progress` compare a key with the thresholds of `source`: the bytes sent, or
    `progress_key`. The disciplines `fair`, `fifo` and `sebf` have no queues, and take no source.
    """

    name: str
    source: ThresholdSource | None = None
    discipline: str = "sent"

    def __post_init__(self) -> None:
        if (self.source is None) == (self.discipline in QUEUE_DISCIPLINES):
            raise CoralQError(
                f"Policy {self.name!r}: give a threshold source with the disciplines `sent` and `progress`, "
                "and with no other."
            )


def named_policy(name: str) -> Policy:
    """One of the seven policies of `coralq coflow simulate`, with what CoralQ ships for it.

    Aalo's thresholds are absolute. The others follow the fabric's link rate and step.
    """
    if name in ("fair", "fifo", "sebf"):
        return Policy(name, discipline=name)
    if name == "aalo":
        return Policy(name, FixedThresholds(AALO_THRESHOLDS_BYTES))
    if name in ("static", "progress"):
        tuned = load_tuned(SHIPPED / f"{name}.json")
        return Policy(name, tuned, tuned.discipline)
    if name == "mdrl":
        from coralq_emulation.mdrl.actor import load_actor  # Only this policy needs onnxruntime.

        return Policy(name, load_actor())
    raise CoralQError(f"{name!r} is not a coflow policy. Choose from {', '.join(POLICY_NAMES)}.")
