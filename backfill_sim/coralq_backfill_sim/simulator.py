"""Replaying a log: runs the kernel, and carries events and estimates between it and the estimator."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from coralq_backfill_sim.kernel.loop import advance
from coralq_backfill_sim.kernel.state import JOB, MACHINE, Overrun, Policy, Records, new_state
from coralq_backfill_sim.schedule import Schedule
from coralq_common.compiling import unchecked
from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload
from coralq_workloads.timeline import ESTIMATE, EVENT, RANK, UPPER, Listener, follow

POLICIES = tuple(policy.name.lower() for policy in Policy)
OVERRUN_RULES = tuple(rule.name.lower() for rule in Overrun)
_JOBS_PER_PROGRESS = 200  # Moving a bar costs as much as a job does.


def replay(
    workload: Workload,
    policy: str = "easy",
    estimator: Listener | ArrayLike | None = None,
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
    if isinstance(estimator, Listener):
        log = np.empty(3 * len(jobs), EVENT)
        acted_on = RANK if policy == "boost" else UPPER
        scored = ESTIMATE if policy in ("boost", "fcfs") else UPPER
        tell, answers = follow(estimator, workload, log, {acted_on, scored})
        machine["column"], estimates = acted_on, answers[:, scored]
    else:
        estimates = np.array(jobs["request"] if estimator is None else estimator, float)
        if estimates.shape != jobs.shape:
            raise CoralQError(f"{workload.name} has {len(jobs)} jobs, but {estimates.size} estimates came.")
        if np.isnan(estimates).any():
            job_id = workload.jobs["job_id"].iloc[int(np.isnan(estimates).argmax())]
            raise CoralQError(f"{workload.name}: the estimate for job {job_id} is not a number.")
        log, tell, answers = np.empty(0, EVENT), None, estimates.reshape(-1, 1)
        machine["estimated"] = len(jobs)
    state = new_state(machine, jobs, answers, log)
    step, arrived, over = unchecked(advance, state), machine["arrived"].data, False
    shown = 0
    while not over:
        logged, over = step(state)
        if tell:
            tell(0, logged)
        if progress and (over or arrived[0] >= shown + _JOBS_PER_PROGRESS):
            shown = arrived[0]
            progress(shown, len(jobs))
    return Schedule(workload, jobs["start"].copy(), np.clip(estimates, 0, jobs["request"]))


def _new_machine(workload: Workload, policy: str, overrun: str) -> Records:
    for kind, name, names in (("policy", policy, POLICIES), ("overrun rule", overrun, OVERRUN_RULES)):
        if name not in names:
            raise CoralQError(f"There is no {kind} named {name!r}. Choose from {', '.join(names)}.")
    workload.require_jobs()
    if workload.processors is None:
        raise CoralQError(f"{workload.name}: the machine's size is unknown. Give it with --processors N.")
    for column in ("submit_s", "runtime_s", "request_s", "processors"):
        values = workload.jobs[column].to_numpy(float)
        if not np.isfinite(values).all() or (column != "submit_s" and values.min() <= 0):
            raise CoralQError(
                f"{workload.name}: a job has no usable {column}. Build it with Workload.from_table."
            )
    if workload.jobs["processors"].max() > workload.processors:
        raise CoralQError(f"{workload.name}: a job exceeds the machine. Build it with Workload.from_table.")
    if not workload.jobs["submit_s"].is_monotonic_increasing:
        raise CoralQError(f"{workload.name}: the jobs are out of order. Build it with Workload.from_table.")
    machine = np.zeros(1, MACHINE)
    machine["policy"], machine["overrun"] = Policy[policy.upper()], Overrun[overrun.upper()]
    machine["free"], machine["newest_started"] = workload.processors, -1
    return machine


def _new_jobs(workload: Workload) -> Records:
    jobs = np.zeros(len(workload), JOB)
    jobs["submit"], jobs["request"] = workload.jobs["submit_s"], workload.jobs["request_s"]
    jobs["runtime"], jobs["size"] = workload.clipped_runtime_s, workload.jobs["processors"]
    return jobs
