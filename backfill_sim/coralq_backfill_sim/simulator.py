"""Replaying a log under a policy."""

import math
from collections.abc import Callable

from numpy.typing import ArrayLike

from coralq_backfill_sim.engine import Engine
from coralq_backfill_sim.policies import POLICIES, POOL_POLICIES
from coralq_backfill_sim.pool_replay import replay_pool
from coralq_backfill_sim.schedule import Schedule
from coralq_backfill_sim.seam import Scheduler
from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload
from coralq_workloads.timeline import Listener


def replay(
    workload: Workload,
    policy: str | Scheduler = "easy",
    estimator: Listener | ArrayLike | None = None,
    *,
    overrun: str = "jump",
    window_s: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Schedule:
    """Schedule a log's jobs. Runtimes are clipped to requests, and no job is killed at its estimate.

    `policy` is a name, or a fresh `Scheduler`. `estimator` is a fresh `Estimator`, an array with one estimate
    a job, or None for the users' requests. `progress` is called with (jobs submitted, jobs in all).

    `easy`, `sjbf` and `conservative` plan with the estimator's `upper_s`, and mend a plan that a job outlives
    by the rule `overrun`. `boost` plans with requests, and sorts the queue by `rank_s` within `window_s`,
    which defaults to the log's longest wait under `easy`.
    """
    if isinstance(policy, Scheduler):
        return Engine(workload, policy, estimator, overrun=overrun).run(progress)
    if policy not in POLICIES:
        raise CoralQError(
            f"There is no policy named {policy!r}. Choose from {', '.join(POLICIES)}, or give a Scheduler."
        )
    if not POOL_POLICIES[policy].boosted:
        return replay_pool(workload, POOL_POLICIES[policy], estimator, overrun, progress)
    window_s = float(replay(workload).wait_s.max()) if window_s is None else window_s
    if not 0 <= window_s < math.inf:
        raise CoralQError(f"The window must be a duration of zero or more, not {window_s}.")
    return replay_pool(workload, POOL_POLICIES[policy], estimator, overrun, progress, window_s)
