"""What a report says of a comparison, as sentences and cells."""

from typing import Any

from coralq_cli.output import change, duration
from coralq_studies import Comparison, Variant
from coralq_studies.ranges import SLOWDOWN

FIGURES = {
    SLOWDOWN: "Bounded slowdown",
    "mean_wait_s": "Mean wait",
    "max_wait_s": "Longest wait",
    "wide_mean_wait_s": "Wide jobs' wait",
}
_OF_A_SITE = {"p99_wait_s": "99th percentile", "light_users_mean_wait_s": "Light users' wait"}
_UNITS_S = {"s": 1, "min": 60, "h": 3600, "d": 86400}
_NO_QUEUE_S = 1.0
_ESTIMATES = {
    "request": "users' own requests",
    "dcoral": "DCORAL's estimates",
    "oracle": "the true runtimes (a bound that no site can reach)",
}


def answer(comparison: Comparison) -> str:
    """Two sentences: the gain, and the cost."""
    before, after = comparison.metrics[comparison.baseline][0], comparison.metrics[comparison.subject][0]
    if comparison.subject == comparison.baseline:
        cure = "add --set or --mode" if comparison.sites else "leave out --policy and --estimator"
        return (
            f"In the replay of {_baseline(comparison)}, jobs wait {duration(before.mean_wait_s)} on average "
            f"and {duration(before.max_wait_s)} at most. Nothing else was replayed, so there is no gain "
            f"or cost to show: {cure} for a comparison."
        )
    later = share(comparison.effects.later_share)
    longest = _move(before.max_wait_s, after.max_wait_s)
    if (worst_s := max(comparison.values(comparison.subject, "max_wait_s"))) > 1.05 * after.max_wait_s:
        longest += f" ({duration(worst_s)} in the worst replay)"
    costs = [
        f"{later} of jobs would start over 10 minutes later",
        f"the longest wait would {longest}{_doubt(comparison, 'max_wait_s')}",
    ]
    if (lost := len(comparison.schedules[comparison.baseline].workload) - comparison.effects.jobs) > 0:
        costs.insert(0, f"{lost:,} of the jobs could not run at all, which flatters these figures")
    if before.wide_mean_wait_s is not None and after.wide_mean_wait_s is not None:
        wide = _move(before.wide_mean_wait_s, after.wide_mean_wait_s)
        costs.append(f"wide jobs' mean wait would {wide}{_doubt(comparison, 'wide_mean_wait_s')}")
    light_s = before.light_users_mean_wait_s, after.light_users_mean_wait_s
    if comparison.sites and light_s[0] is not None and light_s[1] is not None:
        light = _move(light_s[0], light_s[1])
        costs.append(f"light users' mean wait would {light}{_doubt(comparison, 'light_users_mean_wait_s')}")
    return f"{_gain(comparison)} As for the cost, {', '.join(costs[:-1])}, and {costs[-1]}."


def _doubt(comparison: Comparison, figure: str) -> str:
    """Where the answer could be taken for a forecast, mark a move that some repeats reverse."""
    ratios = comparison.ratios(comparison.subject, figure)
    return " (perhaps by chance)" if comparison.sites and ratios and min(ratios) < 1 < max(ratios) else ""


def _gain(comparison: Comparison) -> str:
    before, after = comparison.metrics[comparison.baseline][0], comparison.metrics[comparison.subject][0]
    if max(before.mean_wait_s, after.mean_wait_s) < _NO_QUEUE_S:
        return "There is nothing to gain, because jobs hardly wait on a machine of this size."
    ratios = comparison.ratios(comparison.subject, SLOWDOWN)
    least, most = sorted(abs(1 - ratio) for ratio in (min(ratios), max(ratios)))
    if min(ratios) <= 1 <= max(ratios):
        effect = "make no clear difference to the mean slowdown"
        asides = [f"{change(min(ratios))} to {change(max(ratios))} in {comparison.repeats} replays"]
    else:
        effect = f"{'cut' if ratios[0] < 1 else 'raise'} the mean slowdown by {share(abs(1 - ratios[0]))}"
        asides = [f"{share(least)} to {share(most)} in {comparison.repeats} replays"]
    asides = asides if comparison.repeats > 1 else []
    if comparison.control:
        alone = comparison.ratios(comparison.control, SLOWDOWN)[0]
        verb = "cuts" if alone <= 1 else "raises"
        words = "changes nothing" if alone == 1 else f"{verb} it by {share(abs(1 - alone))}"
        asides.append(f"{_policy(comparison.control)} alone {words}")
    forecast = comparison.fidelity.forecast and comparison.subject.policy == "slurm"
    opening = "Against" if forecast else "In this model, against"
    aside = f" ({'; '.join(asides)})" if asides else ""
    return (
        f"{opening} {_baseline(comparison)}, {_subject(comparison.subject)} would {effect}{aside}, "
        f"and the mean wait would {_move(before.mean_wait_s, after.mean_wait_s)}."
    )


def _baseline(comparison: Comparison) -> str:
    return "the site as it is" if comparison.sites else "EASY backfilling"


def _policy(variant: Variant) -> str:
    """What differs from the baseline, apart from the estimates."""
    if variant.policy != "slurm":
        return variant.policy_name
    parts = [*variant.changes, *[f"{variant.mode} mode"] * variant.acts]
    return " and ".join(parts) or "advisory mode"


def _subject(variant: Variant) -> str:
    if variant.changes and not variant.acts:
        return _policy(variant)
    name = variant.estimator_name
    return f"{_policy(variant)} with " + _ESTIMATES.get(name, f"the estimates of {name}")


def _move(before_s: float, after_s: float) -> str:
    unit = _unit(max(before_s, after_s))
    # One unit for both, unless that leaves the smaller too few digits.
    before, after = (
        f"{seconds / _UNITS_S[unit]:.1f} {unit}" if seconds >= _UNITS_S[unit] else duration(seconds)
        for seconds in (before_s, after_s)
    )
    if before == after:
        return f"stay at {before}"
    return f"{'fall' if after_s < before_s else 'rise'} from {before} to {after}"


def _unit(seconds: float) -> str:
    return duration(seconds).split()[-1]


def share(part: float) -> str:
    return "under 1%" if 0 < part <= 0.005 else "over 99%" if 0.995 <= part < 1 else f"{part:,.0%}"


def table_figures(comparison: Comparison) -> dict[str, str]:
    return FIGURES | (_OF_A_SITE if comparison.sites else {})


def policy_rows(comparison: Comparison) -> list[dict[str, Any]]:
    """For each run: each figure's value, and its range over the repeats."""

    def cell(run: Variant, figure: str) -> tuple[str, str]:
        if not (values := comparison.values(run, figure)):
            return "-", ""
        column = comparison.values(comparison.baseline, figure) or values
        unit = "" if figure == SLOWDOWN else _unit(column[0])  # One for the column.
        own, least, most = (
            f"{value / _UNITS_S.get(unit, 1):,.{2 if 0 < value < 10 * _UNITS_S.get(unit, 1) else 1}f}"
            for value in (values[0], min(values), max(values))
        )
        return f"{own} {unit}".strip(), f"{least} – {most}" * (comparison.repeats > 1)

    return [
        {
            "run": run,
            "cells": [cell(run, figure) for figure in table_figures(comparison)],
            "metrics": metrics[0],
        }
        for run, metrics in comparison.metrics.items()
    ]
