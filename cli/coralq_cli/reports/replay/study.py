"""The replays behind a report: the user's runs, what they are judged against, and their repeats."""

from dataclasses import dataclass, replace

import numpy as np

from coralq_backfill_sim import Metrics, Schedule
from coralq_backfill_sim.jitter import jittered
from coralq_cli.comparison import BASELINE, Comparison, Run, simulate
from coralq_cli.output import progress_bar
from coralq_workloads import Workload

_LARGE_LOG_JOBS = 100_000


@dataclass(frozen=True)
class Study:
    """`metrics` has one entry a repeat for each run. The first is of the log as it is, like `schedules`."""

    workload: Workload
    schedules: dict[Run, Schedule]
    metrics: dict[Run, list[Metrics]]
    subject: Run  # What the report is about. It is the baseline only when nothing else was asked for.
    control: Run | None  # The subject's policy without learning, unless that is the baseline.

    @property
    def repeats(self) -> int:
        return len(self.metrics[BASELINE])

    @property
    def pair(self) -> dict[Run, Schedule]:
        """The baseline and the subject."""
        return {run: self.schedules[run] for run in (BASELINE, self.subject)}

    def values(self, run: Run, figure: str) -> list[float]:
        values = (getattr(metrics, figure) for metrics in self.metrics[run])
        return [value for value in values if value is not None]

    def ratios(self, run: Run, figure: str) -> list[float]:
        """To the baseline of the same repeat. Empty where the baseline's figure is zero or absent."""
        ours, baseline = self.values(run, figure), self.values(BASELINE, figure)
        return np.divide(ours, baseline).tolist() if all(baseline) else []


def make_study(comparison: Comparison, repeats: int | None = None) -> Study:
    workload = comparison.workload
    repeats = repeats or (5 if len(workload) <= _LARGE_LOG_JOBS else 3)
    # A request is never outlived, so the overrun rule makes no other run of it.
    given = {
        Run(run.policy, run.estimator) if run.estimator == "request" else run: schedule
        for run, schedule in comparison.schedules.items()
    }
    subject = _subject(given)
    control = replace(BASELINE, policy=subject.policy)
    runs = list(dict.fromkeys([BASELINE, *([] if control in given else [control]), *given]))
    schedules, metrics = {}, {run: list[Metrics]() for run in runs}
    with progress_bar("Repeating for the report") as progress:
        for seed in range(repeats):
            nudged = jittered(workload, seed)
            for done, run in enumerate(runs, start=1):
                known = given.get(run) if seed == 0 else None
                schedule = known or simulate(nudged, run, comparison.estimators, comparison.window_s)
                if seed == 0:
                    schedules[run] = schedule
                metrics[run].append(schedule.metrics())
                progress(seed * len(runs) + done, repeats * len(runs))
    return Study(workload, schedules, metrics, subject, None if control in (BASELINE, subject) else control)


def _subject(schedules: dict[Run, Schedule]) -> Run:
    """What CoralQ would deploy, if it was run. Picking the luckiest of the runs would flatter it."""
    others = [run for run in schedules if run != BASELINE]
    real = [run for run in others if run.estimator != "oracle"] or others
    deployed = [run for run in real if (run.policy, run.estimator) == ("boost", "dcoral")]
    return min(
        deployed or real, key=lambda run: schedules[run].metrics().mean_bounded_slowdown, default=BASELINE
    )
