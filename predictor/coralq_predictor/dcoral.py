"""The DCORAL estimator: history, features, network and calibration in a row."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import unchecked
from coralq_common.errors import CoralQError
from coralq_predictor import distribution as summary
from coralq_predictor.answering import answer_events
from coralq_predictor.calibration import DEFAULT_QUANTILE, RECEIPT, Calibration
from coralq_predictor.distribution import RuntimeDistribution
from coralq_predictor.features import Describer
from coralq_predictor.history import History
from coralq_predictor.model import Model
from coralq_predictor.segments import Records
from coralq_workloads import timeline as line
from coralq_workloads.estimator import ONE_BY_ONE, Estimate, Event, Job, overrides

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

# Where the answers of a call go: each job's slot, and the receipts and answers in those slots.
Slots = tuple[NDArray[np.int64], Records, line.Answers]
_NO_RECEIPT = bytes(RECEIPT.itemsize)


class Dcoral(line.BatchEstimator):
    """Estimates with `model`, by default the shipped one. `upper_s` covers `quantile` of the jobs.

    Not thread-safe. `model` may be replaced between calls; what was learned about the site stays.
    """

    def __init__(self, model: Model | None = None, *, quantile: float = DEFAULT_QUANTILE) -> None:
        self.calibration = Calibration(quantile)
        self.model = model or Model()
        self.history = History()
        self._receipts: dict[str, bytes] = {}  # Of the jobs that have not ended.
        self._describer = describer = Describer()
        self._summaries = np.zeros((len(describer.features), summary.SUMMARY_WIDTH))
        self._question: Slots = (np.zeros(1, np.int64), np.zeros(1, RECEIPT), line.new_answers(1))
        self._answer_events = unchecked(
            answer_events,
            *(describer.features, describer.evidence, self.model.log_edges, *self.history.encode([])),
            *(0, 0, 0.0, self.calibration.site, self.calibration.users, *self._question, self._summaries),
        )

    def estimate(self, job: Job) -> Estimate:
        _check_request(job)
        return self._estimates(*self.history.encode_question(job, job.submit_s), self._question)[0]

    def revise(self, job: Job, time_s: float, start_s: float | None = None) -> Estimate:
        """A running job's distribution is cut at the time that it has run."""
        if overrides(self, Dcoral, ["estimate"]):
            return super().revise(job, time_s, start_s)
        _check_request(job)
        question = self.history.encode_question(job, time_s)
        return self._estimates(*question, self._question, _elapsed_s(job, time_s, start_s))[0]

    def distribution(
        self, job: Job, time_s: float | None = None, start_s: float | None = None
    ) -> RuntimeDistribution:
        """The whole distribution behind `estimate`, or with `time_s` behind `revise`, for any quantile."""
        _check_request(job)
        time_s, model = job.submit_s if time_s is None else time_s, self.model
        elapsed_s = _elapsed_s(job, time_s, start_s)
        self._describer.describe(
            self.history, *self.history.encode_question(job, time_s), 0, 1, model.takes_crowd
        )
        logits = model.logits(self._describer.features[:1])[0]
        return summary.distribution_of(logits, model.log_edges, job.request_s, elapsed_s)

    def submitted(self, job: Job) -> None:
        self._process([Event("submitted", job.submit_s, job)], self._receipts)

    def started(self, job: Job, time_s: float) -> None:
        self._process([Event("started", time_s, job)], self._receipts)

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        self._process([Event("finished", time_s, job, runtime_s, state)], self._receipts)

    def process(self, events: Iterable[Event]) -> list[Estimate]:
        if overrides(self, Dcoral, ONE_BY_ONE):
            return super().process(events)
        return self._process(list(events), self._receipts)

    def follow_timeline(
        self, workload: "Workload", timeline: line.Timeline, answers: line.Answers
    ) -> line.Tell | None:
        """`process` for a whole log, at a third of the cost."""
        if overrides(self, Dcoral, (*ONE_BY_ONE, "process", "revise")):
            return None
        jobs = self.history.encode_log(workload)
        slots = (np.arange(len(jobs)), np.zeros(len(jobs), RECEIPT), answers)
        self.calibration.cover(len(self.history.segments))

        def tell(first: int, stop: int) -> None:
            while first < stop:
                first, _ = self._step(jobs, timeline, first, stop, slots, 0.0)

        return tell

    def _process(self, events: list[Event], receipts: dict[str, bytes]) -> list[Estimate]:
        """Take the ended jobs' receipts out of `receipts`, and put in those of the submitted ones."""
        slot_of: dict[str, int] = {}
        positions, known = [], [_NO_RECEIPT] * (2 * len(events))
        for position, (kind, _, job, _, _) in enumerate(events):
            if job.job_id not in slot_of:
                known[position] = receipts.get(job.job_id, _NO_RECEIPT)
            positions.append(slot_of.setdefault(job.job_id, position))
            if kind == "submitted":
                _check_request(job)
            elif kind == "finished":  # The id may come again, for another job. This slot is nobody else's.
                slot_of[job.job_id] = len(events) + position
        written, size = bytearray(b"".join(known)), RECEIPT.itemsize
        slots = (np.array(positions, np.int64), np.frombuffer(written, RECEIPT), line.new_answers(len(known)))
        estimates = self._estimates(*self.history.encode(events), slots)
        for job_id, slot in slot_of.items():
            if (receipt := bytes(written[slot * size : (slot + 1) * size])) == _NO_RECEIPT:
                receipts.pop(job_id, None)
            else:
                receipts[job_id] = receipt
        return estimates

    def _estimates(
        self, jobs: Records, timeline: line.Timeline, slots: Slots, elapsed_s: float = 0.0
    ) -> list[Estimate]:
        self.calibration.cover(len(self.history.segments))
        estimates: list[Estimate] = []
        first = 0
        while first < len(timeline):
            first, count = self._step(jobs, timeline, first, len(timeline), slots, elapsed_s)
            estimates += map(
                _estimate, self._summaries[:count].tolist(), self._describer.evidence[:count].tolist()
            )
        return estimates

    def _step(
        self, jobs: Records, timeline: line.Timeline, first: int, stop: int, slots: Slots, elapsed_s: float
    ) -> tuple[int, int]:
        """Take as many events as the buffers allow. Return where it stopped, and how many it answered."""
        model, describer, calibration = self.model, self._describer, self.calibration
        stop, count = describer.describe(self.history, jobs, timeline, first, stop, model.takes_crowd)
        positions, receipts, answers = slots
        self._answer_events(
            model.logits(describer.features[:count]) if count else describer.features,
            describer.evidence,
            model.log_edges,
            jobs,
            timeline,
            first,
            stop,
            elapsed_s,
            calibration.site,
            calibration.users,
            positions,
            receipts,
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


def _elapsed_s(job: Job, time_s: float, start_s: float | None) -> float:
    elapsed_s = time_s - (time_s if start_s is None else start_s)
    if not math.isfinite(elapsed_s):
        raise CoralQError(f"Job {job.job_id!r} cannot be revised at {time_s}, with a start at {start_s}.")
    return max(elapsed_s, 0.0)


def _estimate(row: list[float], evidence: tuple[Any, ...]) -> Estimate:
    similar_jobs = evidence[0]
    classes, runtimes = tuple(row[summary.FIRST_CLASS :]), tuple(evidence[1][:similar_jobs].tolist())
    return Estimate(
        row[summary.MEDIAN], row[summary.UPPER], row[summary.RANK], classes, similar_jobs, runtimes
    )
