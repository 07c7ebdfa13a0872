"""A fixed vector of thresholds that a search found, as a file."""

from pathlib import Path
from typing import Literal

from coralq_emulation.documents import Document, Positive, read_document
from coralq_emulation.thresholds import FixedThresholds, check_thresholds
from coralq_workloads.errors import CoralQError


class TunedThresholds(Document):
    """`thresholds_bytes` suit a fabric whose link carries `step_bytes` in a step."""

    discipline: Literal["sent", "progress"]
    thresholds_bytes: tuple[Positive, ...]
    step_bytes: Positive
    trained_on: tuple[str, ...] = ()  # Fingerprints of the traces that the search perturbed.
    speedup_over_aalo: float | None = None  # On the validation traces.

    def source(self, step_bytes: float) -> FixedThresholds:
        """The thresholds, scaled to another fabric."""
        return FixedThresholds(size * (step_bytes / self.step_bytes) for size in self.thresholds_bytes)


def load_tuned(path: Path) -> TunedThresholds:
    cure = "Write the file again with `coralq coflow search`."
    tuned = read_document(path, TunedThresholds, cure)
    try:
        check_thresholds(tuned.thresholds_bytes)
    except CoralQError as error:
        raise CoralQError(f"{path}: thresholds_bytes: {error}") from None
    return tuned
