"""The learning curve of an M-DRL training run."""

from pathlib import Path

from matplotlib.figure import Figure

from coralq_cli.reports.coflow import COLOURS
from coralq_common.files import atomic_path
from coralq_emulation.mdrl.checkpoint import Record


def write_learning_curve(path: Path, record: Record) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    steps = [score.steps for score in record.curve]
    speedups = [score.speedup_over_aalo for score in record.curve]
    axes.plot(steps, speedups, marker="o", color=COLOURS["mdrl"], label=record.settings.algorithm.upper())
    axes.plot(record.best.steps, record.best.speedup_over_aalo, "k*", markersize=14, label="Kept")
    axes.axhline(record.static_speedup_over_aalo, color=COLOURS["static"], label="Fixed thresholds")
    axes.axhline(1, color=COLOURS["aalo"], label="Aalo")
    axes.set(xlabel="Steps", ylabel="Speed-up over Aalo in validation", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=130, metadata={"Software": None})
