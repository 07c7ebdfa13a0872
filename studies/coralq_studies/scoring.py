"""Scoring several estimators on one log."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from coralq_predictor import Score, evaluate
from coralq_studies.estimators import ESTIMATORS, EstimatorMaker, Estimators
from coralq_studies.names import name_of
from coralq_studies.provenance import Provenance, provenance
from coralq_studies.replayer import Progress
from coralq_workloads import Workload


@dataclass(frozen=True)
class Scores:
    estimators: dict[str, Score]
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        scores = {name: asdict(score) for name, score in self.estimators.items()}
        return self.provenance.summary() | {"estimators": scores}


def score_estimators(
    workload: Workload,
    estimators: Estimators,
    own: Sequence[EstimatorMaker] = (),
    progress: Progress | None = None,
) -> Scores:
    """The built-in estimators, and then the user's `own`."""
    makers, scores = list(dict.fromkeys([*ESTIMATORS, *own])), {}
    for done, maker in enumerate(makers, start=1):
        scores[name_of(maker)] = evaluate(workload, estimators.local(maker, workload))
        if progress:
            progress(done, len(makers))
    facts = provenance(workload, estimators)
    if unknown := int(workload.jobs["wait_s"].isna().sum()):
        note = f"{unknown:,} jobs have no recorded wait, and are taken to start at once."
        facts = replace(facts, notes=(*facts.notes, note))
    return Scores(scores, facts)
