"""Choosing a site's mode: search on the log's first half, then test the winner on the second."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median
from typing import Any, Literal, TypeAlias

from coralq_backfill_sim import Metrics
from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError, option
from coralq_studies.estimators import EstimatorMaker, Estimators
from coralq_studies.fidelity import Fidelity, fidelity_of
from coralq_studies.names import check_names, name_of
from coralq_studies.provenance import Provenance, provenance
from coralq_studies.ranges import Range, ranges_of
from coralq_studies.replayer import MOST_REPEATS, Progress, Replayer, stage
from coralq_studies.variants import EASY, Variant
from coralq_workloads import Workload

MODES = ("priority", "soft-limit")
FEWEST_JOBS = 200
LEAST_GAIN = 0.05  # A smaller fall in slowdown is within a replay's noise.
_WINDOW_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # Of the longest wait under EASY.
_QUANTILES = (0.6, 0.75, 0.9)
_SEARCH_SEEDS = range(2)

Verdict: TypeAlias = Literal["helps", "no_gain", "over_limit", "gain_did_not_hold", "limit_did_not_hold"]
Ranges: TypeAlias = dict[str, Range | None]  # By the name of a field of `Metrics`.


@dataclass(frozen=True)
class Choice:
    """The daemon's settings. `advisory` changes no schedule, so it is plain EASY."""

    mode: str = "advisory"
    window_s: float | None = None
    quantile: float | None = None

    def variant(self, estimator: EstimatorMaker, overrun: str) -> Variant:
        mode = "priority" if self.mode == "priority" else None  # EASY plans with estimates as it is.
        return Variant("easy", estimator, overrun, mode=mode, window_s=self.window_s, quantile=self.quantile)


@dataclass(frozen=True)
class WaitLimit:
    """A limit on the longest wait: in seconds, or as a multiple of the baseline's on the same jobs."""

    value: float
    relative: bool

    @classmethod
    def parse(cls, text: str) -> "WaitLimit":
        number = text.strip().lower().rstrip("x×")
        if not number.replace(".", "", 1).isdecimal():
            return cls(parse_duration(text), relative=False)
        if number == text.strip():
            raise CoralQError(
                f"{option('max_wait', text)}: add a unit, as in 72h, or an x for a multiple, as in 1.25x."
            )
        return cls(float(number), relative=True)

    def seconds(self, baseline: Sequence[Metrics]) -> float:
        return self.value * median(run.max_wait_s for run in baseline) if self.relative else self.value


@dataclass(frozen=True)
class FirstHalf:
    jobs: int
    limit_s: float
    candidates: dict[Choice, Ranges]


@dataclass(frozen=True)
class SecondHalf:
    """`control` and `learned` are the best choice with requests and with the estimator, if there is one."""

    jobs: int
    limit_s: float
    replays: int
    baseline: Ranges
    control: Ranges | None
    learned: Ranges | None


@dataclass(frozen=True)
class Tuning:
    """Read `fidelity` first: unless `fidelity.forecast`, the verdict holds for the model and not the site."""

    fidelity: Fidelity
    verdict: Verdict
    choice: Choice  # `best` if the verdict is `helps`, and otherwise advisory.
    best: Choice | None  # Of the first half.
    first_half: FirstHalf
    second_half: SecondHalf
    estimator: str
    overrun: str
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        """What `coralq tune --json` prints, but for the lines to paste."""

        def plain(ranges: Ranges) -> dict[str, Any]:
            return {figure: found and asdict(found) for figure, found in ranges.items()}

        first, second = self.first_half, self.second_half
        runs = {"easy": second.baseline, "control": second.control, self.estimator: second.learned}
        return {
            "fidelity": asdict(self.fidelity),
            **self.provenance.summary(),
            "verdict": self.verdict,
            **asdict(self.choice),
            "best": self.best and asdict(self.best),
            "overrun": self.overrun,
            "first_half": {
                "jobs": first.jobs,
                "limit_s": first.limit_s,
                "candidates": [asdict(each) | plain(ranges) for each, ranges in first.candidates.items()],
            },
            "second_half": {
                "jobs": second.jobs,
                "limit_s": second.limit_s,
                "replays": second.replays,
                "runs": {name: plain(ranges) for name, ranges in runs.items() if ranges},
            },
        }


def tune(
    workload: Workload,
    *,
    estimator: EstimatorMaker = "dcoral",
    estimators: Estimators | None = None,
    modes: Sequence[str] | None = None,
    max_wait: str = "1.25x",
    seeds: int = 5,
    progress: Progress | None = None,
) -> Tuning:
    """Find the mode and settings with the lowest slowdown whose longest wait stays within `max_wait`.

    `max_wait` is a duration such as `72h`, or a multiple of the baseline's longest wait. `seeds` jittered
    replays test the winner. A PBS log gets PBS's rule for a job that outlives its soft limit, and by default
    only that mode, because PBS has no site factor.
    """
    pbs, limit = workload.format == "pbs", WaitLimit.parse(max_wait)
    modes, overrun = modes or (["soft-limit"] if pbs else MODES), "pbs" if pbs else "slurm"
    check_names("mode", modes, MODES)
    if not 2 <= seeds <= MOST_REPEATS:
        raise CoralQError(f"{option('seeds', seeds)}: give 2 to {MOST_REPEATS:,}.")
    estimators = estimators or Estimators()
    first, second = halves(workload)
    ((_, _, as_it_is),) = Replayer(workload).schedules([EASY], [0])

    search = Replayer(first, estimators)
    easy = search.metrics([EASY], _SEARCH_SEEDS)[EASY]
    choices = _choices(easy[0].max_wait_s, _QUANTILES if estimator == "dcoral" else [None])
    variants = {each: each.variant(estimator, overrun) for each in choices if each.mode in modes}
    searched = len(variants) * len(_SEARCH_SEEDS)
    found = search.metrics(
        list(variants.values()), _SEARCH_SEEDS, stage(progress, 0, searched, searched + seeds)
    )
    tried = {choice: found[variant] for choice, variant in variants.items()}
    gaining = [choice for choice in tried if _slowdown(tried[choice]) <= (1 - LEAST_GAIN) * _slowdown(easy)]
    allowed = [each for each in gaining if max(run.max_wait_s for run in tried[each]) <= limit.seconds(easy)]
    best = min(allowed, key=lambda choice: _slowdown(tried[choice]), default=None)

    test = [EASY, variants[best].control, variants[best].plain] if best else [EASY]
    runs = Replayer(second, estimators, past=first).metrics(
        test, range(seeds), stage(progress, searched, seeds, searched + seeds)
    )
    verdict = (
        verdict_of(runs[test[-1]], runs[EASY], limit) if best else "over_limit" if gaining else "no_gain"
    )
    control, learned = (ranges_of(runs[each]) for each in test[1:]) if best else (None, None)
    candidates = {each: ranges_of(repeats) for each, repeats in {Choice(): easy, **tried}.items()}
    return Tuning(
        fidelity_of(as_it_is),
        verdict,
        best if best and verdict == "helps" else Choice(),
        best,
        FirstHalf(len(first), limit.seconds(easy), candidates),
        SecondHalf(len(second), limit.seconds(runs[EASY]), seeds, ranges_of(runs[EASY]), control, learned),
        name_of(estimator),
        overrun,
        provenance(workload, estimators if estimator == "dcoral" else None, pooled=True),
    )


def halves(workload: Workload) -> tuple[Workload, Workload]:
    if len(workload) < FEWEST_JOBS:
        raise CoralQError(
            f"{workload.name}: {len(workload):,} usable jobs are too few to tune on; it takes {FEWEST_JOBS}. "
            "Export a longer period."
        )
    first = workload.head(len(workload) // 2)
    return first, replace(
        workload,
        jobs=workload.jobs.iloc[len(first) :].reset_index(drop=True),
        unfinished=workload.unfinished.iloc[len(first.unfinished) :].reset_index(drop=True),
        unstarted=workload.unstarted.iloc[len(first.unstarted) :].reset_index(drop=True),
    )


def verdict_of(learned: Sequence[Metrics], baseline: Sequence[Metrics], limit: WaitLimit) -> Verdict:
    """Whether a choice holds, on jobs that it was not chosen on. Both have one entry for each seed."""
    every_time = all(
        a.mean_bounded_slowdown < b.mean_bounded_slowdown for a, b in zip(learned, baseline, strict=True)
    )
    if not every_time or _slowdown(learned) > (1 - LEAST_GAIN) * _slowdown(baseline):
        return "gain_did_not_hold"
    within = median(run.max_wait_s for run in learned) <= limit.seconds(baseline)
    return "helps" if within else "limit_did_not_hold"


def _choices(longest_wait_s: float, quantiles: Sequence[float | None]) -> list[Choice]:
    windows = {_rounded(longest_wait_s * share) for share in _WINDOW_SHARES}
    priorities = [Choice("priority", window_s=window) for window in sorted(windows)]
    return priorities + [Choice("soft-limit", quantile=quantile) for quantile in quantiles]


def _rounded(seconds: float) -> float:
    unit = 3600 if seconds >= 3 * 3600 else 60
    return max(round(seconds / unit), 1) * unit


def _slowdown(runs: Sequence[Metrics]) -> float:
    return median(run.mean_bounded_slowdown for run in runs)
