"""The charts that run along the log's time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from coralq_backfill_sim import Schedule
from coralq_backfill_sim.schedule import place
from coralq_cli.fidelity_table import window_words
from coralq_cli.reports.replay.look import (
    GREY,
    HALF,
    NARROW_IN,
    RECORDED,
    TEAL,
    WIDE_IN,
    colour,
    durations_on,
    legend,
)
from coralq_studies import Comparison
from coralq_studies.fidelity import MovingMean
from coralq_workloads import Workload

Floats = NDArray[np.float64]
_DAY_S = 86400
_POINTS = 150
_GANTT_STARTS = 500
_GANTT_LONGEST_S = 3 * _DAY_S
_WAITS_S = {0: "0", 600: "10 min", 3600: "1 h", 21600: "6 h", 86400: "1 d"}
_WAIT_COLOURS = ListedColormap(["#cfe8e4", "#7fbfb9", "#f2cf7e", "#df8a45", "#9c3b1c"])


def mean_level(begin_s: Floats, end_s: Floats, weights: Floats, edges_s: Floats) -> Floats:
    """The mean, between each two edges, of the total weight of the intervals that are open."""
    times_s = np.concatenate([begin_s, end_s])
    order = np.argsort(times_s, kind="stable")
    level = np.cumsum(np.concatenate([weights, -weights])[order])
    area = np.concatenate([[0], np.cumsum(level[:-1] * np.diff(times_s[order]))])
    return np.asarray(np.diff(np.interp(edges_s, times_s[order], area)) / np.diff(edges_s))


def load(comparison: Comparison, widths_in: Sequence[float]) -> Iterator[Figure]:
    """Utilisation above the queue's length, in a figure of each width."""
    workload, edges_s = comparison.workload, _edges_s(comparison)
    levels = {run: (_used(each, edges_s), _queue(each, edges_s)) for run, each in comparison.pair.items()}
    for width_in in widths_in:
        figure = Figure(figsize=(width_in, 4.2), layout="constrained")
        used, queued = figure.subplots(2, sharex=True)
        days = _time_axis(queued, workload, edges_s, width_in)
        for run, (utilisation, queue) in levels.items():
            look = {
                "color": colour(comparison, run),
                "linewidth": 2.4 if run == comparison.baseline else 1.1,
                "baseline": None,
            }
            used.stairs(utilisation, days, label=legend(run), **look)
            queued.stairs(queue, days, **look)
        used.set(ylim=(0, 1.03), ylabel="Utilisation")
        used.yaxis.set_major_formatter(PercentFormatter(1))
        queued.set(ylim=(0, None), ylabel="Jobs waiting")
        figure.legend(loc="outside upper center", ncols=2)
        yield figure


def gantt(comparison: Comparison, widths_in: Sequence[float]) -> Iterator[Figure]:
    """A busy stretch under the baseline and the subject, in a figure of each width."""
    workload, stretch_s = comparison.workload, _busy_stretch_s(comparison)
    pieces = {run: _pieces(schedule, stretch_s) for run, schedule in comparison.pair.items()}
    for width_in in widths_in:
        figure = Figure(figsize=(width_in, 1 + 2.1 * len(comparison.pair)), layout="constrained")
        panels = figure.subplots(len(comparison.pair), sharex=True, squeeze=False).ravel()
        days = _time_axis(panels[-1], workload, stretch_s, width_in)
        shades = ScalarMappable(BoundaryNorm(list(_WAITS_S), _WAIT_COLOURS.N, extend="max"), _WAIT_COLOURS)
        for axes, (run, schedule) in zip(panels, comparison.pair.items(), strict=True):
            rows, low, high = pieces[run]
            left, right = (np.interp(at[rows], stretch_s, days) for at in (schedule.start_s, schedule.end_s))
            corners: Any = np.transpose([(left, right, right, left), (low, low, high, high)])
            boxes = PolyCollection(
                corners,
                facecolors=shades.to_rgba(schedule.wait_s[rows]),
                edgecolors="#33414e",
                linewidths=0.2 if len(rows) < 5000 else 0,  # Outlines would hide thousands of small jobs.
            )
            axes.add_collection(boxes, autolim=False)
            axes.set(xlim=days, ylim=(0, schedule.workload.processors), title=legend(run))
            axes.set_ylabel(workload.unit[0].upper() + workload.unit[1:])
        place_of_key = "right" if width_in == WIDE_IN else "bottom"
        key = figure.colorbar(shades, ax=panels, location=place_of_key, label="The job's wait", aspect=30)
        key.set_ticks(list(_WAITS_S), labels=list(_WAITS_S.values()))
        yield figure


def moving_mean(workload: Workload, moving: MovingMean, without: MovingMean | None = None) -> Figure:
    """The recorded mean wait and the replayed one, over time. `without` is of a replay without CoralQ."""
    figure = Figure(figsize=HALF, layout="constrained")
    axes, until_s = figure.subplots(), np.array(moving.until_s)
    days = _time_axis(axes, workload, until_s, NARROW_IN)
    curves = [("recorded", RECORDED, moving.recorded_s), ("replayed", GREY, moving.replayed_s)]
    if without:
        curves[1:] = [("with CoralQ", TEAL, moving.replayed_s), ("without", GREY, without.replayed_s)]
    for label, shade, mean_s in curves:
        line = "o" if len(days) == 1 else "-" if shade == RECORDED else "--"
        axes.plot(days, np.maximum(mean_s, 60), line, color=shade, label=label, linewidth=2)
    # On a linear scale, one outage would flatten all the rest.
    axes.set(yscale="log", ylabel=f"Mean wait over {window_words(moving.window_s)}")
    low_s, high_s = axes.get_ylim()
    durations_on(axes.yaxis)
    axes.set_ylim(low_s / 3, high_s * 3)
    figure.legend(loc="outside upper center", ncols=len(curves))
    return figure


def _pieces(schedule: Schedule, stretch_s: Floats) -> NDArray[np.int64]:
    """Three rows, with a column for each box: its job, its first processor and the one after its last."""
    rows = np.flatnonzero((schedule.end_s > stretch_s[0]) & (schedule.start_s < stretch_s[1]))
    pieces = [(row, low, end) for row, ranges in place(schedule, rows) for low, end in ranges]
    return np.array(pieces, np.int64).reshape(-1, 3).T


def _busy_stretch_s(comparison: Comparison) -> Floats:
    """From where the baseline's queue is longest, for as long as a chart can show its jobs."""
    baseline, edges_s = comparison.schedules[comparison.baseline], _edges_s(comparison)
    busiest = np.argmax(_queue(baseline, edges_s))
    finer_s = np.linspace(edges_s[busiest], edges_s[busiest + 1], _POINTS + 1)
    queue = _queue(baseline, finer_s)
    begin_s = finer_s[np.argmax(queue >= queue.max() / 2)]  # As the queue builds up.
    starts_s = np.sort(baseline.start_s[baseline.start_s >= begin_s])
    end_s = starts_s[_GANTT_STARTS] if len(starts_s) > _GANTT_STARTS else edges_s[-1]
    shortest_s = min(4 * np.median(comparison.workload.clipped_runtime_s), edges_s[-1] - begin_s)
    return np.array([begin_s, begin_s + np.clip(max(end_s - begin_s, shortest_s), 1, _GANTT_LONGEST_S)])


def _edges_s(comparison: Comparison) -> Floats:
    first_s = comparison.workload.jobs["submit_s"].iloc[0]
    last_s = max(first_s + 1, *(schedule.end_s.max() for schedule in comparison.pair.values()))
    return np.asarray(np.linspace(first_s, last_s, _POINTS + 1))


def _used(schedule: Schedule, edges_s: Floats) -> Floats:
    size = schedule.workload.jobs["processors"].to_numpy(float) / (schedule.workload.processors or 1)
    return mean_level(schedule.start_s, schedule.end_s, size, edges_s)


def _queue(schedule: Schedule, edges_s: Floats) -> Floats:
    submit_s = schedule.workload.jobs["submit_s"].to_numpy()
    return mean_level(submit_s, schedule.start_s, np.ones(len(submit_s)), edges_s)


def _time_axis(axes: Axes, workload: Workload, times_s: Floats, width_in: float) -> Floats:
    """Label the axis with dates if the log has them, and return the times in its unit, days."""
    days = (times_s - times_s[0]) / _DAY_S
    first = workload.local_time(times_s[0])
    if first and workload.local_time(times_s[-1]):
        locator = AutoDateLocator(minticks=3, maxticks=10 if width_in == WIDE_IN else 7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return np.asarray(days + date2num(first.replace(tzinfo=None)))
    axes.set_xlabel("Days since the log began")
    return np.asarray(days + (times_s[0] - workload.jobs["submit_s"].iloc[0]) / _DAY_S)
