"""The DCORAL estimator: history, features, network and calibration in a row."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from coralq_predictor.calibration import DEFAULT_QUANTILE, Calibration
from coralq_predictor.distribution import FIRST_CLASS, MEDIAN, RANK, SUMMARY_WIDTH, UPPER, summarise
from coralq_predictor.features import describe, describe_and_learn
from coralq_predictor.history import History
from coralq_predictor.model import Model
from coralq_workloads.estimator import Estimate, Estimator, Event, Job


class Dcoral(Estimator):
    """Estimates with `model`, by default the shipped one. `upper_s` covers `quantile` of the jobs.

    Not thread-safe. `model` may be replaced between calls; what was learned about the site stays.
    """

    def __init__(self, model: Model | None = None, *, quantile: float = DEFAULT_QUANTILE) -> None:
        self.calibration = Calibration(quantile)
        self.model = model or Model()
        self.history = History()
        self._summary = np.zeros(SUMMARY_WIDTH)

    def estimate(self, job: Job) -> Estimate:
        features, evidence = describe(self.history, job)
        return self._answer(job, self.model.logits(features)[0], evidence[0].tolist())

    def submitted(self, job: Job) -> None:
        self.process([Event("submitted", job.submit_s, job)])

    def started(self, job: Job, time_s: float) -> None:
        self.process([Event("started", time_s, job)])

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        self.process([Event("finished", time_s, job, runtime_s, state)])

    def process(self, events: Iterable[Event]) -> list[Estimate]:
        """Runs the network once for all the submissions, which is most of a replay's speed."""
        events = list(events)
        features, evidence = describe_and_learn(self.history, events)
        logits = self.model.logits(features) if len(features) else features
        similar = evidence.tolist()
        estimates: list[Estimate] = []
        for kind, _, job, runtime_s, _ in events:
            if kind == "submitted":
                estimate = self._answer(job, logits[len(estimates)], similar[len(estimates)])
                self.calibration.bounds[job.job_id] = estimate.upper_s
                estimates.append(estimate)
            elif kind == "finished":
                self.calibration.finished(job.job_id, min(runtime_s, job.request_s))
        return estimates

    def _answer(self, job: Job, logits: NDArray[np.float32], evidence: list[float]) -> Estimate:
        summarise(logits, self.model.log_edges, float(job.request_s), self.calibration.level, self._summary)
        summary, similar_jobs = self._summary.tolist(), int(evidence[0])
        median, upper = summary[MEDIAN], summary[UPPER]
        return Estimate(
            median,
            max(upper, median) if self.calibration.quantile >= 0.5 else upper,
            summary[RANK],
            tuple(summary[FIRST_CLASS:]),
            similar_jobs,
            tuple(evidence[1 : 1 + similar_jobs]),
        )


def warm_up(model: Model) -> None:
    """Compile or load the kernels now, so that the first real call is as quick as the others."""
    job = Job("", "", 0.0, 1.0, 1)
    Dcoral(model).process([Event("submitted", 0.0, job), Event("finished", 1.0, job, 1.0)])
