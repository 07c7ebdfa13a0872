"""Replaying several policies and estimators on one log, and showing them side by side."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from coralq_backfill_sim import Schedule, replay
from coralq_backfill_sim.jitter import jittered
from coralq_cli.estimators import Estimators
from coralq_cli.output import duration, print_table, progress_bar, say
from coralq_cli.provenance import provenance
from coralq_common.files import write_csv
from coralq_workloads import Workload


@dataclass(frozen=True)
class Run:
    policy: str
    estimator: str
    overrun: str = "jump"

    @property
    def label(self) -> str:
        return "EASY++" if self == EASY_PLUS_PLUS else f"{self.policy}, {self.estimator}"


BASELINE = Run("easy", "request")
EASY_PLUS_PLUS = Run("sjbf", "last-two", "steps")


def standard_runs(overrun: str = "jump") -> list[Run]:
    boosts = [Run("boost", estimator, overrun) for estimator in ("request", "dcoral", "oracle")]
    return [Run("easy", "request", overrun), EASY_PLUS_PLUS, Run("easy", "dcoral", overrun), *boosts]


def simulate(
    workload: Workload,
    run: Run,
    estimators: Estimators,
    window_s: float | None,
    progress: Callable[[int, int], None] | None = None,
) -> Schedule:
    settings: dict[str, Any] = {"overrun": run.overrun, "window_s": window_s, "progress": progress}
    # These two learn nothing, so the kernel can have all their answers at once.
    if run.estimator in ("request", "oracle"):
        known = workload.clipped_runtime_s if run.estimator == "oracle" else None
        return replay(workload, run.policy, known, **settings)
    with estimators.open(run.estimator, workload) as estimator:
        return replay(workload, run.policy, estimator, **settings)


@dataclass(frozen=True)
class Comparison:
    workload: Workload
    estimators: Estimators
    window_s: float | None  # None when no run uses it.
    schedules: dict[Run, Schedule]

    def summary(self) -> dict[str, Any]:
        learned = any(run.estimator == "dcoral" for run in self.schedules)
        return provenance(self.workload, self.estimators if learned else None) | {
            "size": self.workload.size,
            "processors_inferred": self.workload.processors_inferred,
            "window_s": self.window_s,
            "runs": [asdict(run) | asdict(schedule.metrics()) for run, schedule in self.schedules.items()],
        }

    def write_schedules(self, path: Path) -> None:
        tables = [
            schedule.to_frame().assign(policy=run.policy, estimator=run.estimator)
            for run, schedule in self.schedules.items()
        ]
        write_csv(pd.concat(tables), path)

    def write_evalys(self, paths: Sequence[Path]) -> None:
        """evalys reads one schedule a file, so this takes a path for each run."""
        for path, schedule in zip(paths, self.schedules.values(), strict=True):
            schedule.to_evalys(path)


def compare(
    workload: Workload,
    runs: Sequence[Run],
    estimators: Estimators,
    window_s: float | None = None,
    jitter: int = 0,
) -> Comparison:
    """`window_s` defaults to the log's longest wait under EASY, before any `jitter` moves it."""
    easy = replay(workload)  # Also refuses a log that cannot be replayed, before any bar is drawn.
    if all(run.policy != "boost" for run in runs):
        window_s = None
    elif window_s is None:
        window_s = easy.metrics().max_wait_s
    schedules: dict[Run, Schedule] = {}
    nudged = jittered(workload, jitter)
    with progress_bar("Replaying") as show:

        def progress(done: int, jobs: int) -> None:
            show(len(schedules) * jobs + done, len(runs) * jobs)

        for run in runs:
            schedules[run] = simulate(nudged, run, estimators, window_s, progress)
    return Comparison(workload, estimators, window_s, schedules)


def print_comparison(comparison: Comparison) -> None:
    summary = comparison.summary()
    workload = comparison.workload
    inferred = " (the peak in use)" * workload.processors_inferred
    say(f"{workload.name}: {len(workload):,} jobs on {workload.processors:,} {workload.unit}{inferred}\n")
    headers = ["Mean\nwait", "Longest\nwait", "Wide jobs'\nwait", "Bounded\nslowdown", "Utili-\nsation"]
    rows = [
        [
            run.label,
            *(duration(figures[key]) for key in ("mean_wait_s", "max_wait_s", "wide_mean_wait_s")),
            f"{figures['mean_bounded_slowdown']:.1f}",
            f"{figures['utilisation']:.1%}",
            duration(figures["mae_s"]),
            f"{figures['underestimated_share']:.0%}",
        ]
        for run, figures in zip(comparison.schedules, summary["runs"], strict=True)
    ]
    print_table(["Policy, estimator", *headers, "MAE", "Under-\nestimated"], rows)
    say("\n".join(["", *_legend(comparison), *summary["notes"]]))


def _legend(comparison: Comparison) -> list[str]:
    runs, lines = list(comparison.schedules), []
    if EASY_PLUS_PLUS in runs:
        lines.append("EASY++ is sjbf with last-two and the overrun rule `steps`.")
    learned = [run.policy for run in runs if run.estimator == "dcoral"]
    if planners := [policy for policy in learned if policy not in ("boost", "fcfs")]:
        quantile = comparison.estimators.quantile
        lines.append(f"Under {', '.join(planners)}, dcoral plans with its {quantile:g} quantile.")
    if comparison.window_s is not None:
        lines.append(f"boost reorders the queue within a window of {duration(comparison.window_s)}.")
    if learned and all(run.estimator != "request" for run in runs):
        lines.append("Add `--estimator request` to see the same policy without learning.")
    return lines
