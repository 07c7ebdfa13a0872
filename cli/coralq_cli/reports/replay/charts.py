"""A report's pictures. No text from the log is drawn in them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from coralq_backfill_sim import Schedule
from coralq_cli.output import duration
from coralq_cli.reports.page import image_uri
from coralq_cli.reports.replay import timelines
from coralq_cli.reports.replay.look import (
    COSTLY,
    GREY,
    HALF,
    NARROW_IN,
    RECORDED,
    STYLE,
    TEAL,
    WIDE_IN,
    colour,
    durations_on,
    legend,
)
from coralq_cli.reports.replay.wording import FIGURES
from coralq_studies import Comparison
from coralq_studies.effects import Group, paired_waits

_MOVES_S = {600: "10 min", 3600: "1 h", 21600: "6 h", 86400: "1 d"}


def draw_all(comparison: Comparison) -> dict[str, Any]:
    """`data:` addresses by name. A chart that spans the page comes twice: wide, and narrow for phones."""
    with mpl.rc_context(STYLE):
        widths = (WIDE_IN, NARROW_IN)
        drawn: dict[str, Any] = {
            "requests": image_uri(_requests(comparison)),
            "used": image_uri(_used(comparison)),
            "by_size": image_uri(
                _waits(comparison, comparison.effects.by_size, f"size in {comparison.workload.unit}")
            ),
            "by_runtime": image_uri(_waits(comparison, comparison.effects.by_runtime, "runtime")),
            "load": [image_uri(figure) for figure in timelines.load(comparison, widths)],
            "gantt": [image_uri(figure) for figure in timelines.gantt(comparison, widths)],
        }
        if comparison.subject != comparison.baseline:
            drawn["policies"] = [image_uri(_policies(comparison, width)) for width in widths]
            drawn["moves"] = image_uri(moves(*comparison.pair.values()))
        if moving := comparison.fidelity.moving_mean:
            drawn["recorded"] = image_uri(_recorded(comparison))
            drawn["moving_mean"] = image_uri(timelines.moving_mean(comparison.workload, moving))
        return drawn


def _half_page() -> tuple[Figure, Axes]:
    figure = Figure(figsize=HALF, layout="constrained")
    return figure, figure.subplots()


def _requests(comparison: Comparison) -> Figure:
    figure, axes = _half_page()
    request_s = np.maximum(comparison.workload.jobs["request_s"].to_numpy(), 1)
    runtime_s = np.maximum(comparison.workload.clipped_runtime_s, 1)
    top_s = max(request_s.max() * 1.5, 100)
    edges = np.geomspace(1, top_s, 45)
    counts = np.histogram2d(runtime_s, request_s, [edges, edges])[0]
    mesh = axes.pcolormesh(edges, edges, counts, norm=LogNorm(0.5, max(counts.max(), 10)), cmap="GnBu")
    axes.plot([1, top_s], [1, top_s], color=GREY, linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="Request", ylabel="Runtime")
    durations_on(axes.xaxis)
    durations_on(axes.yaxis)
    axes.set(xlim=(max(min(request_s.min() / 2, 40), 1), top_s), ylim=(1, top_s))
    figure.colorbar(mesh, label="Jobs", format="{x:,.0f}")
    return figure


def _used(comparison: Comparison) -> Figure:
    figure, axes = _half_page()
    used = comparison.workload.clipped_runtime_s / comparison.workload.jobs["request_s"].to_numpy()
    counts, edges = np.histogram(used, 20, (0, 1))
    axes.bar(edges[:-1], counts / len(used), 0.046, align="edge", color=TEAL)
    axes.set(xlabel="Share of its request that a job used", ylabel="Jobs")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    return figure


def _policies(comparison: Comparison, width_in: float) -> Figure:
    runs = [run for run in comparison.metrics if run != comparison.baseline]
    rows = 1 if width_in == WIDE_IN else 2
    figure = Figure(figsize=(width_in, rows * (0.9 + 0.28 * len(runs))), layout="constrained")
    panels = figure.subplots(rows, len(FIGURES) // rows, sharey=True, squeeze=False).ravel()
    for axes, (name, title) in zip(panels, FIGURES.items(), strict=True):
        axes.axvline(1, color=GREY, linewidth=1)
        top = 1.0
        for place, run in enumerate(runs):
            if ratios := comparison.ratios(run, name):
                shade = TEAL if run == comparison.subject else GREY
                axes.plot([min(ratios), max(ratios)], [place, place], color=shade, linewidth=5, alpha=0.4)
                axes.plot(ratios[0], place, "o", color=shade, markersize=5)
                top = max(top, *ratios)
        axes.set(title=title, xlim=(0, top * 1.1), ylim=(len(runs) - 0.5, -0.5))
        axes.set_yticks(range(len(runs)), [legend(run) for run in runs])
        axes.locator_params(axis="x", nbins=4)
    figure.supxlabel("Ratio to the baseline; lower is better", fontsize="medium")
    return figure


def _waits(comparison: Comparison, groups: Sequence[Group], title: str) -> Figure:
    figure, axes = _half_page()
    columns = [each.before_s for each in groups], [each.after_s for each in groups]
    height = 0.8 / len(comparison.pair)
    for number, (run, waits_s) in enumerate(zip(comparison.pair, columns, strict=False)):
        places = np.arange(len(waits_s)) + (number + 0.5) * height - 0.4
        bars = axes.barh(places, waits_s, height, color=colour(comparison, run), label=legend(run))
        axes.bar_label(bars, [duration(wait_s) for wait_s in waits_s], padding=3, fontsize="small")
    axes.set_yticks(
        range(len(groups)), [f"{each.name}\n{each.jobs:,} jobs" for each in groups], fontsize="small"
    )
    longest_s = max([*columns[0], *columns[1]], default=0)
    axes.set(xticks=[], xlim=(0, 1.22 * longest_s or 1), xlabel=f"Mean wait, by {title}")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def moves(before: Schedule, after: Schedule) -> Figure:
    figure, axes = _half_page()
    moved_s = paired_waits(before, after)["moved_s"].to_numpy()
    names = list(_MOVES_S.values())
    spans = [f"{low} – {high}" for low, high in pairwise(names)] + [f"over {names[-1]}"]
    labels = [
        *(f"{span} earlier" for span in spans[::-1]),
        f"within {names[0]}",
        *(f"{span} later" for span in spans),
    ]
    steps = np.searchsorted(list(_MOVES_S), np.abs(moved_s)) * np.sign(moved_s).astype(int) + len(spans)
    shares = np.bincount(steps, minlength=len(labels)) / max(len(steps), 1)
    bars = axes.barh(labels, shares, color=[TEAL] * len(spans) + [GREY] + [COSTLY] * len(spans))
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize="small")
    axes.set(xticks=[], xlim=(0, shares.max() * 1.2 or 1), xlabel="Jobs, by how far their start moves")
    axes.invert_yaxis()
    return figure


def _recorded(comparison: Comparison) -> Figure:
    figure, axes = _half_page()
    baseline = comparison.schedules[comparison.baseline]
    recorded_s = baseline.workload.jobs["wait_s"].to_numpy()
    known = ~np.isnan(recorded_s)
    curves = [("recorded", RECORDED, recorded_s), ("replayed", GREY, baseline.wait_s)]
    limits_s = np.geomspace(1, max(100, *(wait_s[known].max() for *_, wait_s in curves)), 200)
    for label, shade, wait_s in curves:
        within = np.searchsorted(np.sort(wait_s[known]), limits_s, side="right") / known.sum()
        axes.plot(limits_s, within, "-" if shade == RECORDED else "--", color=shade, label=label, linewidth=2)
    axes.set(xscale="log", ylim=(0, 1.02), xlabel="Wait", ylabel="Jobs that waited no longer")
    durations_on(axes.xaxis)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=2)
    return figure
