"""A site and a log, as the numbers that both forms of the policy schedule."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_backfill_sim.bursts import large_bursts
from coralq_backfill_sim.modes import Mode, SiteFactor, factor_scale
from coralq_backfill_sim.site.model import Association, Priority, Site
from coralq_backfill_sim.slurm.arrivals import Arrivals, arrivals_of
from coralq_backfill_sim.slurm.cut_runtimes import with_whole_runtimes
from coralq_backfill_sim.slurm.layout import Layout
from coralq_backfill_sim.slurm.options import Kind, OptionMaker, caps_in_force
from coralq_backfill_sim.slurm.records import NONE, Account, Applied, Limit, Option
from coralq_backfill_sim.slurm.shapes import Request
from coralq_workloads.table import Workload

_REVISION_INTERVAL_S = 30.0
_SOFT_ENDS_SINCE = (25, 5, 4)  # Until then, Slurm plans with a running job's hard limit.
_RESET_EVERY = {"daily": "D", "weekly": "W-SUN", "monthly": "MS", "quarterly": "QS", "yearly": "YS"}
_UNLIMITED = 1 << 62
_STEPS = ("sched_interval_s", "bf_interval_s", "bf_resolution_s")


class Rules(NamedTuple):
    """The site's settings and the daemon's mode. Those that are named as in slurm.conf mean the same."""

    origin_s: float  # Everything periodic counts from here.
    processors: int
    pooled: bool

    weight_age: float
    weight_fair_share: float
    max_age_s: float
    calc_period_s: float
    decay: float  # In one period.
    fair_tree: bool
    dampening: float

    batch_sched_delay_s: float
    sched_interval_s: float
    default_queue_depth: int
    partition_job_depth: int
    sched_max_job_start: int
    assoc_limit_stop: bool
    preempt_youngest_first: bool

    backfill: bool
    bf_interval_s: float
    bf_window_s: float
    bf_resolution_s: float
    bf_max_job_test: int
    bf_max_job_start: int
    bf_max_job_user: int
    bf_max_job_part: int
    bf_max_job_assoc: int
    bf_max_job_user_part: int
    bf_max_job_array_resv: int
    bf_job_part_count_reserve: int
    bf_min_age_reserve_s: float
    bf_min_prio_reserve: float

    soft_limits: bool
    soft_ends: bool  # Running jobs are planned to end at their soft limits.
    by_window: bool  # Site factors are `window_points`,
    by_merit: bool  # or `merit_points`.
    window_s: float
    points_per_second: float
    factor_scale: float
    live: bool  # An estimator is in the loop, and its answers matter.
    revision_interval_s: float


@dataclass(frozen=True)
class Setup:
    rules: Rules
    factor: SiteFactor
    arrivals: Arrivals
    kinds: NDArray[np.int64]  # Each arrival's.
    first_option: list[int]  # A kind's options are `options[first_option[kind] : first_option[kind + 1]]`.
    options: list[Option]
    most_nodes: list[int]  # That each option can take.
    limits: list[Limit]
    counters: int
    counter_keys: list[Hashable]  # What each counts, as `LimitTable` names it.
    associations: list[Association]
    tree: list[Account]
    usage: list[float]  # Each association's own, at the start.
    resets_s: list[float]  # When all usage is forgotten.
    users: int
    layout: Layout
    preempts: NDArray[np.bool_]
    left_out: dict[str, list[int]]  # Rows of the log that can never start, by the reason.
    warnings: list[str]
    applied: Sequence[Applied] = ()  # Each arrival's, if any are known.

    @property
    def edges_s(self) -> list[float]:
        """When a booking begins or ends."""
        return sorted({time_s for each in self.layout.bookings for time_s in (each.start_s, each.end_s)})


def set_up(
    workload: Workload,
    site: Site,
    mode: Mode = "advisory",
    factor: SiteFactor | None = None,
    window_s: float | None = None,
    live: bool = False,
    arrivals: Arrivals | None = None,
) -> Setup:
    """With a `window_s`, `priority` mode gives the window's factor. `live` says that an estimator listens.

    `arrivals` are a live queue's. Then those with a wait are running, and usage starts from `raw_usage`.
    """
    live, from_now = live and mode != "advisory", arrivals is not None
    layout, arrivals = Layout(site, workload), arrivals or arrivals_of(workload, site.holds_s)
    arrivals = replace(arrivals, workload=with_whole_runtimes(arrivals.workload, site))
    maker = OptionMaker(site, workload, layout)
    kinds, described = _kinds(arrivals.workload, site, live, from_now)
    options: list[Option] = []
    first_option, refused = [0], {}
    for number, kind in enumerate(described):
        if isinstance(found := maker.options(kind), str):
            refused[number] = found
        else:
            options += found
        first_option.append(len(options))
    left_out: dict[str, list[int]] = {}
    runnable = np.diff(first_option)[kinds] > 0
    for row in np.flatnonzero(~runnable & (arrivals.log_row != NONE)):
        left_out.setdefault(refused[kinds[row]], []).append(int(arrivals.log_row[row]))
    return Setup(
        _rules(site, layout, float(arrivals.workload.jobs["submit_s"].iloc[0]), mode, window_s, live),
        SiteFactor(*map(float, factor or SiteFactor())),
        arrivals.only(runnable),
        kinds[runnable],
        first_option,
        options,
        [maker.most_nodes[each.node_set, each.nodes, each.spread] for each in options],
        maker.limit_table.limits,
        len(maker.limit_table.counters),
        list(maker.limit_table.counters),
        maker.associations.all,
        maker.associations.tree(),
        [each.raw_usage if from_now and each.user else 0.0 for each in maker.associations.all],
        _resets_s(site.priority, workload),
        len(maker.users),
        layout,
        maker.preemption.table,
        left_out,
        _warnings(workload, site, maker, layout),
    )


def _kinds(
    workload: Workload, site: Site, live: bool, from_now: bool
) -> tuple[NDArray[np.int64], list[Kind]]:
    """Number the kinds. Where estimates matter, jobs of one kind also have one name and one comment."""
    jobs, cap = workload.jobs, np.full(len(workload), NONE)
    if site.user_caps:
        times_s = (jobs["submit_s"] + workload.epoch_s).tolist()
        cap = np.array(caps_in_force(site.user_caps, jobs["user"].tolist(), times_s))
        # A job that only takes room, or that jitter moved into the next period, may be larger than its cap.
        most = np.array([each.processors for each in site.user_caps])[cap]
        cap[jobs["processors"].to_numpy() > most] = NONE
    burst = large_bursts(jobs["submit_s"], jobs["processors"], jobs["request_s"])
    if (unnamed := (burst >= 0) & (jobs["array_id"] == "")).any():  # Some formats do not mark arrays.
        jobs = jobs.assign(array_id=jobs["array_id"].mask(unnamed, "burst"))
    running = jobs["wait_s"].notna() & from_now
    spreads = (jobs["allocated_nodes"] > jobs["nodes"]) & (jobs["nodes"] > 0)
    if spreads.any():
        spreads = spreads.groupby([jobs[name] for name in ("user", "name", "nodes", "cpus")]).transform("any")
    jobs = jobs.assign(cap=cap, spreads=spreads, running=running)
    if site.nodes:  # Where a job happened to land must not set it apart from its like.
        plain = (jobs["allocated_cpus"] <= jobs["cpus"]) & (jobs["gpus"] == 0)
        jobs = jobs.assign(
            **{name: jobs[name].where(~plain, 0) for name in ("allocated_cpus", "allocated_nodes")}
        )
    fields = [*Kind._fields[:-1], *Request._fields]
    apart = [
        name
        for name in (*fields, *["name", "comment"] * live)
        if (jobs[name].array != jobs[name].iloc[0]).any()
    ]
    kinds = (
        jobs.groupby(apart, sort=False).ngroup().to_numpy(np.int64)
        if apart
        else np.zeros(len(jobs), np.int64)
    )
    firsts = jobs[fields].iloc[np.unique(kinds, return_index=True)[1]]
    rows, split = zip(*(firsts[name].tolist() for name in fields), strict=True), len(Kind._fields) - 1
    return np.asarray(kinds, np.int64), [
        Kind._make((*row[:split], Request._make(row[split:]))) for row in rows
    ]


def _rules(
    site: Site, layout: Layout, first_s: float, mode: Mode, window_s: float | None, live: bool
) -> Rules:
    priority, given = site.priority, site.scheduler
    weight_age, weight_fair_share = (
        float(each * priority.multifactor) for each in (priority.weight_age, priority.weight_fair_share)
    )
    period_s, max_age_s = float(max(round(priority.calc_period_s), 1)), max(float(priority.max_age_s), 1.0)
    # Slurm takes this first-order step in each second.
    decay = max(1 - 0.693 / priority.half_life_s, 0.0) ** period_s if priority.half_life_s else 1.0
    version = tuple(int(part) for part in site.version.split("-")[0].split(".") if part.isdecimal())
    kinds = get_type_hints(Rules)
    same = {name: kinds[name](value) for name, value in vars(given).items() if name in kinds}
    same |= {name: value or _UNLIMITED for name, value in same.items() if kinds[name] is int}
    same |= {name: float(max(round(same[name]), 1)) for name in _STEPS}
    return Rules(
        origin_s=float(math.floor(first_s)),
        processors=layout.processors,
        pooled=layout.pooled,
        weight_age=weight_age,
        weight_fair_share=weight_fair_share,
        max_age_s=max_age_s,
        calc_period_s=period_s,
        decay=decay,
        fair_tree="no_fair_tree" not in priority.flags,
        dampening=float(priority.dampening or 1),
        **same,
        soft_limits=mode == "soft-limit",
        soft_ends=mode == "soft-limit" and version >= _SOFT_ENDS_SINCE,
        by_window=mode == "priority" and window_s is not None,
        by_merit=mode == "priority" and window_s is None,
        window_s=float(window_s or 0),
        points_per_second=weight_age / max_age_s,
        factor_scale=factor_scale(weight_fair_share, weight_age),
        live=live,
        revision_interval_s=_REVISION_INTERVAL_S,
    )


def _resets_s(priority: Priority, workload: Workload) -> list[float]:
    """At local midnight. The list goes on for a year after the last submission."""
    if priority.usage_reset == "none":
        return []
    first, last = (workload.epoch_s + workload.jobs["submit_s"].iloc[at] for at in (0, -1))
    span = pd.to_datetime([first, last + 366 * 86400], unit="s")
    days = pd.date_range(span[0].normalize(), span[1], freq=_RESET_EVERY[priority.usage_reset])
    local = workload.local_time(first - workload.epoch_s)
    offset = local.astimezone(local.tzinfo).utcoffset() if local else None
    shift_s = workload.epoch_s + (offset.total_seconds() if offset else 0)
    return [day.timestamp() - shift_s for day in days]


def _warnings(workload: Workload, site: Site, maker: OptionMaker, layout: Layout) -> list[str]:
    found, jobs = [], workload.jobs
    if maker.foreign_queues:
        found.append("The site has none of the log's partitions, so every job runs in its default one.")
    if unknown := len(maker.associations.added_users):
        found.append(
            f"The site lacks the associations of {unknown:,} of the log's users. Each gets one share."
        )
    if site.qos and (names := set(jobs["qos"].unique()) - {qos.name for qos in site.qos} - {""}):
        found.append(f"The site lacks these QOS, which get no priority and no limits: {_some(names)}.")
    if names := set(jobs["reservation"].unique()) - layout.reservation_ids.keys() - {""}:
        found.append(f"Jobs of these reservations run as any other job does: {_some(names)}.")
    return found


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:10]) + ", ..." * (len(names) > 10)
