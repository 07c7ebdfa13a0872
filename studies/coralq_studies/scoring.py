"""Scoring several estimators on one log."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from coralq_predictor import Score, evaluate
from coralq_studies.estimators import ESTIMATORS, EstimatorMaker, Estimators
from coralq_studies.names import name_of
from coralq_studies.provenance import Provenance, provenance
from coralq_studies.replayer import Progress
from coralq_workloads import Workload

if TYPE_CHECKING:  # It needs torch.
    from coralq_predictor.learning.replay import LearningScore


@dataclass(frozen=True)
class Scores:
    estimators: dict[str, Score]
    provenance: Provenance
    learning: "LearningScore | None" = None

    def summary(self) -> dict[str, Any]:
        scores = {name: asdict(score) for name, score in self.estimators.items()}
        summary = self.provenance.summary() | {"estimators": scores}
        if self.learning:
            summary["learning"] = {
                key: count for key, count in asdict(self.learning).items() if key != "score"
            }
        return summary


def score_estimators(
    workload: Workload,
    estimators: Estimators,
    own: Sequence[EstimatorMaker] = (),
    progress: Progress | None = None,
    *,
    learning: bool = False,
) -> Scores:
    """The built-in estimators, and then the user's `own`. `learning` adds `dcoral-learning`."""
    makers, scores = list(dict.fromkeys([*ESTIMATORS, *own])), {}
    for done, maker in enumerate(makers, start=1):
        scores[name_of(maker)] = evaluate(workload, estimators.local(maker, workload))
        if progress:
            progress(done, len(makers))
    learned = None
    if learning:
        from coralq_predictor.learning.replay import evaluate_learning

        learned = evaluate_learning(
            workload, estimators.model, quantile=estimators.quantile, progress=progress
        )
        scores["dcoral-learning"] = learned.score
    facts = provenance(workload, estimators)
    if unknown := int(workload.jobs["wait_s"].isna().sum()):
        note = f"{unknown:,} jobs have no recorded wait, and are taken to start at once."
        facts = replace(facts, notes=(*facts.notes, note))
    return Scores(scores, facts, learned)
