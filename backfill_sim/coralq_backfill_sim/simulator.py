"""Replaying a log: runs the kernel, and carries events and estimates between it and the estimator."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_backfill_sim.kernel.loop import advance
from coralq_backfill_sim.kernel.state import (
    EVENT,
    FINISHED,
    JOB,
    MACHINE,
    SUBMITTED,
    Overrun,
    Policy,
    Records,
)
from coralq_backfill_sim.schedule import Schedule
from coralq_workloads.errors import CoralQError
from coralq_workloads.estimator import Event
from coralq_workloads.table import Workload
from coralq_workloads.timeline import job_records

POLICIES = tuple(policy.name.lower() for policy in Policy)
OVERRUN_RULES = tuple(rule.name.lower() for rule in Overrun)


@runtime_checkable
class _Listener(Protocol):
    """The part of `Estimator` that a replay calls. The gRPC client has it too."""

    def process(self, events: Iterable[Event]) -> Sequence[Any]: ...


def replay(
    workload: Workload,
    policy: str = "easy",
    estimator: _Listener | ArrayLike | None = None,
    *,
    overrun: str = "jump",
    window_s: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Schedule:
    """Schedule a log's jobs. Runtimes are clipped to requests, and no job is killed at its estimate.

    `estimator` is a fresh `Estimator`, an array with one estimate a job, or None for the users' requests.
    `easy`, `sjbf` and `conservative` plan with its `upper_s`, and mend a plan that a job outlives by the rule
    `overrun`. `boost` plans with requests, and sorts the queue by `rank_s` within `window_s`, which defaults
    to the log's longest wait under `easy`. `progress` is called with (jobs submitted, jobs in all).
    """
    machine = _new_machine(workload, policy, overrun)
    if policy == "boost":
        window_s = replay(workload).metrics().max_wait_s if window_s is None else window_s
        if not 0 <= window_s < np.inf:
            raise CoralQError(f"The window must be a duration of zero or more, not {window_s}.")
        machine["window"] = window_s
    jobs = _new_jobs(workload)
    queue, running, ends = np.empty((3, len(jobs)), np.int64)
    loop = _ClosedLoop(workload, estimator, policy, jobs) if isinstance(estimator, _Listener) else None
    if loop is None:
        estimates = np.asarray(jobs["request"] if estimator is None else estimator, float).copy()
        if estimates.shape != jobs.shape:
            raise CoralQError(f"{workload.name} has {len(jobs)} jobs, but {estimates.size} estimates came.")
        jobs["estimate"], machine["estimated"] = estimates, len(jobs)
    log = loop.log if loop else np.empty(0, EVENT)
    arrived, over = machine["arrived"], False
    while not over:
        logged, over = advance(machine, jobs, queue, running, ends, log)
        if loop:
            loop.answer(logged)
        if progress:
            progress(arrived.item(), len(jobs))
    estimates = loop.estimates() if loop else estimates
    if np.isnan(estimates).any():
        job_id = workload.jobs["job_id"].iloc[int(np.isnan(estimates).argmax())]
        raise CoralQError(f"{workload.name}: the estimate for job {job_id} is not a number.")
    return Schedule(workload, jobs["start"].copy(), np.clip(estimates, 0, jobs["request"]))


def _new_machine(workload: Workload, policy: str, overrun: str) -> Records:
    for kind, name, names in (("policy", policy, POLICIES), ("overrun rule", overrun, OVERRUN_RULES)):
        if name not in names:
            raise CoralQError(f"There is no {kind} named {name!r}. Choose from {', '.join(names)}.")
    workload.require_jobs()
    if workload.processors is None:
        raise CoralQError(f"{workload.name}: the machine's size is unknown. Give it with --processors N.")
    if workload.jobs["processors"].max() > workload.processors:
        raise CoralQError(f"{workload.name}: a job exceeds the machine. Build it with Workload.from_table.")
    if not workload.jobs["submit_s"].is_monotonic_increasing:
        raise CoralQError(f"{workload.name}: the jobs are out of order. Build it with Workload.from_table.")
    machine = np.zeros(1, MACHINE)
    machine["policy"], machine["overrun"] = Policy[policy.upper()], Overrun[overrun.upper()]
    machine["free"] = workload.processors
    return machine


def _new_jobs(workload: Workload) -> Records:
    jobs = np.zeros(len(workload), JOB)
    jobs["submit"], jobs["request"] = workload.jobs["submit_s"], workload.jobs["request_s"]
    jobs["runtime"], jobs["size"] = workload.clipped_runtime_s, workload.jobs["processors"]
    jobs["reserved"] = jobs["start"] = jobs["end"] = np.inf
    return jobs


class _ClosedLoop:
    """Tells the estimator what the kernel logged, and gives the kernel the answers."""

    def __init__(self, workload: Workload, estimator: _Listener, policy: str, jobs: Records) -> None:
        self._estimator = estimator
        self._records = job_records(workload)
        self._runtimes = workload.clipped_runtime_s.tolist()
        self._states = workload.jobs["state"].tolist()
        self._acted_on = "rank_s" if policy == "boost" else "upper_s"
        self._scored = "estimate_s" if policy in ("boost", "fcfs") else "upper_s"
        self._kernel_estimates = jobs["estimate"]
        self.log = np.empty(3 * len(jobs), EVENT)
        # A memoryview yields plain numbers several times faster than a record does.
        self._kinds, self._times, self._rows = (self.log[field].data for field in ("kind", "time", "row"))
        self._scored_estimates: list[float] = []

    def answer(self, logged: int) -> None:
        records, scored = self._records, self._scored_estimates
        events = [
            Event("finished", time, records[row], self._runtimes[row], self._states[row])
            if kind == FINISHED
            else Event("submitted" if kind == SUBMITTED else "started", time, records[row])
            for kind, time, row in zip(self._kinds[:logged], self._times, self._rows, strict=False)
        ]
        for estimate in self._estimator.process(events):
            self._kernel_estimates[len(scored)] = getattr(estimate, self._acted_on)
            scored.append(getattr(estimate, self._scored))

    def estimates(self) -> NDArray[np.float64]:
        if len(self._scored_estimates) != len(self._records):
            raise CoralQError("The estimator's `process` must return one estimate for each submitted job.")
        return np.array(self._scored_estimates, float)
