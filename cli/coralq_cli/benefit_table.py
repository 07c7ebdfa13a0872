"""What `coralq benefit` found, as sentences and rows, for the terminal and the page."""

from coralq_cli.comparison_table import EFFECT_HEADERS, effect_rows
from coralq_cli.fidelity_table import paragraph, print_fidelity, print_verdict, site_remarks
from coralq_cli.output import duration, print_table, say
from coralq_cli.range_cells import CELL, HEADERS, cells, spread
from coralq_studies import Benefit
from coralq_studies.choices import LIGHT
from coralq_studies.ranges import SITE_FIGURES, ranges_of

FIGURE_HEADERS = ["", *(HEADERS[figure] for figure in SITE_FIGURES)]
GROUP_HEADERS = [*EFFECT_HEADERS[:2], "Without", "With CoralQ", "Change"]
_VERDICTS = {
    "helped": "CoralQ helped",
    "harmed": "CoralQ did harm",
    "unclear": "CoralQ made no clear difference",
}
_COSTS = {"max_wait_s": "the longest wait", "wide_mean_wait_s": "wide jobs' wait", LIGHT: "light users' wait"}


def print_benefit(benefit: Benefit) -> None:
    workload = benefit.without.workload
    print_verdict(benefit.fidelity, benefit.provenance)
    say(f"{paragraph(answer(benefit))}\n\n{paragraph(scope(benefit))}\n")
    print_table(FIGURE_HEADERS, figure_rows(benefit))
    say("\nWho gained and who lost, in the replay without jitter:\n")
    print_table(GROUP_HEADERS, effect_rows(benefit.effects, workload.unit))
    print_fidelity(benefit.fidelity, workload, "The replay with CoralQ")
    say("\n".join(map(paragraph, remarks(benefit))))


def answer(benefit: Benefit) -> str:
    opening = _VERDICTS[benefit.verdict]
    if not benefit.fidelity.forecast:
        opening = f"In this model, which may not be your site, {opening}"
    text = f"{opening}: it changed slowdown by {spread(benefit.ratio())}"
    if (wait := benefit.ratio("mean_wait_s")) and (saved := benefit.wait_saved_s):
        way = "less" if saved.median >= 0 else "more"
        text += f" and the mean wait by {spread(wait)}, or {duration(abs(saved.median))} {way} waiting in all"
    costs = [
        f"{name} by {spread(found)}" for figure, name in _COSTS.items() if (found := benefit.ratio(figure))
    ]
    return f"{text}." + f" It changed {', '.join(costs)}." * bool(costs)


def scope(benefit: Benefit) -> str:
    workload = benefit.without.workload
    first, last = map(workload.local_time, benefit.period_s)
    dates = f", from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}" if first and last else ""
    counts = {"a site factor": benefit.jobs_with_factor, "a soft limit": benefit.jobs_with_soft_limit}
    had = " and ".join(f"{count:,} had {what}" for what, count in counts.items() if count)
    return (
        f"{len(workload):,} jobs of {workload.name}{dates}, on {benefit.sites.as_it_is.name}; {had}. Figures "
        f"are the median and the range of {benefit.repeats} jittered replays. The range is the replay's own "
        "noise, and does not cover its error."
    )


def figure_rows(benefit: Benefit) -> list[list[str]]:
    ratios = (benefit.ratio(figure) for figure in SITE_FIGURES)
    return [
        ["recorded", *cells(ranges_of([benefit.recorded], SITE_FIGURES))],
        ["replayed with CoralQ", *cells(ranges_of(benefit.metrics_with, SITE_FIGURES), ranges=True)],
        ["replayed without", *cells(ranges_of(benefit.metrics_without, SITE_FIGURES), ranges=True)],
        ["change", *(spread(ratio, CELL) for ratio in ratios)],
    ]


def remarks(benefit: Benefit) -> list[str]:
    errors = benefit.fidelity.log_error, benefit.fidelity_without.log_error
    lines = ["The log error is {:.2f} with CoralQ in the replay, and {:.2f} without.".format(*errors)]
    return lines + site_remarks(benefit.sites, benefit.fidelity)
