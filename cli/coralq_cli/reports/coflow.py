"""The HTML report of a coflow comparison."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from coralq_cli.coflow import simulate_tables
from coralq_cli.coflow.tables import bins_table
from coralq_cli.reports.page import image_uri, write_page
from coralq_emulation.policies import NAMED
from coralq_emulation.results import Run
from coralq_emulation.thresholds import THRESHOLDS
from coralq_emulation.traces.model import Trace
from coralq_emulation.units import MB
from coralq_studies.coflow.comparison import TraceComparison
from coralq_studies.coflow.paired import PairedComparison

# The Okabe-Ito palette, which colour-blind readers can tell apart, and then some of Paul Tol's.
_PALETTE = (
    *("#e69f00", "#999999", "#000000", "#56b4e9", "#009e73", "#d55e00", "#cc79a7", "#0072b2"),
    *("#999933", "#882255", "#44aa99", "#ddcc77", "#332288"),
)
_OWN_PALETTE = ("#ee3377", "#33bbee", "#663333", "#aa4499")
COLOURS = dict(zip(NAMED, _PALETTE, strict=True))
_CONTROLS = {"fair": "per-flow fairness", "aalo": "Aalo", "static": "fixed thresholds (static)"}


def colours_of(names: Sequence[str]) -> dict[str, str]:
    own = cycle(_OWN_PALETTE)
    return {name: COLOURS.get(name) or next(own) for name in names}


def write_paired_report(path: Path, paired: PairedComparison) -> None:
    others = [name for name in paired.mean_cct_s if name != paired.baseline]
    gains = ", ".join(f"{name} {paired.speedup(name)}" for name in others)
    write_page(
        path,
        "coflow_paired.html",
        paired=paired,
        tables=simulate_tables,
        answer=f"Speed-up of the mean CCT over {paired.baseline}: {gains}." if others else "",
        speedups=image_uri(_speedups_figure(paired, others)) if others else None,
    )


def _speedups_figure(paired: PairedComparison, policies: Sequence[str]) -> Figure:
    figure = Figure(figsize=(10, 1.2 + 0.4 * len(policies)), layout="constrained")
    axes = figure.subplots()
    for row, (name, colour) in enumerate(colours_of(policies).items()):
        ratios = paired.mean_cct_s[paired.baseline] / np.maximum(paired.mean_cct_s[name], 1e-12)
        axes.plot(ratios, np.full(ratios.size, row), "o", color=colour, alpha=0.35)
        axes.errorbar(paired.speedup(name).mean, row, xerr=paired.speedup(name).error, fmt="k|", capsize=5)
    axes.axvline(1, color="#55616e", linewidth=0.8)
    axes.set(xlabel=f"Speed-up over {paired.baseline}", yticks=range(len(policies)), yticklabels=policies)
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    return figure


def write_report(path: Path, comparison: TraceComparison) -> None:
    write_page(
        path,
        "coflow.html",
        comparison=comparison,
        answer=_answer(comparison),
        tables=simulate_tables,
        bins=bins_table(comparison.facts),
        bars=image_uri(_normalised_figure(comparison)) if len(comparison.runs) > 1 else None,
        distribution=image_uri(distribution_figure(comparison.runs)),
        thresholds=thresholds_image(comparison.trace, comparison.runs),
    )


def _answer(comparison: TraceComparison) -> str:
    baseline = comparison.baseline
    answer = f"Under {baseline.policy}, a coflow takes {baseline.mean_cct_s:.4g} s on average."
    for policy, figures in comparison.overall.items():
        if policy in _CONTROLS and policy != baseline.policy:
            answer += f" Under {_CONTROLS[policy]}, it takes {figures.normalised_mean_cct:.2f}× as long."
    return answer


def _normalised_figure(comparison: TraceComparison) -> Figure:
    """The paper's Figure 2(a)."""
    colours, baseline = colours_of(list(comparison.overall)), comparison.baseline.policy
    policies = [policy for policy in colours if policy != baseline]
    labels = [*comparison.by_bin[baseline], "All"]
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    width = 0.8 / len(policies)
    for axes, key, title in zip(panels, ("mean", "p95"), ("Mean", "95th percentile"), strict=True):
        for position, policy in enumerate(policies):
            parts = (*comparison.by_bin[policy].values(), comparison.overall[policy])
            ratios = np.array([getattr(part, f"normalised_{key}_cct") for part in parts])
            places = np.arange(len(labels)) + (position + 0.5) * width - 0.4
            axes.bar(places, ratios - 1, width, bottom=1, label=policy, color=colours[policy])
        axes.axhline(1, color=colours[baseline], linewidth=1)
        axes.set(title=title, yscale="log", xticks=range(len(labels)), xticklabels=labels)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel(f"CCT ÷ {comparison.baseline.policy}'s")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def distribution_figure(runs: Sequence[Run]) -> Figure:
    """The paper's Figure 2(b), and the tail that decides the mean."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    whole, tail = figure.subplots(1, 2)
    colours = colours_of([run.policy for run in runs])
    for run in runs:
        whole.ecdf(run.cct_s, label=run.policy, color=colours[run.policy])
        tail.ecdf(run.cct_s, complementary=True, color=colours[run.policy])
    whole.set(xscale="log", xlabel="CCT (s)", ylabel="Share of coflows that are faster")
    tail.set(xscale="log", yscale="log", xlabel="CCT (s)", ylabel="Share of coflows that are slower")
    for axes in (whole, tail):
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def thresholds_image(trace: Trace, runs: Sequence[Run]) -> str | None:
    """The thresholds over time, if any of the runs had queues."""
    with_queues = [run for run in runs if run.threshold_changes]
    arrivals_s = np.array([coflow.arrival_s for coflow in trace.coflows])
    end_s = max(float((arrivals_s + run.cct_s).max()) for run in runs)
    return image_uri(_thresholds_figure(with_queues, end_s)) if with_queues else None


def _thresholds_figure(runs: Sequence[Run], end_s: float) -> Figure:
    """One panel for each run, with a line for each threshold. A run that changes them gets more room."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    widths = [4 if len(run.threshold_changes) > 1 else 1 for run in runs]
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False, width_ratios=widths)[0]
    colours = colormaps["viridis"](np.linspace(0, 0.9, THRESHOLDS))
    for axes, run in zip(panels, runs, strict=True):
        times_s = [*(change.time_s for change in run.threshold_changes), end_s]
        sizes_mb = np.full((len(times_s), THRESHOLDS), np.nan)
        for row, change in zip(sizes_mb, (*run.threshold_changes, run.threshold_changes[-1]), strict=True):
            row[: len(change.thresholds_bytes)] = np.array(change.thresholds_bytes) / MB
        for line, colour in zip(sizes_mb.T, colours, strict=True):
            axes.step(times_s, line, where="post", color=colour, linewidth=1)
        axes.set(title=run.policy, yscale="log", xlabel="Time (s)")
    panels[0].set_ylabel("Threshold (MB)")
    return figure
