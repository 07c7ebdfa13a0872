"""Replaying a log under a policy."""

import math
from collections.abc import Callable

from numpy.typing import ArrayLike

from coralq_backfill_sim.engine import Engine
from coralq_backfill_sim.modes import LONGEST_S, MODES, Mode, SiteFactor
from coralq_backfill_sim.policies import POLICIES, POOL_POLICIES
from coralq_backfill_sim.pool_replay import replay_pool
from coralq_backfill_sim.schedule import Schedule
from coralq_backfill_sim.seam import Scheduler
from coralq_backfill_sim.site.model import Site
from coralq_common.errors import CoralQError, option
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
    site: Site | None = None,
    mode: Mode = "advisory",
    factor: SiteFactor | None = None,
) -> Schedule:
    """Schedule a log's jobs. Runtimes are clipped to requests, and no job is killed at its estimate.

    `policy` is a name, or a fresh `Scheduler`. `estimator` is a fresh `Estimator`, an array with one estimate
    a job, or None for the users' requests. `progress` is called with (jobs submitted, jobs in all).

    `easy`, `sjbf` and `conservative` plan with the estimator's `upper_s`, and mend a plan that a job outlives
    by the rule `overrun`. `boost` plans with requests, and sorts the queue by `rank_s` within `window_s`,
    which defaults to the log's longest wait under `easy`.

    `slurm` is the scheduler of `site`, by default Slurm's defaults on one pool. Estimates reach it only
    through the daemon's `mode`. In `priority` mode the site factor has the shape `factor`, or with a
    `window_s` is that window's. On `easy`, that mode is `boost` with all jobs of a day or more ranked alike.
    """
    if mode not in MODES:
        raise CoralQError(f"There is no mode named {mode!r}. Choose from {', '.join(MODES)}.")
    if policy == "slurm":
        from coralq_backfill_sim.slurm.replay import replay_site

        _check_factor(factor or SiteFactor())
        window_s = None if window_s is None else _checked_window(window_s)
        return replay_site(workload, site or Site(), estimator, mode, factor, window_s, progress)
    if site or factor:
        raise CoralQError(f"Only {option('policy', 'slurm')} replays a site, or takes a site factor.")
    if mode != "advisory" and policy != "easy":
        raise CoralQError("A mode applies only to the policies slurm and easy.")
    if isinstance(policy, Scheduler):
        return Engine(workload, policy, estimator, overrun=overrun).run(progress)
    if policy not in POLICIES:
        raise CoralQError(
            f"There is no policy named {policy!r}. Choose from {', '.join(POLICIES)} and slurm, "
            "or give a Scheduler."
        )
    switches = POOL_POLICIES["boost" if mode == "priority" else policy]
    if not switches.boosted:
        return replay_pool(workload, switches, estimator, overrun, progress)
    window_s = float(replay(workload).wait_s.max()) if window_s is None else _checked_window(window_s)
    longest_s = LONGEST_S if mode == "priority" else math.inf
    return replay_pool(workload, switches, estimator, overrun, progress, window_s, longest_s)


def _checked_window(window_s: float) -> float:
    if not 0 <= window_s < math.inf:
        raise CoralQError(f"The window must be a duration of zero or more, not {window_s}.")
    return window_s


def _check_factor(factor: SiteFactor) -> None:
    for name, value in factor._asdict().items():
        if not 0 <= value <= 1e9 or (value == 0 and name in ("power", "patience_s")):
            raise CoralQError(f"The site factor's {name} cannot be {value}.")
