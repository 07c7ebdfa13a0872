"""Replay is chaotic, so one run can flatter a policy. Repeating it with nudged submissions gives a range."""

from dataclasses import replace

import numpy as np

from coralq_backfill_sim.bursts import large_bursts
from coralq_workloads.table import Workload

JITTER_S = 60


def jittered(workload: Workload, seed: int) -> Workload:
    """Delay each submission by up to a minute. Seed 0 is the log as it is. An array stays together."""
    if seed == 0:
        return workload
    delays = np.random.default_rng(seed).integers(JITTER_S + 1, size=len(workload))
    jobs, rows = workload.jobs, np.arange(len(workload))
    first = large_bursts(jobs["submit_s"], jobs["processors"], jobs["request_s"])
    first = np.where(first < 0, rows, first)
    if len(tasks := rows[(jobs["array_id"] != "").to_numpy()]):
        arrays = jobs["array_id"].iloc[tasks].factorize()[0]
        first[tasks] = tasks[np.unique(arrays, return_index=True)[1]][arrays]
    jobs = jobs.assign(submit_s=jobs["submit_s"] + delays[first])
    return replace(workload, jobs=jobs.sort_values("submit_s", kind="stable", ignore_index=True))
