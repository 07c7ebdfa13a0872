"""Lays a setup out in the kernel's records, and runs the kernel to its end."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coralq_backfill_sim.feed import Feed
from coralq_backfill_sim.kernel.state import HEAP, POINT, WAITING, Records
from coralq_backfill_sim.slurm.kernel import state as layouts
from coralq_backfill_sim.slurm.kernel.loop import advance
from coralq_backfill_sim.slurm.records import NODES, NONE
from coralq_backfill_sim.slurm.setup import Setup
from coralq_common.compiling import unchecked
from coralq_workloads.timeline import RANK, UPPER

Step = Callable[[layouts.State], tuple[int, bool]]
_JOBS_PER_PROGRESS = 200
_TALLIES = 6


def run_kernel(
    setup: Setup, feed: Feed, progress: Callable[[int, int], None] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return when each job's last run began and ended, or NaN if it never ran."""
    return run_state(new_state(setup, feed), feed, progress)


def new_state(setup: Setup, feed: Feed, spare_shares: int = 0) -> layouts.State:
    return layouts.State(
        _machine(setup, feed),
        _queue(setup, feed),
        _events(setup, feed),
        _accounting(setup),
        _resources(setup, spare_shares),
    )


def step_for(state: layouts.State) -> Step:
    """The kernel for this state and its copies. Finding it takes longer than a short replay."""
    return unchecked(advance, state)


def run_state(
    state: layouts.State,
    feed: Feed,
    progress: Callable[[int, int], None] | None = None,
    step: Step | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    machine = state.machines
    step, arrived, over, shown = step or step_for(state), machine["arrived"].data, False, 0
    jobs = state.queue.jobs
    while not over:
        logged, over = step(state)
        if feed.tell and logged:
            feed.tell(0, logged)
        if progress and (over or arrived[0] >= shown + _JOBS_PER_PROGRESS):
            shown = arrived[0]
            progress(shown, len(jobs))
    return np.where(jobs["waiting"], np.nan, jobs["start_s"]), jobs["end_s"].copy()


def _records(rows: Sequence[Any], layout: np.dtype[np.void]) -> Records:
    """Named tuples as records, whose other fields are zero."""
    records = np.zeros(len(rows), layout)
    for name, values in zip(rows[0]._fields, zip(*rows, strict=True), strict=True) if rows else ():
        records[name] = values
    return records


def _machine(setup: Setup, feed: Feed) -> Records:
    rules, machine = setup.rules, _records([setup.rules], layouts.MACHINE)
    for name, value in setup.factor._asdict().items():
        machine[name] = value
    for timer in ("short_s", "whole_s", "backfill_s", "priorities_s", "revision_s", "until_s"):
        machine[timer] = math.inf
    machine["awaited"] = NONE
    machine["last_short_s"], machine["calculated_s"] = -math.inf, rules.origin_s
    machine["horizon_s"] = rules.bf_window_s + max(option.limit_s for option in setup.options)
    machine["free"], machine["most_options"] = rules.processors, np.diff(setup.first_option).max()
    machine["column"] = feed.column(UPPER if rules.soft_limits else RANK)
    machine["stuck"] = machine["factors_old"] = machine["open_old"] = True
    return machine


def _queue(setup: Setup, feed: Feed) -> layouts.Queue:
    arrivals, count = setup.arrivals, len(setup.kinds)
    jobs = np.zeros(count, layouts.JOB)
    jobs["kind"], jobs["since_s"], jobs["withdraw_s"] = setup.kinds, arrivals.since_s, arrivals.withdraw_s
    jobs["arrival_s"] = arrivals.workload.jobs["submit_s"]
    jobs["runtime_s"] = arrivals.workload.clipped_runtime_s
    jobs["start_s"] = jobs["end_s"] = np.nan
    entries = int(np.diff(setup.first_option)[setup.kinds].sum())
    places = len(setup.layout.partitions)
    counted = max(setup.users * places, len(setup.tree), places + len(setup.layout.reservation_ids))
    return layouts.Queue(
        jobs,
        _records(setup.options, layouts.OPTION),
        np.array(setup.first_option),
        np.full(len(setup.first_option), NONE),
        np.empty(count, layouts.GROUP),
        np.arange(count),
        np.empty(entries, layouts.ENTRY),
        np.empty(entries, HEAP),
        np.zeros((_TALLIES, counted), layouts.TALLY),
        feed.answers,
        _records(setup.applied, layouts.APPLIED),
    )


def _events(setup: Setup, feed: Feed) -> layouts.Events:
    withdraw_s, count = setup.arrivals.withdraw_s, len(setup.kinds)
    withdrawn = np.flatnonzero(np.isfinite(withdraw_s))
    return layouts.Events(
        np.empty(count, HEAP),
        np.empty(count, HEAP),
        withdrawn[np.argsort(withdraw_s[withdrawn], kind="stable")],
        np.array([*setup.edges_s, math.inf]),
        np.empty(count, np.int64),
        np.zeros(setup.users, bool),
        feed.log,
    )


def _accounting(setup: Setup) -> layouts.Accounting:
    tree = _records(setup.tree, layouts.ACCOUNT)
    tree["usage"] = setup.usage
    ranked = np.flatnonzero((tree["parent"] != NONE) & (tree["is_user"] | ~tree["as_parent"]))
    children = ranked[np.argsort(tree["parent"][ranked], kind="stable")]
    bounds = np.searchsorted(tree["parent"][children], np.arange(len(tree) + 1))
    tree["first_child"], tree["end_child"] = bounds[:-1], bounds[1:]
    limits, counters = _records(setup.limits, layouts.LIMIT), np.zeros(setup.counters, layouts.COUNTER)
    of_nodes = np.unique(limits["counter"][limits["resource"] == NODES])
    counters["node_row"][of_nodes] = np.arange(len(of_nodes))
    return layouts.Accounting(
        tree,
        children,
        np.empty(len(tree), np.int64),
        np.array([*setup.resets_s, math.inf]),
        limits,
        counters,
        np.zeros((len(of_nodes), len(setup.layout.nodes)), np.int32),
        setup.preempts,
        np.zeros(len(setup.preempts), np.int64),
    )


def _resources(setup: Setup, spare_shares: int) -> layouts.Resources:
    """Every array has room for the worst case, which costs nothing until it is used."""
    layout, count = setup.layout, len(setup.kinds)
    nodes = np.zeros(len(layout.nodes), layouts.NODE)
    for name in ("cpus", "memory", "gpus"):
        nodes[name] = nodes[f"free_{name}"] = getattr(layout, name)
    nodes["weight"], nodes["cpus_per_unit"] = [node.weight for node in layout.nodes], layout.cpus_per_unit
    nodes["first_share"] = nodes["first_plan"] = NONE
    jobs_of_option = np.repeat(
        np.bincount(setup.kinds, minlength=len(setup.first_option) - 1), np.diff(setup.first_option)
    )
    nodes_taken = int(jobs_of_option @ np.array(setup.most_nodes))
    shares = np.zeros(min(int(layout.cpus.sum()), nodes_taken) + spare_shares, layouts.SHARE)
    shares["next_of_job"] = np.arange(1, len(shares) + 1)
    tested = min(setup.rules.bf_max_job_test, int(jobs_of_option.sum()))

    def matrix(rows: list[NDArray[np.bool_]]) -> NDArray[np.bool_]:
        return np.array(rows, bool).reshape(len(rows), len(nodes))

    return layouts.Resources(
        np.empty(2 * count + 1, layouts.RUNNING),
        _records(layout.bookings, layouts.BOOKING),
        np.empty(len(layout.bookings), np.int64),
        np.empty(2 * (count + tested + len(layout.bookings)) + 2, POINT),
        np.zeros(1, WAITING),
        nodes,
        matrix(layout.node_sets),
        matrix(layout.partition_nodes),
        matrix(layout.booked_nodes),
        np.empty(len(nodes), np.int64),
        shares,
        np.empty(min(nodes_taken, tested * max(setup.most_nodes)), layouts.PLAN),
        np.empty(len(nodes), layouts.OFFER),
        np.empty(len(nodes) + 1, HEAP),
        np.empty(count, np.int64),
    )
