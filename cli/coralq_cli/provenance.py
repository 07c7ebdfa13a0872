"""What a result rests on: the log, the model, and the reasons to take it with care."""

from typing import Any

from coralq_cli.estimators import Estimators
from coralq_workloads import Workload


def provenance(workload: Workload, estimators: Estimators | None) -> dict[str, Any]:
    """The JSON keys that every result shares. Pass `estimators` when DCORAL took part."""
    facts: dict[str, Any] = {
        "log": workload.name,
        "jobs": len(workload),
        "dropped": dict(workload.dropped),
        "processors": workload.processors,
        "synthetic": workload.synthetic,
    }
    notes = ["This log is synthetic, so the figures say nothing about a real site."] * workload.synthetic
    if estimators:
        trained = estimators.trained_on(workload)
        facts |= {"model_id": estimators.model_id, "quantile": estimators.quantile, "trained_on_log": trained}
        if trained:
            notes.append("The model was trained on this log, so DCORAL's figures are optimistic.")
        elif trained is None:
            notes.append("Whether the daemon's model was trained on this log is unknown; --model tells.")
    return facts | {"notes": notes}
