"""What a result rests on: the log, the model, and the reasons to take it with care."""

from dataclasses import asdict, dataclass
from typing import Any

from coralq_common.errors import option
from coralq_studies.estimators import Estimators
from coralq_workloads import Workload

_NAMED_PARTITIONS = 5


@dataclass(frozen=True)
class Provenance:
    log: str
    jobs: int
    dropped: dict[str, int]
    processors: int | None
    synthetic: bool
    model_id: str | None = None  # This and the next two are None unless DCORAL took part.
    quantile: float | None = None
    trained_on_log: bool | None = None  # Also None when the model's card is not at hand.
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        """The JSON keys that every result shares."""
        absent = () if self.model_id else ("model_id", "quantile", "trained_on_log")
        facts = {key: value for key, value in asdict(self).items() if key not in absent}
        return facts | {"notes": list(self.notes)}


def provenance(workload: Workload, estimators: Estimators | None, *, pooled: bool = False) -> Provenance:
    """Pass `estimators` when DCORAL took part, and `pooled` when a replay took the machine for one pool."""
    notes = ["This log is synthetic, so the figures say nothing about a real site."] * workload.synthetic
    trained = estimators.trained_on(workload) if estimators else None
    if trained:
        notes.append("The model was trained on this log, so DCORAL's figures are optimistic.")
    elif estimators and trained is None:
        notes.append(
            f"Whether the daemon's model was trained on this log is unknown; {option('model')} tells."
        )
    if pooled and len(partitions := partitions_of(workload)) > 1:
        shown = ", ".join(partitions[:_NAMED_PARTITIONS]) + ", …" * (len(partitions) > _NAMED_PARTITIONS)
        notes.append(
            f"The log's {len(partitions):,} partitions ({shown}) are replayed as one pool, so a job may run "
            f"where it could not have. Replay one with {option('partitions')}, or give {option('site')} with "
            "the site's nodes."
        )
    return Provenance(
        workload.name,
        len(workload),
        dict(workload.dropped),
        workload.processors,
        workload.synthetic,
        estimators.model_id if estimators else None,
        estimators.quantile if estimators else None,
        trained,
        tuple(notes),
    )


def partitions_of(workload: Workload) -> list[str]:
    """Those that the log names, the one with most jobs first."""
    named = (name for queue in workload.jobs["queue"].value_counts().index for name in queue.split(","))
    return list(dict.fromkeys(filter(None, named)))
