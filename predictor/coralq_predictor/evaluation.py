"""Scoring an estimator on a log's own timeline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from coralq_predictor.classes import classes_of
from coralq_workloads.estimator import Estimator
from coralq_workloads.timeline import ESTIMATE, LIKELIEST_CLASS, UPPER, Answers, recorded_answers

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

_COLUMNS = (ESTIMATE, UPPER, LIKELIEST_CLASS)


@dataclass(frozen=True)
class Score:
    jobs: int
    accuracy: float  # Over the six classes.
    mae_s: float
    underestimated_share: float
    upper_coverage: float  # The share of jobs that ended within `upper_s`.
    upper_to_request: float  # The mean of `upper_s` over the mean request.


def first_scored(jobs: int) -> int:
    """A log's first fifth only fills the history."""
    return jobs // 5


def evaluate(workload: "Workload", estimator: Estimator) -> Score:
    """Score a fresh estimator on the log's last 80%. It learns of each end when the log says it came."""
    workload.require_jobs()
    return score_answers(workload, recorded_answers(estimator, workload, _COLUMNS))


def score_answers(workload: "Workload", answers: Answers) -> Score:
    scored = slice(first_scored(len(workload)), None)
    estimate, upper, named_class = answers[scored, _COLUMNS].T
    request = workload.jobs["request_s"].to_numpy(float)[scored]
    estimate, upper = np.clip([estimate, upper], 0, request)  # As a replay does.
    classes = np.where(named_class >= 0, named_class, classes_of(request, estimate))
    runtime = workload.clipped_runtime_s[scored]
    return Score(
        jobs=len(request),
        accuracy=float((classes == classes_of(request, runtime)).mean()),
        mae_s=float(np.abs(estimate - runtime).mean()),
        underestimated_share=float((estimate < runtime).mean()),
        upper_coverage=float((upper >= runtime).mean()),
        upper_to_request=float(upper.mean() / request.mean()),
    )
