"""Comparing variants on one log: each beside the baseline and its control, with a range."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coralq_backfill_sim import Metrics, Schedule
from coralq_common.errors import CoralQError, option
from coralq_common.files import write_csv
from coralq_studies.effects import Effects, effects_of
from coralq_studies.estimators import Estimators
from coralq_studies.fidelity import Fidelity, fidelity_of
from coralq_studies.provenance import Provenance, provenance
from coralq_studies.ranges import SLOWDOWN, Range, ranges_of, values_of
from coralq_studies.replayer import MOST_REPEATS, Progress, Replayer, stage
from coralq_studies.variants import EASY, Variant, standard_variants
from coralq_workloads import Workload

_LARGE_LOG_JOBS = 100_000


@dataclass(frozen=True, eq=False)
class Comparison:
    """`schedules` has the variants that were asked for, the baseline and the control.

    `metrics` has one entry a repeat for each of those. The first is that of `schedules`.
    """

    workload: Workload
    asked: tuple[Variant, ...]
    baseline: Variant
    subject: Variant  # What the comparison is about. It is the baseline only when nothing else was asked for.
    control: Variant | None  # The subject without learning, unless that is the baseline or the subject.
    schedules: dict[Variant, Schedule]
    metrics: dict[Variant, list[Metrics]]
    window_s: float | None  # boost's, if a variant uses it.
    provenance: Provenance

    @property
    def repeats(self) -> int:
        return len(self.metrics[self.baseline])

    @property
    def pair(self) -> dict[Variant, Schedule]:
        """The baseline and the subject."""
        return {variant: self.schedules[variant] for variant in (self.baseline, self.subject)}

    @cached_property
    def fidelity(self) -> Fidelity:
        """The baseline's waits against the recorded ones."""
        return fidelity_of(self.schedules[self.baseline])

    @cached_property
    def effects(self) -> Effects:
        """Who gains and who loses, from the baseline to the subject."""
        return effects_of(self.schedules[self.baseline], self.schedules[self.subject])

    def values(self, variant: Variant, figure: str) -> list[float]:
        """A field of `Metrics` in each repeat."""
        return values_of(self.metrics[variant.plain], figure)

    def ratios(self, variant: Variant, figure: str) -> list[float]:
        """To the baseline of the same repeat. Empty where either figure is absent, or the baseline's zero."""
        ours, baseline = self.values(variant, figure), self.values(self.baseline, figure)
        return np.divide(ours, baseline).tolist() if ours and baseline and all(baseline) else []

    def range(self, variant: Variant, figure: str = SLOWDOWN) -> Range | None:
        return Range.of(self.values(variant, figure))

    def summary(self) -> dict[str, Any]:
        """What `coralq replay --json` prints."""
        return {
            "fidelity": asdict(self.fidelity),
            **self.provenance.summary(),
            "size": self.workload.size,
            "processors_inferred": self.workload.processors_inferred,
            "window_s": self.window_s,
            "repeats": self.repeats,
            "runs": [self._run(variant) for variant in self.asked],
            "baseline": self._run(self.baseline),
            "control": self.control and self._run(self.control),
        }

    def _run(self, variant: Variant) -> dict[str, Any]:
        repeats = self.metrics[variant.plain]
        ranges = {figure: found and asdict(found) for figure, found in ranges_of(repeats).items()}
        return variant.summary() | asdict(repeats[0]) | ({"ranges": ranges} if self.repeats > 1 else {})

    def write_schedules(self, path: str | Path) -> None:
        """One row for each job and each variant that was asked for."""
        tables = [
            self.schedules[each.plain]
            .to_frame()
            .assign(policy=each.policy_name, estimator=each.estimator_name)
            for each in self.asked
        ]
        write_csv(pd.concat(tables), path)

    def write_evalys(self, paths: Sequence[Path]) -> None:
        """evalys reads one schedule a file, so this takes a path for each variant that was asked for."""
        for path, variant in zip(paths, self.asked, strict=True):
            self.schedules[variant.plain].to_evalys(path)


def compare(
    workload: Workload,
    variants: Iterable[Variant] | None = None,
    *,
    estimators: Estimators | None = None,
    repeats: int | None = None,
    window_s: float | None = None,
    jitter: int = 0,
    control: bool = True,
    progress: Progress | None = None,
) -> Comparison:
    """Replay `variants`, by default the standard ones, beside the baseline and the subject's control.

    Each is replayed `repeats` times: 5 by default, and 3 past 100,000 jobs. The first has the seed `jitter`,
    of which 0 is the log as it is, and the others the seeds after it. `window_s` is boost's, and defaults to
    the log's longest wait under EASY, before any jitter moves it. With `control=False`, the control is
    replayed only if it is among `variants`.
    """
    asked = tuple(dict.fromkeys(standard_variants() if variants is None else variants))
    if repeats is None:
        repeats = 5 if len(workload) <= _LARGE_LOG_JOBS else 3
    if not 1 <= repeats <= MOST_REPEATS:
        raise CoralQError(f"{option('repeats', repeats)}: give 1 to {MOST_REPEATS:,}.")
    estimators = estimators or Estimators()
    replayer, baseline = Replayer(workload, estimators), EASY
    # This also refuses a log that cannot be replayed, before any progress is shown.
    ((_, _, as_it_is),) = replayer.schedules([baseline], [jitter])
    if any(each.policy == "boost" and each.window_s is None for each in asked):
        if window_s is None:
            easy = (
                replayer.metrics([EASY], [0])[EASY][0] if jitter or baseline != EASY else as_it_is.metrics()
            )
            window_s = easy.max_wait_s
        replayer = replace(replayer, window_s=window_s)

    others = list(dict.fromkeys(each.plain for each in asked if each.plain != baseline))
    total = len(others) + 1 + (repeats - 1) * (len(others) + 2)  # With a control, which may be one of them.
    schedules = {baseline: as_it_is}
    for _, variant, schedule in replayer.schedules(others, [jitter], stage(progress, 0, len(others), total)):
        schedules[variant] = schedule
    metrics = {variant: [schedule.metrics()] for variant, schedule in schedules.items()}
    subject = _subject(metrics, baseline)
    if (unlearned := subject.control) not in schedules and control:
        ((_, _, schedules[unlearned]),) = replayer.schedules([unlearned], [jitter])
        metrics = {baseline: metrics[baseline], unlearned: [schedules[unlearned].metrics()], **metrics}
    seeds, done = range(jitter + 1, jitter + repeats), len(others) + 1
    for variant, more in replayer.metrics(
        list(metrics), seeds, stage(progress, done, total - done, total)
    ).items():
        metrics[variant] += more
    if progress:
        progress(total, total)
    learned = any(each.estimator == "dcoral" for each in asked)
    return Comparison(
        workload,
        asked,
        baseline,
        subject,
        unlearned if unlearned in schedules and unlearned not in (baseline, subject) else None,
        schedules,
        metrics,
        replayer.window_s,
        provenance(workload, estimators if learned else None, pooled=True),
    )


def _subject(metrics: dict[Variant, list[Metrics]], baseline: Variant) -> Variant:
    """The user's own class, or else what CoralQ would deploy. Picking the luckiest would flatter it."""
    others = [each for each in metrics if each != baseline]
    real = [each for each in others if each.estimator != "oracle"] or others
    own = [each for each in real if each.own]
    deployed = [each for each in real if (each.policy, each.estimator) == ("boost", "dcoral")]
    return min(
        own or deployed or real, key=lambda each: metrics[each][0].mean_bounded_slowdown, default=baseline
    )
