"""Replaying a log on a site."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_backfill_sim.checks import check_jobs
from coralq_backfill_sim.engine import QueueEngine
from coralq_backfill_sim.feed import Feed, known_estimates, open_feed, with_debts
from coralq_backfill_sim.modes import Mode, SiteFactor
from coralq_backfill_sim.schedule import Schedule
from coralq_backfill_sim.site.model import Site
from coralq_backfill_sim.slurm.plain.scheduler import SlurmScheduler
from coralq_backfill_sim.slurm.records import NONE, Applied
from coralq_backfill_sim.slurm.setup import Setup, set_up
from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload
from coralq_workloads.timeline import ESTIMATE, RANK, UPPER, Listener

Times = tuple[NDArray[np.float64], NDArray[np.float64]]
_NEVER_STARTED = "its reservation ended while it waited, or a limit forbids it every node that it could get"


def replay_site(
    workload: Workload,
    site: Site,
    estimator: Listener | ArrayLike | None = None,
    mode: Mode = "advisory",
    factor: SiteFactor | None = None,
    window_s: float | None = None,
    progress: Callable[[int, int], None] | None = None,
    compiled: bool = True,
    applied: Sequence[Applied] = (),
) -> Schedule:
    """`applied` holds, for each of the log's jobs, the site factor that it really had."""
    check_jobs(workload)
    if mode == "priority" and not site.priority.multifactor:
        raise CoralQError(
            f"{site.name}: a site factor needs PriorityType=priority/multifactor. Set that first."
        )
    live = isinstance(estimator, Listener)
    setup = set_up(workload, site, mode, factor, window_s, live)
    seen, log_row = setup.arrivals.workload, setup.arrivals.log_row
    if not (log_row != NONE).any():
        raise _nothing_runs(workload, site, setup.left_out)
    if applied:
        none = Applied(0, 0, 0, 0, 0)
        setup = replace(setup, applied=[none if row == NONE else applied[row] for row in log_row.tolist()])
    if not isinstance(estimator, Listener):
        known = known_estimates(workload, estimator)
        estimator = np.where(log_row == NONE, seen.jobs["request_s"], known[log_row])
    scored = UPPER if mode == "soft-limit" else ESTIMATE
    # At one instant each job can end, arrive, be revised and start, and the log is emptied when half full.
    feed = open_feed(seen, estimator, {scored, RANK if mode == "priority" else scored}, 8 * len(seen))
    if mode == "priority":
        feed = with_debts(feed, seen, setup.kinds)
    start_s, end_s = (_run_compiled if compiled else _run_plain)(setup, feed, progress)

    left_out = dict(setup.left_out)
    if (stranded := np.isnan(start_s) & (log_row != NONE)).any():
        left_out[_NEVER_STARTED] = log_row[stranded].tolist()
    rows = np.flatnonzero(~np.isnan(start_s) & (log_row != NONE))
    if not len(rows):
        raise _nothing_runs(workload, site, left_out)
    rows = rows[np.argsort(log_row[rows])]
    jobs = workload.jobs.iloc[log_row[rows]].reset_index(drop=True) if left_out else workload.jobs
    ran = replace(workload, jobs=jobs, processors=setup.rules.processors)
    if site.nodes:
        ran = replace(ran, processors_inferred=False)
    unlike_log = end_s[rows] != start_s[rows] + ran.clipped_runtime_s
    return Schedule(
        ran,
        start_s[rows],
        feed.scored_s(scored, seen)[rows],
        np.where(unlike_log, (end_s - start_s)[rows], ran.clipped_runtime_s) if unlike_log.any() else None,
        {reason: tuple(workload.jobs["job_id"].iloc[found]) for reason, found in left_out.items()},
        tuple(setup.warnings),
    )


def _run_plain(setup: Setup, feed: Feed, progress: Callable[[int, int], None] | None) -> Times:
    arrivals = setup.arrivals
    return QueueEngine(arrivals.workload, SlurmScheduler(setup), feed, arrivals.withdraw_s).times(progress)


def _run_compiled(setup: Setup, feed: Feed, progress: Callable[[int, int], None] | None) -> Times:
    from coralq_backfill_sim.slurm.compiled import run_kernel

    return run_kernel(setup, feed, progress)


def _nothing_runs(workload: Workload, site: Site, left_out: dict[str, list[int]]) -> CoralQError:
    reason = max(left_out, key=lambda each: len(left_out[each]))
    job_id = workload.jobs["job_id"].iloc[left_out[reason][0]]
    return CoralQError(
        f"{workload.name}: none of its jobs can run on {site.name}. Job {job_id} cannot, because {reason}. "
        "Check that the log and the site belong together."
    )
