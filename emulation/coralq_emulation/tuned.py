"""A fixed vector of thresholds that a search found, as a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from coralq_common.cards import Document, Positive, read_document
from coralq_common.errors import CoralQError
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import FixedThresholds, check_thresholds


class TunedThresholds(Document):
    """A threshold source for any fabric. `thresholds_bytes` suit a link that carries `step_bytes` a step."""

    discipline: Literal["sent", "progress"]
    thresholds_bytes: tuple[Positive, ...]
    step_bytes: Positive
    trained_on: tuple[str, ...] = ()  # Fingerprints of the traces that the search perturbed.
    speedup_over_aalo: float | None = None  # On the validation traces.

    def source(self, step_bytes: float) -> FixedThresholds:
        """The thresholds, scaled to another fabric."""
        return FixedThresholds(size * (step_bytes / self.step_bytes) for size in self.thresholds_bytes)

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        return self.source(snapshot.step_bytes).thresholds_bytes


def load_tuned(path: str | Path) -> TunedThresholds:
    """Load a file that `coralq coflow search` wrote."""
    cure = "Write the file again with `coralq coflow search`."
    tuned = read_document(Path(path), TunedThresholds, cure)
    try:
        check_thresholds(tuned.thresholds_bytes)
    except CoralQError as error:
        raise CoralQError(f"{path}: thresholds_bytes: {error}") from None
    return tuned
