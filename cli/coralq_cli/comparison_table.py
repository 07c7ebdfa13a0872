"""A comparison in the terminal."""

from collections.abc import Callable
from operator import itemgetter

from coralq_cli.fidelity_table import paragraph, print_fidelity, print_verdict
from coralq_cli.output import duration, print_table, say
from coralq_studies import Comparison, Variant
from coralq_studies.variants import EASY_PLUS_PLUS

_FIGURES = {
    "mean_wait_s": "Mean\nwait",
    "max_wait_s": "Longest\nwait",
    "wide_mean_wait_s": "Wide jobs'\nwait",
    "mean_bounded_slowdown": "Bounded\nslowdown",
    "utilisation": "Utili-\nsation",
    "mae_s": "MAE",
    "underestimated_share": "Under-\nestimated",
}
_FORMATS = {"mean_bounded_slowdown": ".1f", "utilisation": ".1%", "underestimated_share": ".0%"}


def print_comparison(comparison: Comparison) -> None:
    print_verdict(comparison.fidelity, comparison.provenance)
    workload = comparison.schedules[comparison.baseline].workload
    inferred = " (the peak in use)" * workload.processors_inferred
    say(f"{workload.name}: {len(workload):,} jobs on {workload.processors:,} {workload.unit}{inferred}\n")
    rows = [row for variant in comparison.metrics for row in _rows(comparison, variant)]
    print_table(["Policy, estimator", *_FIGURES.values()], rows)
    if legend := _legend(comparison):
        say("\n".join(["", *map(paragraph, legend)]))
    print_fidelity(comparison.fidelity, workload)


def _rows(comparison: Comparison, variant: Variant) -> list[list[str]]:
    """The first repeat, and under it the range of all."""
    found = {figure: comparison.values(variant, figure) for figure in _FIGURES}

    def cells(pick: Callable[[list[float]], float]) -> list[str]:
        return [_text(figure, pick(values)) if values else "-" for figure, values in found.items()]

    role = {comparison.baseline: " (baseline)", comparison.control: " (control)"}.get(variant, "")
    rows = [[variant.label + role * (len(comparison.metrics) > 1), *cells(itemgetter(0))]]
    if comparison.repeats > 1:
        rows += [[f"  least of {comparison.repeats}", *cells(min)], ["  greatest", *cells(max)]]
    return rows


def _text(figure: str, value: float) -> str:
    return format(value, _FORMATS[figure]) if figure in _FORMATS else duration(value)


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
    if comparison.control:
        lines.append(f"The control is {comparison.subject.label} without learning.")
    elif comparison.subject.control not in comparison.schedules:
        lines.append("Add `--estimator request` to see the same policy without learning.")
    return lines
