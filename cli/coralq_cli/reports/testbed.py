"""The HTML report of a testbed experiment."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from coralq_cli.coflow import emulate_tables
from coralq_cli.flag_names import with_flags
from coralq_cli.reports.coflow import colours_of, distribution_figure, thresholds_image
from coralq_cli.reports.page import image_uri, write_page
from coralq_emulation.testbed.experiment import Series
from coralq_emulation.testbed.session import Measurement
from coralq_emulation.thresholds import QUEUES
from coralq_emulation.units import MB
from coralq_studies.coflow.emulation_results import EmulationResults


def write_report(path: Path, results: EmulationResults) -> None:
    runs = [series.middle_run for series in results.measured]
    means = ", ".join(f"{series.mean_cct_s:.3f} s under {series.name}" for series in results.measured)
    write_page(
        path,
        "testbed.html",
        results=results,
        tables=emulate_tables,
        caveats=list(map(with_flags, results.caveats())),
        answer=f"On real TCP, a coflow takes on average {means}.",
        comparison=image_uri(_comparison_figure(results.measured)),
        distribution=image_uri(distribution_figure(runs)),
        bands=image_uri(_bands_figure(runs)),
        thresholds=thresholds_image(results.scaling.trace, runs),
    )


def _comparison_figure(all_series: Sequence[Series]) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    means, coflows = figure.subplots(1, 2, width_ratios=(3, 2))
    colours = colours_of([series.name for series in all_series])
    for place, series in enumerate(all_series):
        colour, first = colours[series.name], place == 0
        runs_s = [run.mean_cct_s for run in series.runs]
        means.bar(series.name, series.mean_cct_s, 0.6, color=colour)
        means.plot([place] * len(runs_s), runs_s, "k.", label="Each run" if first else None)
        means.hlines(
            series.predicted.mean_cct_s,
            place - 0.4,
            place + 0.4,
            "k",
            "--",
            label="Simulated" if first else "",
        )
        coflows.plot(series.predicted.cct_s, series.middle_run.cct_s, ".", color=colour, alpha=0.7)
    means.set_ylabel("Mean CCT (s)")
    means.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    coflows.set(xscale="log", yscale="log", xlabel="Simulated CCT (s)", ylabel="Measured CCT (s)")
    coflows.plot(coflows.get_ylim(), coflows.get_ylim(), color="#55616e", linewidth=0.8)
    coflows.grid(alpha=0.3)
    return figure


def _bands_figure(runs: Sequence[Measurement]) -> Figure:
    figure = Figure(figsize=(10, 1.3 + 0.4 * len(runs)), layout="constrained")
    axes = figure.subplots()
    labels = ["ACKs", *(f"Q{queue}" for queue in range(QUEUES))]
    colours = ["#bbbbbb", *colormaps["viridis"](np.linspace(0, 1, QUEUES))]
    sizes_mb = np.array([run.host_bytes for run in runs]) / MB
    lefts_mb = sizes_mb.cumsum(axis=1) - sizes_mb
    for label, colour, widths, lefts in zip(labels, colours, sizes_mb.T, lefts_mb.T, strict=True):
        axes.barh(
            [run.policy for run in runs], widths, left=lefts, color=colour, label=label, edgecolor="white"
        )
    axes.invert_yaxis()
    axes.set_xlabel("Sent by the hosts (MB)")
    figure.legend(
        loc="outside upper center", ncols=len(labels), frameon=False, columnspacing=1, handlelength=1
    )
    return figure
