"""Runs the pool's kernel, and carries events and estimates between it and the estimator."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from coralq_backfill_sim.bursts import comes_in_crowds, large_bursts
from coralq_backfill_sim.checks import check_jobs, pool_size
from coralq_backfill_sim.feed import open_feed
from coralq_backfill_sim.kernel.loop import advance
from coralq_backfill_sim.kernel.state import BURST, JOB, MACHINE, Records, new_state
from coralq_backfill_sim.overrun import rule_named
from coralq_backfill_sim.policies import PoolPolicy
from coralq_backfill_sim.schedule import Schedule
from coralq_common.compiling import unchecked
from coralq_workloads.table import Workload
from coralq_workloads.timeline import ESTIMATE, RANK, UPPER, Listener

_JOBS_PER_PROGRESS = 200  # Moving a bar costs as much as a job does.


def replay_pool(
    workload: Workload,
    policy: PoolPolicy,
    estimator: Listener | ArrayLike | None = None,
    overrun: str = "jump",
    progress: Callable[[int, int], None] | None = None,
    window_s: float = 0.0,
    longest_s: float = math.inf,
) -> Schedule:
    machine = np.zeros(1, MACHINE)
    machine["overrun"], machine["window"], machine["longest"] = rule_named(overrun), window_s, longest_s
    check_jobs(workload)
    machine["free"], machine["newest_started"] = pool_size(workload), -1
    for switch in ("backfills", "shortest_first", "promises", "boosted"):
        machine[switch] = getattr(policy, switch)
    jobs = np.zeros(len(workload), JOB)
    jobs["submit"], jobs["request"] = workload.jobs["submit_s"], workload.jobs["request_s"]
    jobs["runtime"], jobs["size"] = workload.clipped_runtime_s, workload.jobs["processors"]
    acted_on = RANK if policy.boosted else UPPER
    scored = UPPER if policy.backfills and not policy.boosted else ESTIMATE
    feed = open_feed(workload, estimator, {acted_on, scored}, events=3 * len(jobs))
    machine["column"], machine["estimated"] = feed.column(acted_on), 0 if feed.tell else len(jobs)

    indexed = (
        policy.backfills and not policy.promises and comes_in_crowds(workload.jobs["submit_s"].to_numpy())
    )
    bursts = _bursts(jobs if policy.promises else jobs[:0])
    state, tell = new_state(machine, jobs, feed.answers, feed.log, bursts, indexed), feed.tell
    step, arrived, over, shown = unchecked(advance, state), machine["arrived"].data, False, 0
    while not over:
        logged, over = step(state)
        if tell:
            tell(0, logged)
        if progress and (over or arrived[0] >= shown + _JOBS_PER_PROGRESS):
            shown = arrived[0]
            progress(shown, len(jobs))
    return Schedule(workload, jobs["start"].copy(), feed.scored_s(scored, workload))


def _bursts(jobs: Records) -> Records:
    first = large_bursts(jobs["submit"], jobs["size"], jobs["request"])
    if not (first >= 0).any():
        return np.empty(0, BURST)
    bursts = np.empty(len(first), BURST)
    bursts["first"], bursts["held"] = first, (first >= 0) & (first < np.arange(len(first)))
    return bursts
