"""Replay is chaotic, so one run can flatter a policy. Repeating it with nudged submissions gives a range."""

from dataclasses import replace

import numpy as np

from coralq_workloads.table import Workload

JITTER_S = 60


def jittered(workload: Workload, seed: int) -> Workload:
    """Delay each submission by up to a minute. Seed 0 is the log as it is."""
    if seed == 0:
        return workload
    delays = np.random.default_rng(seed).integers(JITTER_S + 1, size=len(workload))
    jobs = workload.jobs.assign(submit_s=workload.jobs["submit_s"] + delays)
    return replace(workload, jobs=jobs.sort_values("submit_s", kind="stable", ignore_index=True))
