"""The HTML report of a coflow comparison."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from coralq_cli.coflow.comparison import Comparison
from coralq_cli.coflow.trace_facts import bins_table, describe_trace
from coralq_cli.reports.page import image_uri, write_page
from coralq_emulation.policies import POLICY_NAMES
from coralq_emulation.results import Run
from coralq_emulation.thresholds import THRESHOLDS
from coralq_emulation.traces.model import Trace
from coralq_emulation.units import MB

# The Okabe-Ito palette, which colour-blind readers can tell apart.
_PALETTE = ("#e69f00", "#999999", "#000000", "#56b4e9", "#009e73", "#d55e00", "#cc79a7")
COLOURS = dict(zip(POLICY_NAMES, _PALETTE, strict=True))
_CONTROLS = {"fair": "per-flow fairness", "aalo": "Aalo", "static": "fixed thresholds (static)"}


def write_report(path: Path, comparison: Comparison) -> None:
    write_page(
        path,
        "coflow.html",
        comparison=comparison,
        answer=_answer(comparison),
        trace=describe_trace(comparison.name, comparison.trace),
        bins=bins_table(comparison.trace),
        bars=image_uri(_normalised_figure(comparison)) if len(comparison.runs) > 1 else None,
        distribution=image_uri(distribution_figure(comparison.runs)),
        thresholds=thresholds_image(comparison.trace, comparison.runs),
    )


def _answer(comparison: Comparison) -> str:
    baseline = comparison.baseline
    answer = f"Under {baseline.policy}, a coflow takes {baseline.mean_cct_s:.4g} s on average."
    for run in comparison.summary()["runs"]:
        if run["policy"] in _CONTROLS and run["policy"] != baseline.policy:
            answer += (
                f" Under {_CONTROLS[run['policy']]}, it takes {run['normalised_mean_cct']:.2f}× as long."
            )
    return answer


def _normalised_figure(comparison: Comparison) -> Figure:
    """The paper's Figure 2(a)."""
    runs = [run for run in comparison.summary()["runs"] if run["policy"] != comparison.baseline.policy]
    labels = [*runs[0]["bins"], "All"]
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    width = 0.8 / len(runs)
    for axes, key, title in zip(panels, ("mean", "p95"), ("Mean", "95th percentile"), strict=True):
        for position, run in enumerate(runs):
            ratios = np.array([part[f"normalised_{key}_cct"] for part in (*run["bins"].values(), run)])
            places = np.arange(len(labels)) + (position + 0.5) * width - 0.4
            axes.bar(places, ratios - 1, width, bottom=1, label=run["policy"], color=COLOURS[run["policy"]])
        axes.axhline(1, color=COLOURS[comparison.baseline.policy], linewidth=1)
        axes.set(title=title, yscale="log", xticks=range(len(labels)), xticklabels=labels)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel(f"CCT ÷ {comparison.baseline.policy}'s")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def distribution_figure(runs: Sequence[Run]) -> Figure:
    """The paper's Figure 2(b), and the tail that decides the mean."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    whole, tail = figure.subplots(1, 2)
    for run in runs:
        whole.ecdf(run.cct_s, label=run.policy, color=COLOURS.get(run.policy))
        tail.ecdf(run.cct_s, complementary=True, color=COLOURS.get(run.policy))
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
