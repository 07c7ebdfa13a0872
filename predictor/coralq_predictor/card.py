"""The model card: `card.json` in a model's folder."""

import hashlib
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, model_validator

from coralq_common import cards

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

FORMAT = "coralq-runtime-model"
CARD_FILE, NETWORK_FILE = "card.json", "model.onnx"
WEIGHTS_FILE = "weights.npz"  # The same weights as arrays: to train further, and for `dense`.

_CURE = "Copy the model again, or give a folder that training wrote."
_SAMPLED_JOBS = 200
_MARK_BYTES = 6
_SHARED_JOBS = 2  # One equal job could be chance.


class TrainingLog(BaseModel):
    name: str
    credit: str
    jobs: int
    labelled: bool  # False for a target whose runtimes the loss never saw.
    synthetic: bool
    marks: str  # Hashes of a sample of its jobs, which recognise the log under any name.

    @classmethod
    def of(cls, workload: "Workload", labelled: bool = True) -> Self:
        rows = np.unique(np.linspace(0, len(workload) - 1, _SAMPLED_JOBS if len(workload) else 0).astype(int))
        return cls(
            name=Path(workload.name).name,
            credit=workload.credit,
            jobs=len(workload),
            labelled=labelled,
            synthetic=workload.synthetic,
            marks="".join(_marks(workload, rows)),
        )


class Card(cards.Document):
    NEWEST_VERSION = 2  # The version says which head the network has.

    format: str
    network_sha256: str
    weights_sha256: str
    features: list[str]
    # Bins of runtime ÷ request. The network gives one logit a bin, one for running to the limit,
    # and then one for each of the six classes.
    ratio_edges: list[float]
    training_logs: list[TrainingLog]
    settings: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("format") != FORMAT:
            raise ValueError("this is not a runtime model")
        return fields

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        edges = self.ratio_edges
        if len(edges) < 2 or not edges[0] > 0 or edges[-1] != 1 or not all(a < b for a, b in pairwise(edges)):
            raise ValueError("ratio_edges must rise from above 0 to 1")
        return self

    def trained_on(self, workload: "Workload") -> bool:
        """Whether the model learned from the runtimes of jobs in this log."""
        step = 2 * _MARK_BYTES
        known = {
            log.marks[at : at + step]
            for log in self.training_logs
            if log.labelled
            for at in range(0, len(log.marks), step)
        }
        return len(known.intersection(_marks(workload, np.arange(len(workload))))) >= _SHARED_JOBS


def read_card(folder: Path) -> Card:
    return cards.read_document(folder / CARD_FILE, Card, _CURE)


def read_part(path: Path, sha256: str) -> bytes:
    return cards.read_part(path, sha256, _CURE)


def _marks(workload: "Workload", rows: np.typing.NDArray[np.int64]) -> list[str]:
    """By the log's clock, for a copy that lost its header, and by Unix time, for an overlapping export."""
    table = workload.jobs[["submit_s", "request_s", "processors"]].iloc[rows]
    marks = []
    for origin in sorted({0.0, workload.epoch_s}):
        facts = table.assign(submit_s=table["submit_s"] + origin, runtime_s=workload.clipped_runtime_s[rows])
        for job in np.ascontiguousarray(facts, "<f8"):
            marks.append(hashlib.blake2s(job, digest_size=_MARK_BYTES).hexdigest())
    return marks
