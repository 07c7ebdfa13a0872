"""Searching a site's settings: the daemon's modes, and plain changes to slurm.conf.

A search changes one thing at a time, and keeps a change only if it gains more than a replay's noise. So the
result is the default wherever the log gives no reason for another value.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from coralq_backfill_sim import SiteFactor
from coralq_backfill_sim.modes import factor_scale
from coralq_backfill_sim.site import Site
from coralq_studies.choices import Choice, Trials
from coralq_studies.sites import Changes

_STRENGTHS = (0.25, 0.5, 2, 4)  # Multiples of the default.
_SHAPES = {"size_weight": (0, 3), "power": (0.5, 2), "patience_s": (2 / 7, 2)}  # Likewise.
_SOFT_LIMITS_SINCE = (23, 11)
_PLAIN_AGE_WEIGHT = 10_000
_HEAVIEST = 10**9  # Slurm adds all the weights up in 32 bits.
_LONGEST_WINDOW_MIN = 43_200  # Slurm refuses a longer bf_window.


def why_not(mode: str, site: Site) -> str | None:
    """Why the daemon could not run this mode on the site, whatever slurm.conf is changed to."""
    version = tuple(int(part) for part in site.version.split(".")[:2] if part.isdecimal())
    if mode == "soft-limit" and version and version < _SOFT_LIMITS_SINCE:
        return f"Soft limits were not tried: they need Slurm 23.11, and the site has {site.version}."
    if mode == "soft-limit" and not site.scheduler.backfill:
        return "Soft limits were not tried: only backfill uses them, and the site has none."
    if mode == "priority" and any(name.startswith("PrioritySiteFactorPlugin") for name in site.not_modelled):
        return "Priority mode was not tried: the site's PrioritySiteFactorPlugin owns the site factor."
    return None


def planned_trials(site: Site, longest_request_s: float, modes: Sequence[str], quantiles: int) -> int:
    """About how many choices `search_site` replays."""
    of_factor = 1 + len(_STRENGTHS) + sum(map(len, _SHAPES.values()))
    of_conf = sum(map(len, _conf_changes(site, longest_request_s)))
    return of_conf + of_factor * ("priority" in modes) + quantiles * ("soft-limit" in modes) + 1


def search_site(
    trials: Trials,
    site: Site,
    longest_request_s: float,
    modes: Sequence[str],
    quantiles: Sequence[float | None],
) -> tuple[list[Choice], Choice]:
    """Return the best choice of each mode, and the best change to slurm.conf alone, which may be none."""
    plain = Choice()
    for alternatives in _conf_changes(site, longest_request_s):
        plain = _improved(trials, plain, (_changed(plain, changes) for changes in alternatives))
    found = [_search_factor(trials, site)] if "priority" in modes else []
    if "soft-limit" in modes:
        soft = [Choice("soft-limit", quantile=quantile) for quantile in quantiles]
        found.append(trials.best_of(soft) or soft[-1])
    return [_improved(trials, each, [_changed(each, plain.changes)]) for each in found], plain


def _search_factor(trials: Trials, site: Site) -> Choice:
    usual = SiteFactor()
    best = Choice("priority", factor=usual, changes=_for_priorities(site))
    trials.of(best)
    for name, multiples in {"strength": _STRENGTHS, **_SHAPES}.items():
        values = (float(f"{getattr(usual, name) * multiple:.6g}") for multiple in multiples)
        factors = [(best.factor or usual)._replace(**{name: value}) for value in values]
        best = _improved(trials, best, [replace(best, factor=factor) for factor in factors])
    return best


def _improved(trials: Trials, best: Choice, rivals: Iterable[Choice]) -> Choice:
    rival = trials.best_of(rivals)
    return rival if rival and (trials.beats(rival, best) or not trials.allows(best)) else best


def _changed(choice: Choice, changes: Changes) -> Choice:
    """A later value of a key replaces the earlier one."""
    by_key = {change.partition("=")[0]: change for change in (*choice.changes, *changes)}
    return replace(choice, changes=tuple(by_key.values()))


def _scale(site: Site) -> float:
    priority = site.priority
    return factor_scale(priority.weight_fair_share, priority.weight_age) * priority.multifactor


def _for_priorities(site: Site) -> Changes:
    """What a site that serves jobs in order of arrival needs, before anything can be priced against that."""
    if _scale(site):
        return ()
    plugin = ("PriorityType=priority/multifactor",) * (not site.priority.multifactor)
    return (*plugin, f"PriorityWeightAge={_PLAIN_AGE_WEIGHT}")


def _conf_changes(site: Site, longest_request_s: float) -> list[list[Changes]]:
    """Groups of alternatives. Shares, limits and the weights of QOS and partitions are policy, and stay."""
    priority, scheduler = site.priority, site.scheduler
    needed, scale = _for_priorities(site), _scale(site) or _PLAIN_AGE_WEIGHT

    def weight(name: str, points: float) -> str:
        return f"PriorityWeight{name}={min(round(points), _HEAVIEST)}"

    flags = ",".join(sorted(priority.flags | {"small_relative_to_time"})).upper()
    by_size = [
        (*needed, "PriorityFavorSmall=YES", weight("JobSize", scale)),
        (*needed, "PriorityFavorSmall=NO", f"PriorityFlags={flags}", weight("JobSize", 100 * scale)),
    ]
    if priority.weight_job_size:
        by_size.append((weight("JobSize", 0),))
    age = priority.weight_age or scale / 10
    by_age: list[Changes] = [(weight("Age", age * multiple),) for multiple in (0.3, 3, 10)]
    groups = [by_size] if needed else [by_age, by_size]
    if not scheduler.backfill:
        return [[("SchedulerType=sched/backfill", "bf_interval=30")], *groups]

    depth: list[Changes] = [(f"bf_max_job_test={min(10 * scheduler.bf_max_job_test, 10**6)}",)]
    if not scheduler.bf_max_job_user:
        depth.append(("bf_max_job_user=20",))
    reserving: list[Changes] = [("bf_job_part_count_reserve=1",), ("bf_min_age_reserve=14400",)]
    if longest_request_s > scheduler.bf_window_s:
        reserving.append((f"bf_window={min(math.ceil(longest_request_s / 60), _LONGEST_WINDOW_MIN)}",))
    return [*groups, depth, reserving]
