"""What the store keeps of learning, and what passes between the daemon and its refit."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from coralq_common.cards import Document
from coralq_predictor.learning.outcome import Outcome, Trial
from coralq_predictor.learning.schedule import Timing


class Service(BaseModel):
    """A model's errors on the jobs that it estimated."""

    jobs: int
    mae_s: float
    request_mae_s: float


class Entry(BaseModel):
    """One model's record."""

    model_id: str  # Empty for a candidate that lost, which is never saved.
    refitted: bool
    fate: Literal["serving", "replaced", "rolled back", "rejected"]
    time_s: float  # When it met that fate.
    trial: Trial | None = None  # As a candidate, against the serving model.
    check: Trial | None = None  # Since it began to serve, against the one that it replaced.
    service: Service | None = None  # As it was when it stopped serving.


class Ledger(Document):
    """The store's note `learning`. A refit serves once this names it, and not before."""

    base_id: str
    # Ids, which name their folders: one to go back to, if any, and the serving one.
    refits: list[str] = Field(default_factory=list)
    timing: Timing = Field(default_factory=Timing)
    entries: list[Entry] = Field(default_factory=list)  # Oldest first.


class Order(BaseModel):
    store: Path
    models: list[Path]  # The base, and then the refits.
    timing: Timing
    refit: bool
    out: Path  # For the candidate, if it wins.


class Reply(BaseModel):
    outcome: Outcome = Outcome()
    error: str = ""
