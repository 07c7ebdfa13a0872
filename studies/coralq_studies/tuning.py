"""Choosing a site's mode: search on the log's first half, then test the winner on the second."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, Literal, TypeAlias

from coralq_backfill_sim import Metrics
from coralq_common.errors import CoralQError, option
from coralq_studies import site_search
from coralq_studies.choices import Choice as Choice
from coralq_studies.choices import Trials, gains, surely_gains
from coralq_studies.choices import WaitLimit as WaitLimit
from coralq_studies.estimators import EstimatorMaker, Estimators
from coralq_studies.fidelity import Fidelity, fidelity_of
from coralq_studies.names import check_names, name_of
from coralq_studies.provenance import Provenance, provenance_of_replays
from coralq_studies.ranges import FIGURES, SITE_FIGURES, Range, plain, ranges_of
from coralq_studies.replayer import MOST_REPEATS, Progress, Replayer
from coralq_studies.sites import Sites, load_sites, not_modelled_of
from coralq_studies.variants import EASY, SITE_AS_IT_IS
from coralq_workloads import Workload

MODES = ("priority", "soft-limit")
FEWEST_JOBS = 200
_WINDOW_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # Of the longest wait under EASY.
_QUANTILES = (0.6, 0.75, 0.9)
_SEARCH_SEEDS = range(2)

Verdict: TypeAlias = Literal[
    "helps", "control_helps", "no_gain", "over_limit", "gain_did_not_hold", "limit_did_not_hold"
]
Ranges: TypeAlias = dict[str, Range | None]  # By the name of a field of `Metrics`.


@dataclass(frozen=True)
class FirstHalf:
    jobs: int
    limit_s: float
    light_limit_s: float | None
    candidates: dict[Choice, Ranges]


@dataclass(frozen=True)
class Tested:
    choice: Choice
    ranges: Ranges
    verdict: Verdict  # Against the baseline alone.


@dataclass(frozen=True)
class SecondHalf:
    """`learned` is the best choice, `control` that from requests, and `slurm_conf` the best plain change."""

    jobs: int
    limit_s: float
    light_limit_s: float | None
    replays: int
    baseline: Ranges
    slurm_conf: Tested | None
    control: Tested | None
    learned: Tested | None


@dataclass(frozen=True)
class Tuning:
    """Read `fidelity` first: unless `fidelity.forecast`, the verdict holds for the model and not the site."""

    fidelity: Fidelity
    verdict: Verdict
    choice: Choice  # `best` if the verdict is `helps`, a control if `control_helps`, and otherwise no change.
    best: Choice | None  # Of the first half.
    first_half: FirstHalf
    second_half: SecondHalf
    estimator: str
    overrun: str
    sites: Sites | None
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        """What `coralq tune --json` prints, but for the lines to paste."""
        first, second, sites = self.first_half, self.second_half, self.sites
        tests = {"slurm_conf": second.slurm_conf, "control": second.control, self.estimator: second.learned}
        runs = {
            name: plain(each.ranges) | {"verdict": each.verdict, "choice": each.choice.summary()}
            for name, each in tests.items()
            if each
        }
        return {
            "fidelity": asdict(self.fidelity),
            **self.provenance.summary(),
            "site": sites and sites.as_it_is.name,
            "not_modelled": not_modelled_of(sites),
            "inferred": sites and sites.inference and sites.inference.summary(),
            "verdict": self.verdict,
            **self.choice.summary(),
            "best": self.best and self.best.summary(),
            "overrun": self.overrun,
            "first_half": vars(first)
            | {"candidates": [each.summary() | plain(ranges) for each, ranges in first.candidates.items()]},
            "second_half": {
                "jobs": second.jobs,
                "limit_s": second.limit_s,
                "light_limit_s": second.light_limit_s,
                "replays": second.replays,
                "runs": {"baseline" if sites else "easy": plain(second.baseline), **runs},
            },
        }


def tune(
    workload: Workload,
    *,
    site: str | Path | None = None,
    infer: bool = False,
    estimator: EstimatorMaker = "dcoral",
    estimators: Estimators | None = None,
    modes: Sequence[str] | None = None,
    max_wait: str = "1.25x",
    max_light_wait: str | None = None,
    seeds: int = 5,
    progress: Progress | None = None,
) -> Tuning:
    """Find the mode and settings with the lowest slowdown whose waits stay within the limits.

    With `site`, a slurm.conf or an exported folder, the baseline is that site as it is, changes to slurm.conf
    are searched too, and a control that does as well is the choice. Without, it is EASY on one pool.

    `max_wait` limits the longest wait, and `max_light_wait` the light users' mean wait, with a site by
    default to `1.1x`. Each is a duration such as `72h`, or a multiple of the baseline's. `seeds` jittered
    replays test the winner. A PBS log on one pool gets PBS's rule for a job that outlives its soft limit, and
    by default only that mode, because PBS has no site factor.
    """
    pbs = workload.format == "pbs" and site is None
    modes, overrun = modes or (["soft-limit"] if pbs else MODES), "pbs" if pbs else "slurm"
    limits = checked_limits(max_wait, max_light_wait or ("1.1x" if site else None))
    check_names("mode", modes, MODES)
    if not 2 <= seeds <= MOST_REPEATS:
        raise CoralQError(f"{option('seeds', seeds)}: give 2 to {MOST_REPEATS:,}.")
    if infer and site is None:
        raise CoralQError(f"{option('infer')} adds to a site. Give one with {option('site')}.")
    estimators, quantiles = estimators or Estimators(), _QUANTILES if estimator == "dcoral" else [None]
    first, second = halves(workload)
    sites = None if site is None else load_sites(workload, site, infer=infer)
    baseline = SITE_AS_IT_IS if sites else EASY
    ((_, _, as_it_is),) = Replayer(workload, sites=sites).schedules([baseline], [0])
    facts = provenance_of_replays(workload, {baseline: as_it_is}, estimators, sites, estimator == "dcoral")

    done, longest_request_s = count(1), float(first.jobs["request_s"].max())
    total = 5 + len(_WINDOW_SHARES) + len(quantiles)
    if sites:
        barred = {mode: why for mode in modes if (why := site_search.why_not(mode, sites.as_it_is))}
        modes = [mode for mode in modes if mode not in barred]
        facts = replace(facts, notes=(*facts.notes, *barred.values()))
        total = 6 + site_search.planned_trials(sites.as_it_is, longest_request_s, modes, len(quantiles))

    def trials(part: Workload, seeds: Sequence[int], past: Workload | None = None) -> Trials:
        replayer = Replayer(part, estimators, sites=sites, past=past)
        return Trials(
            replayer, seeds, estimator, overrun, *limits, lambda: progress and progress(next(done), total)
        )

    search, conf_alone = trials(first, _SEARCH_SEEDS), Choice()
    in_a_pool = _pool_choices(search.baseline[0].max_wait_s, quantiles)
    found = [each for each in in_a_pool if each.mode in modes]
    if sites:
        found, conf_alone = site_search.search_site(
            search, sites.as_it_is, longest_request_s, modes, quantiles
        )
    best = search.best_of(each for each in found if search.beats(each, Choice()))
    failure: Verdict = (
        "over_limit" if any(search.beats(each, Choice()) for each in search.runs) else "no_gain"
    )

    test, figures = trials(second, range(seeds), past=first), SITE_FIGURES if sites else FIGURES
    tests = [
        None if each is None else Tested(each, ranges_of(test.of(each), figures), _held(test, each))
        for each in (None if conf_alone == Choice() else conf_alone, best and best.control, best)
    ]
    verdict = tests[-1].verdict if tests[-1] else failure
    choice = _simplest_that_helps(test, tests if sites else tests[-1:])
    candidates = {each: ranges_of(runs, figures) for each, runs in search.runs.items()}
    as_tested = ranges_of(test.baseline, figures)
    if progress:
        progress(total, total)
    return Tuning(
        fidelity_of(as_it_is, site_given=sites is not None),
        verdict if choice in (Choice(), best) else "control_helps",
        choice,
        best,
        FirstHalf(len(first), search.limit_s, search.light_limit_s, candidates),
        SecondHalf(len(second), test.limit_s, test.light_limit_s, seeds, as_tested, *tests),
        name_of(estimator),
        overrun,
        sites,
        facts,
    )


def checked_limits(max_wait: str, max_light_wait: str | None) -> tuple[WaitLimit, WaitLimit | None]:
    light = None if max_light_wait is None else WaitLimit.parse(max_light_wait, "max_light_wait")
    return WaitLimit.parse(max_wait), light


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


def verdict_of(
    learned: Sequence[Metrics], baseline: Sequence[Metrics], limit: WaitLimit, on_site: bool = False
) -> Verdict:
    """Whether a choice holds, on jobs that it was not chosen on. Both have one entry for each seed."""
    pairs = zip(learned, baseline, strict=True)
    every_time = all(a.mean_bounded_slowdown < b.mean_bounded_slowdown for a, b in pairs)
    if not (surely_gains(learned, baseline) if on_site else every_time and gains(learned, baseline)):
        return "gain_did_not_hold"
    within = median(run.max_wait_s for run in learned) <= limit.seconds(baseline)
    return "helps" if within else "limit_did_not_hold"


def _held(test: Trials, choice: Choice) -> Verdict:
    verdict = verdict_of(test.of(choice), test.baseline, test.longest, test.replayer.sites is not None)
    return "limit_did_not_hold" if verdict == "helps" and not test.spares_light_users(choice) else verdict


def _simplest_that_helps(test: Trials, simplest_first: Sequence[Tested | None]) -> Choice:
    """A choice must beat a simpler one that helps as surely as it must beat the baseline."""
    chosen = Choice()
    for each in filter(None, simplest_first):
        if each.verdict == "helps" and (
            chosen == Choice() or surely_gains(test.of(each.choice), test.of(chosen))
        ):
            chosen = each.choice
    return chosen


def _pool_choices(longest_wait_s: float, quantiles: Sequence[float | None]) -> list[Choice]:
    windows = {_rounded(longest_wait_s * share) for share in _WINDOW_SHARES}
    priorities = [Choice("priority", window_s=window) for window in sorted(windows)]
    return priorities + [Choice("soft-limit", quantile=quantile) for quantile in quantiles]


def _rounded(seconds: float) -> float:
    unit = 3600 if seconds >= 3 * 3600 else 60
    return max(round(seconds / unit), 1) * unit
