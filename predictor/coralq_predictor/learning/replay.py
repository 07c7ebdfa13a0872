"""Scoring DCORAL as a daemon that keeps learning would have served a log. Needs the `train` extra."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from coralq_predictor.calibration import DEFAULT_QUANTILE
from coralq_predictor.dcoral import Dcoral
from coralq_predictor.dense import Floats
from coralq_predictor.evaluation import Score, score_answers
from coralq_predictor.learning.outcome import Outcome
from coralq_predictor.learning.review import EndedExamples, review
from coralq_predictor.learning.schedule import DEFAULT_INTERVAL_S, Timing
from coralq_predictor.model import Model
from coralq_predictor.training import model_files
from coralq_predictor.training.examples import ends_of, thinned
from coralq_predictor.training.network import Network
from coralq_predictor.training.validation import logits_of
from coralq_workloads import timeline as line
from coralq_workloads.table import Workload

_MOST_EXAMPLES = 400_000  # Of the whole log, which bounds the memory.


@dataclass(frozen=True)
class LearningScore:
    score: Score
    refits: int
    promotions: int
    rollbacks: int


def evaluate_learning(
    workload: Workload,
    model: Model | None = None,
    *,
    quantile: float = DEFAULT_QUANTILE,
    progress: Callable[[int, int], None] | None = None,
) -> LearningScore:
    """Like `evaluate`, while `model` is refitted, replaced and rolled back on the jobs ended so far."""
    workload.require_jobs()
    answers, outcomes = learning_answers(workload, Dcoral(model, quantile=quantile), progress)
    return LearningScore(
        score_answers(workload, answers),
        refits=sum(each.candidate is not None for each in outcomes),
        promotions=sum(each.promoted for each in outcomes),
        rollbacks=sum(each.rolled_back for each in outcomes),
    )


def learning_answers(
    workload: Workload, estimator: Dcoral, progress: Callable[[int, int], None] | None = None
) -> tuple[line.Answers, list[Outcome]]:
    base, timeline = estimator.model, line.recorded_timeline(workload)
    tell, answers = line.follow(estimator, workload, timeline, range(line.LIKELIEST_CLASS + 1))
    times, told, outcomes = timeline["time"].copy(), 0, []
    for time_s, outcome, networks in _reviews(workload, base):
        tell(told, told := int(np.searchsorted(times, time_s, side="right")))
        estimator.model = _UnsavedModel(base, networks[-1]) if len(networks) > 1 else base
        outcomes.append(outcome)
        if progress:
            progress(told, len(timeline))
    tell(told, len(timeline))
    return answers, outcomes


def _reviews(workload: Workload, base: Model) -> Iterator[tuple[float, Outcome, list[Network]]]:
    """A job's features hold only what came before it, so they are computed once, and released as it ends."""
    rows, ends = thinned(workload), np.sort(ends_of(workload))
    everything = EndedExamples.of(workload, base.takes_crowd, rows[:: len(rows) // _MOST_EXAMPLES + 1])
    networks, now_s = [model_files.load_network(base)], float(workload.jobs["submit_s"].iloc[0])
    timing, last_submit_s = Timing(now_s, now_s, now_s), workload.jobs["submit_s"].iloc[-1]

    def ended_by(time_s: float) -> int:
        return int(np.searchsorted(ends, time_s, side="right"))

    def ended_since(time_s: float, _: int) -> int:
        return ended_by(now_s) - ended_by(time_s)

    while (now_s := max(ends[ended_by(now_s)], timing.reviewed_s + DEFAULT_INTERVAL_S)) < last_submit_s:
        if due := timing.due(now_s, DEFAULT_INTERVAL_S, ended_by(now_s), ended_since, len(networks) > 1):
            outcome, winner = review(everything.until(now_s), networks, timing, due == "refit")
            networks, timing = outcome.applied(networks, winner), outcome.timed(timing, now_s)
            yield now_s, outcome, networks


class _UnsavedModel(Model):
    """Runs a refit in torch, because exporting it would take longer than training it."""

    def __init__(self, base: Model, network: Network) -> None:
        vars(self).update(vars(base))
        self._network = network

    def logits(self, features: Floats) -> Floats:
        return logits_of(self._network, features).numpy()
