"""A comparison in the terminal."""

from collections.abc import Callable
from operator import itemgetter

from coralq_cli.fidelity_table import paragraph, print_fidelity, print_verdict, site_remarks
from coralq_cli.output import change, duration, print_table, say
from coralq_studies import Comparison, Effects, Variant
from coralq_studies.variants import EASY_PLUS_PLUS

_HEADERS = {
    "mean_wait_s": "Mean\nwait",
    "p99_wait_s": "99th\npercentile",
    "max_wait_s": "Longest\nwait",
    "wide_mean_wait_s": "Wide jobs'\nwait",
    "light_users_mean_wait_s": "Light users'\nwait",
    "mean_bounded_slowdown": "Bounded\nslowdown",
    "utilisation": "Utili-\nsation",
    "mae_s": "MAE",
    "underestimated_share": "Under-\nestimated",
}
_OF_A_SITE, _OF_A_POOL = ("p99_wait_s", "light_users_mean_wait_s"), ("mae_s", "underestimated_share")
_GROUPS = 8
EFFECT_HEADERS = ["Mean wait", "Jobs", "Before", "After", "Change"]
_FORMATS = {"mean_bounded_slowdown": ".1f", "utilisation": ".1%", "underestimated_share": ".0%"}


def print_comparison(comparison: Comparison) -> None:
    print_verdict(comparison.fidelity, comparison.provenance)
    workload = comparison.schedules[comparison.baseline].workload
    inferred = " (the peak in use)" * workload.processors_inferred
    machine = f"{workload.processors:,} {workload.unit}{inferred}"
    if site := comparison.sites and comparison.sites.as_it_is:
        machine += (
            f", in {len(site.nodes):,} nodes of {site.name}" if site.nodes else f", scheduled as {site.name}"
        )
    say(f"{workload.name}: {len(workload):,} jobs on {machine}\n")
    figures = [each for each in _HEADERS if each not in (_OF_A_POOL if comparison.sites else _OF_A_SITE)]
    rows = [row for variant in comparison.metrics for row in _rows(comparison, variant, figures)]
    print_table(["Policy, estimator", *(_HEADERS[each] for each in figures)], rows)
    if legend := _legend(comparison):
        say("\n".join(["", *map(paragraph, legend)]))
    if comparison.sites and comparison.subject != comparison.baseline:
        say(f"\nWho gains and who loses under {comparison.subject.label}:\n")
        print_table(EFFECT_HEADERS, effect_rows(comparison.effects, comparison.workload.unit))
    print_fidelity(comparison.fidelity, workload)
    if comparison.sites:
        say("\n".join(["", *map(paragraph, site_remarks(comparison.sites, comparison.fidelity))]))


def effect_rows(effects: Effects, unit: str) -> list[list[str]]:
    rows = []
    groupings = {
        "{} users": effects.by_usage,
        "partition {}": effects.by_partition,
        "account {}": effects.by_account,
        f"{unit}: {{}}": effects.by_size,
        "runtime {}": effects.by_runtime,
    }
    for form, groups in groupings.items():
        for each in groups[:_GROUPS]:
            moved = change(each.after_s / each.before_s) if each.before_s >= 1 else "-"
            name = form.format(each.name[:32] or "(none)")
            rows.append([name, f"{each.jobs:,}", duration(each.before_s), duration(each.after_s), moved])
        if rest := groups[_GROUPS:]:
            rows.append(
                [f"  {len(rest):,} more, in --json", f"{sum(each.jobs for each in rest):,}", "", "", ""]
            )
    return rows


def _rows(comparison: Comparison, variant: Variant, figures: list[str]) -> list[list[str]]:
    """The first repeat, and under it the range of all."""
    found = {figure: comparison.values(variant, figure) for figure in figures}

    def cells(pick: Callable[[list[float]], float]) -> list[str]:
        return [_text(figure, pick(values)) if values else "-" for figure, values in found.items()]

    role = {comparison.baseline: " (baseline)", comparison.control: " (control)"}.get(variant, "")
    rows = [[variant.label + role * (len(comparison.metrics) > 1), *cells(itemgetter(0))]]
    if comparison.repeats > 1:
        rows += [[f"  least of {comparison.repeats}", *cells(min)], ["  greatest", *cells(max)]]
    return rows


def _text(figure: str, value: float) -> str:
    return format(value, _FORMATS[figure]) if figure in _FORMATS else duration(value)


def change_made(comparison: Comparison) -> str:
    """The subject's what-if, and the machine that it leaves. Empty if it has none."""
    if not (comparison.sites and (changes := comparison.subject.changes)):
        return ""
    before, after = (len(comparison.sites.changed[each].nodes) for each in ((), changes))
    nodes = f", from {before:,} nodes to {after:,}" * (before != after)
    return f"The site is changed by {' and '.join(changes)}{nodes}."


def _legend(comparison: Comparison) -> list[str]:
    lines = []
    if EASY_PLUS_PLUS in comparison.asked:
        lines.append("EASY++ is sjbf with last-two and the overrun rule `steps`.")
    learned = [each.policy_name for each in comparison.asked if each.estimator == "dcoral"]
    if planners := [policy for policy in learned if policy in ("easy", "sjbf", "conservative")]:
        quantile = comparison.provenance.quantile
        lines.append(f"Under {', '.join(planners)}, dcoral plans with its {quantile:g} quantile.")
    if comparison.window_s is not None:
        lines.append(f"boost reorders the queue within a window of {duration(comparison.window_s)}.")
    if comparison.subject.changes:
        lines.append(change_made(comparison))
    if idle := [each for each in comparison.asked if each.mode == "advisory" and each.estimator != "request"]:
        lines.append(
            f"In advisory mode, {idle[0].estimator_name} changes no schedule. Add --mode to act on it."
        )
    if comparison.sites and comparison.subject != comparison.baseline and comparison.repeats == 1:
        lines.append("Each was replayed once, so a small difference may be chance. --repeats 5 gives ranges.")
    if comparison.control:
        lines.append(f"The control is {comparison.subject.label} without learning.")
    elif comparison.subject.control not in comparison.schedules:
        lines.append("Add `--estimator request` to see the same policy without learning.")
    return lines
