"""Comparing variants on one log: each beside the baseline and its control, with a range."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from coralq_backfill_sim import Metrics, Schedule
from coralq_common.errors import CoralQError, option
from coralq_common.files import write_csv
from coralq_studies.effects import Effects, effects_of
from coralq_studies.estimators import Estimators
from coralq_studies.fidelity import Fidelity, fidelity_of
from coralq_studies.provenance import Provenance, provenance_of_replays
from coralq_studies.ranges import SLOWDOWN, Range, plain, ranges_of, ratios_of, values_of
from coralq_studies.replayer import MOST_REPEATS, Progress, Replayer, stage
from coralq_studies.sites import Sites, left_out_of, load_sites, not_modelled_of
from coralq_studies.variants import ACTING_MODES, EASY, SITE_AS_IT_IS, Variant, standard_variants
from coralq_workloads import Workload

if TYPE_CHECKING:
    from coralq_backfill_sim.site import Site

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
    sites: Sites | None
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
        return fidelity_of(self.schedules[self.baseline], site_given=self.sites is not None)

    @cached_property
    def effects(self) -> Effects:
        """Who gains and who loses, from the baseline to the subject."""
        return effects_of(self.schedules[self.baseline], self.schedules[self.subject])

    @property
    def not_modelled(self) -> list[str]:
        return not_modelled_of(self.sites)

    def values(self, variant: Variant, figure: str) -> list[float]:
        """A field of `Metrics` in each repeat."""
        return values_of(self.metrics[variant.plain], figure)

    def ratios(self, variant: Variant, figure: str) -> list[float]:
        """To the baseline of the same repeat. Empty where either figure is absent, or the baseline's zero."""
        return ratios_of(self.metrics[variant.plain], self.metrics[self.baseline], figure)

    def range(self, variant: Variant, figure: str = SLOWDOWN) -> Range | None:
        return Range.of(self.values(variant, figure))

    def summary(self) -> dict[str, Any]:
        """What `coralq replay --json` prints."""
        machine, inference = self.schedules[self.baseline].workload, self.sites and self.sites.inference
        return {
            "fidelity": asdict(self.fidelity),
            **self.provenance.summary(),
            "size": self.workload.size,
            "processors_inferred": machine.processors_inferred,
            "site": self.sites.as_it_is.name if self.sites else None,
            "not_modelled": self.not_modelled,
            "inferred": inference.summary() if inference else None,
            "window_s": self.window_s,
            "repeats": self.repeats,
            "runs": [self._run(variant) for variant in self.asked],
            "baseline": self._run(self.baseline),
            "control": self.control and self._run(self.control),
            "effects": asdict(self.effects) if self.sites and self.subject != self.baseline else None,
        }

    def _run(self, variant: Variant) -> dict[str, Any]:
        repeats = self.metrics[variant.plain]
        ranges = plain(ranges_of(repeats))
        left_out = {"left_out": [asdict(each) for each in left_out_of(self.schedules[variant.plain])]}
        return (
            variant.summary()
            | asdict(repeats[0])
            | left_out
            | ({"ranges": ranges} if self.repeats > 1 else {})
        )

    def write_schedules(self, path: str | Path) -> None:
        """One row for each job and each variant that was asked for."""
        tables = [
            self.schedules[each.plain]
            .to_frame()
            .assign(policy=each.policy_name, estimator=each.estimator_name)
            .assign(**({"mode": each.mode} if self.sites else {}))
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
    site: "Site | str | Path | None" = None,
    infer: bool = False,
    estimators: Estimators | None = None,
    repeats: int | None = None,
    window_s: float | None = None,
    jitter: int = 0,
    control: bool = True,
    progress: Progress | None = None,
) -> Comparison:
    """Replay `variants`, by default the standard ones, beside the baseline and the subject's control.

    The baseline is EASY with requests. With `site`, a slurm.conf or an exported folder, it is that site as it
    is, and the standard variants are the daemon's modes. `infer` takes outages, caps and holds from the log.

    Each is replayed `repeats` times: 5 by default, and 3 past 100,000 jobs. The first has the seed `jitter`,
    of which 0 is the log as it is, and the others the seeds after it. `window_s` is boost's, and defaults to
    the log's longest wait under EASY, before any jitter moves it. With `control=False`, the control is
    replayed only if it is among `variants`.
    """
    if variants is None:
        variants = standard_variants() if site is None else ACTING_MODES
    asked = tuple(dict.fromkeys(variants))
    if infer and site is None:
        raise CoralQError(f"{option('infer')} adds to a site. Give one with {option('site')}.")
    if repeats is None:
        repeats = 5 if len(workload) <= _LARGE_LOG_JOBS else 3
    if not 1 <= repeats <= MOST_REPEATS:
        raise CoralQError(f"{option('repeats', repeats)}: give 1 to {MOST_REPEATS:,}.")
    estimators = estimators or Estimators()
    sites = None if site is None else load_sites(workload, site, [each.changes for each in asked], infer)
    replayer, baseline = Replayer(workload, estimators, sites=sites), SITE_AS_IT_IS if sites else EASY
    others = list(dict.fromkeys(each.plain for each in asked if each.plain != baseline))
    done = len(others) + 1
    total = done + (repeats - 1) * (done + 1)  # With a control, which may be one of them.
    ((_, _, as_it_is),) = replayer.schedules([baseline], [jitter], stage(progress, 0, 1, total))
    if any(each.policy == "boost" and each.window_s is None for each in asked):
        if window_s is None and baseline == EASY and not jitter:
            window_s = float(as_it_is.wait_s.max())
        elif window_s is None:
            window_s = replayer.metrics([EASY], [0])[EASY][0].max_wait_s
        replayer = replace(replayer, window_s=window_s)

    schedules, wide_of = {baseline: as_it_is}, as_it_is.workload.processors
    for _, variant, schedule in replayer.schedules(others, [jitter], stage(progress, 1, len(others), total)):
        schedules[variant] = schedule
    metrics = {variant: [schedule.metrics(wide_of)] for variant, schedule in schedules.items()}
    subject = _subject(metrics, baseline)
    if (unlearned := subject.control) not in schedules and control:
        ((_, _, schedules[unlearned]),) = replayer.schedules([unlearned], [jitter])
        metrics = {baseline: metrics[baseline], unlearned: [schedules[unlearned].metrics(wide_of)], **metrics}
    seeds, rest = range(jitter + 1, jitter + repeats), stage(progress, done, total - done, total)
    for variant, more in replayer.metrics(list(metrics), seeds, rest, wide_of).items():
        metrics[variant] += more
    if progress:
        progress(total, total)
    return Comparison(
        workload,
        asked,
        baseline,
        subject,
        unlearned if unlearned in schedules and unlearned not in (baseline, subject) else None,
        schedules,
        metrics,
        replayer.window_s,
        sites,
        provenance_of_replays(workload, schedules, estimators, sites),
    )


def _subject(metrics: dict[Variant, list[Metrics]], baseline: Variant) -> Variant:
    """The user's own class, or else what CoralQ would deploy. Picking the luckiest would flatter it."""
    others = [each for each in metrics if each != baseline]
    real = [each for each in others if each.estimator != "oracle"] or others
    own = [each for each in real if each.own]
    deployed = [
        each
        for each in real
        if each.estimator == "dcoral" and (each.policy == "boost" or each.mode == "priority")
    ]
    return min(
        own or deployed or real, key=lambda each: metrics[each][0].mean_bounded_slowdown, default=baseline
    )
