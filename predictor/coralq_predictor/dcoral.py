"""The DCORAL estimator: history, features, network and calibration in a row."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_predictor import distribution as summary
from coralq_predictor.calibration import DEFAULT_QUANTILE, Calibration, level, next_offset
from coralq_predictor.features import Describer
from coralq_predictor.history import ASKED, History
from coralq_predictor.model import Model
from coralq_predictor.shelves import Records
from coralq_workloads import timeline as line
from coralq_workloads.compiling import entry_kernel
from coralq_workloads.estimator import ONE_BY_ONE, Estimate, Event, Job, overrides

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

Rows = NDArray[np.int64]


class Dcoral(line.BatchEstimator):
    """Estimates with `model`, by default the shipped one. `upper_s` covers `quantile` of the jobs.

    Not thread-safe. `model` may be replaced between calls; what was learned about the site stays.
    """

    def __init__(self, model: Model | None = None, *, quantile: float = DEFAULT_QUANTILE) -> None:
        self.calibration = Calibration(quantile)
        self.model = model or Model()
        self.history = History()
        self._describer = Describer()
        self._summaries = np.zeros((len(self._describer.features), summary.SUMMARY_WIDTH))

    def estimate(self, job: Job) -> Estimate:
        _check_request(job)
        return self._estimates(*self.history.encode_question(job), [0], line.new_answers(1))[0]

    def submitted(self, job: Job) -> None:
        self._process([Event("submitted", job.submit_s, job)])

    def started(self, job: Job, time_s: float) -> None:
        self._process([Event("started", time_s, job)])

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        self._process([Event("finished", time_s, job, runtime_s, state)])

    def process(self, events: Iterable[Event]) -> list[Estimate]:
        return super().process(events) if overrides(self, Dcoral, ONE_BY_ONE) else self._process(events)

    def _process(self, events: Iterable[Event]) -> list[Estimate]:
        events, bounds = list(events), self.calibration.bounds
        slot_of: dict[str, int] = {}
        slots, known_bounds = [], [np.nan] * len(events)
        for position, (kind, _, job, _, _) in enumerate(events):
            if job.job_id not in slot_of:
                known_bounds[position] = bounds.get(job.job_id, np.nan)
            slots.append(slot_of.setdefault(job.job_id, position))
            if kind == "submitted":
                _check_request(job)
            elif kind == "finished":  # The id may come again, for another job. This slot is nobody else's.
                slot_of[job.job_id] = len(events) + position
        answers = line.new_answers(2 * len(events))
        answers[: len(events), line.UPPER] = known_bounds
        estimates = self._estimates(*self.history.encode(events), slots, answers)
        given = iter(estimates)
        for kind, _, job, _, _ in events:
            if kind == "submitted":
                bounds[job.job_id] = next(given).upper_s
            elif kind == "finished":
                bounds.pop(job.job_id, None)
        return estimates

    def follow_timeline(
        self, workload: "Workload", timeline: line.Timeline, answers: line.Answers
    ) -> line.Tell | None:
        """`process` for a whole log, at a third of the cost."""
        if overrides(self, Dcoral, (*ONE_BY_ONE, "process", "revise")):
            return None
        jobs, slots = self.history.encode_log(workload), np.arange(len(workload))

        def tell(first: int, stop: int) -> None:
            while first < stop:
                first, _ = self._step(jobs, timeline, first, stop, slots, answers)

        return tell

    def _estimates(
        self, jobs: Records, timeline: line.Timeline, slots: list[int], answers: line.Answers
    ) -> list[Estimate]:
        estimates: list[Estimate] = []
        first, slot_array = 0, np.array(slots, np.int64)
        while first < len(timeline):
            first, count = self._step(jobs, timeline, first, len(timeline), slot_array, answers)
            estimates += map(
                _estimate, self._summaries[:count].tolist(), self._describer.evidence[:count].tolist()
            )
        return estimates

    def _step(
        self,
        jobs: Records,
        timeline: line.Timeline,
        first: int,
        stop: int,
        slots: Rows,
        answers: line.Answers,
    ) -> tuple[int, int]:
        """Take as many events as the buffers allow. Return where it stopped, and how many it answered."""
        model, calibration = self.model, self.calibration
        stop, count = self._describer.describe(self.history, jobs, timeline, first, stop)
        features = self._describer.features[:count]
        calibration.offset = _answer(
            model.logits(features) if count else features,
            model.log_edges,
            jobs,
            timeline,
            first,
            stop,
            calibration.quantile,
            calibration.offset,
            calibration.step,
            slots,
            answers,
            self._summaries,
        )
        return stop, count


def warm_up(model: Model) -> None:
    """Compile or load the kernels now, so that the first real call is as quick as the others."""
    estimator, job = Dcoral(model), Job("", "", 0.0, 1.0, 1)
    estimator.submitted(job)
    estimator.history.learn([Event("finished", 1.0, job, 1.0)])


def _check_request(job: Job) -> None:
    if not job.request_s > 0:
        raise CoralQError(f"Job {job.job_id!r} requests {job.request_s} s. Give a positive time.")


def _estimate(row: list[float], evidence: list[float]) -> Estimate:
    similar_jobs = int(evidence[0])
    classes, runtimes = tuple(row[summary.FIRST_CLASS :]), tuple(evidence[1 : 1 + similar_jobs])
    return Estimate(
        row[summary.MEDIAN], row[summary.UPPER], row[summary.RANK], classes, similar_jobs, runtimes
    )


@entry_kernel
def _answer(
    logits: NDArray[np.float32],
    log_edges: NDArray[np.float64],
    jobs: Records,
    timeline: line.Timeline,
    first: int,
    stop: int,
    quantile: float,
    offset: float,
    step: float,
    slots: Rows,
    answers: line.Answers,
    summaries: NDArray[np.float64],
) -> float:
    """Summarise each row of logits, calibrating on the ends in between, and return the new offset.

    A job's answer goes to `answers[slots[row]]`, where its end finds the bound that it was given.
    """
    count, masses = 0, np.empty(len(log_edges))
    for event in timeline[first:stop]:
        job, answer = jobs[event.row], answers[slots[event.row]]
        if event.kind == line.SUBMITTED or event.kind == ASKED or event.kind == line.REVISED:
            out = summaries[count]
            summary.summarise(logits[count], log_edges, job.request, level(quantile, offset), masses, out)
            if quantile >= 0.5:
                out[summary.UPPER] = max(out[summary.UPPER], out[summary.MEDIAN])
            answer[line.ESTIMATE] = out[summary.MEDIAN]
            answer[line.UPPER] = out[summary.UPPER]
            answer[line.RANK] = out[summary.RANK]
            answer[line.LIKELIEST_CLASS] = out[summary.FIRST_CLASS :].argmax()
            count += 1
        elif event.kind == line.FINISHED and job.runtime > 0 and not np.isnan(answer[line.UPPER]):
            offset = next_offset(quantile, offset, step, min(job.runtime, job.request) > answer[line.UPPER])
    return offset
