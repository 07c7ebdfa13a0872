"""Choosing a site's mode: search on the log's first half, then test the winner on the second."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median
from typing import Any, Literal

from coralq_backfill_sim import Metrics, replay
from coralq_backfill_sim.jitter import jittered
from coralq_common.durations import parse_duration
from coralq_predictor import Dcoral, Model
from coralq_predictor.calibration import DEFAULT_QUANTILE
from coralq_workloads import CoralQError, Workload
from coralq_workloads.timeline import recorded_events

MODES = ("priority", "soft-limit")
FEWEST_JOBS = 200
LEAST_GAIN = 0.05  # A smaller fall in slowdown is within a replay's noise.
_WINDOW_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # Of the longest wait under EASY.
_QUANTILES = (0.6, 0.75, 0.9)
_SEARCH_SEEDS = 2
FIGURES = ("mean_bounded_slowdown", "mean_wait_s", "max_wait_s", "wide_mean_wait_s")

Verdict = Literal["helps", "no_gain", "over_limit", "gain_did_not_hold", "limit_did_not_hold"]


@dataclass(frozen=True)
class Choice:
    """`advisory` changes no schedule, so it is plain EASY."""

    mode: str = "advisory"
    window_s: float | None = None
    quantile: float | None = None


@dataclass(frozen=True)
class WaitLimit:
    """A limit on the longest wait: in seconds, or as a multiple of EASY's on the same jobs."""

    value: float
    relative: bool

    @classmethod
    def parse(cls, text: str) -> "WaitLimit":
        number = text.strip().lower().rstrip("x×")
        if not number.replace(".", "", 1).isdecimal():
            return cls(parse_duration(text), relative=False)
        if number == text.strip():
            raise CoralQError(
                f"--max-wait {text}: add a unit, as in 72h, or an x for a multiple, as in 1.25x."
            )
        return cls(float(number), relative=True)

    def seconds(self, easy: Sequence[Metrics]) -> float:
        return self.value * median(run.max_wait_s for run in easy) if self.relative else self.value


def tune(
    workload: Workload,
    model: Model,
    modes: Sequence[str],
    limit: WaitLimit,
    seeds: int,
    progress: Callable[[int, int], None],
) -> dict[str, Any]:
    if len(workload) < FEWEST_JOBS:
        raise CoralQError(
            f"{workload.name}: {len(workload):,} usable jobs are too few to tune on; it takes {FEWEST_JOBS}. "
            "Export a longer period."
        )
    first = workload.head(len(workload) // 2)
    second = replace(workload, jobs=workload.jobs.iloc[len(first) :].reset_index(drop=True))
    easy = [_replay(first, Choice(), None, seed) for seed in range(_SEARCH_SEEDS)]
    choices = [each for each in _choices(easy[0].max_wait_s) if each.mode in modes]
    total, tried = len(choices) * _SEARCH_SEEDS + seeds, {}
    for choice in choices:
        tried[choice] = [_replay(first, choice, _fresh(model, choice), seed) for seed in range(_SEARCH_SEEDS)]
        progress(len(tried) * _SEARCH_SEEDS, total)
    gaining = [choice for choice in tried if _slowdown(tried[choice]) <= (1 - LEAST_GAIN) * _slowdown(easy)]
    allowed = [each for each in gaining if max(run.max_wait_s for run in tried[each]) <= limit.seconds(easy)]
    best = min(allowed, key=lambda choice: _slowdown(tried[choice]), default=None)

    runs = {"easy": [_replay(second, Choice(), None, seed) for seed in range(seeds)]}
    verdict: Verdict = "over_limit" if gaining else "no_gain"
    if best:
        runs |= {"control": [_replay(second, best, None, seed) for seed in range(seeds)], "dcoral": []}
        for seed in range(seeds):
            runs["dcoral"].append(_replay(second, best, _primed(model, best, first, second), seed))
            progress(total - seeds + seed + 1, total)
        verdict = _verdict(runs["dcoral"], runs["easy"], limit)
    progress(total, total)
    return {
        "verdict": verdict,
        **asdict(best if best and verdict == "helps" else Choice()),
        "best": best and asdict(best),
        "first_half": {
            "jobs": len(first),
            "limit_s": limit.seconds(easy),
            "candidates": [
                asdict(each) | _ranges(found) for each, found in {Choice(): easy, **tried}.items()
            ],
        },
        "second_half": {
            "jobs": len(second),
            "limit_s": limit.seconds(runs["easy"]),
            "replays": seeds,
            "runs": {name: _ranges(found) for name, found in runs.items()},
        },
    }


def _choices(longest_wait_s: float) -> list[Choice]:
    windows = {_rounded(longest_wait_s * share) for share in _WINDOW_SHARES}
    priorities = [Choice("priority", window_s=window) for window in sorted(windows)]
    return priorities + [Choice("soft-limit", quantile=quantile) for quantile in _QUANTILES]


def _rounded(seconds: float) -> float:
    unit = 3600 if seconds >= 3 * 3600 else 60
    return max(round(seconds / unit), 1) * unit


def _fresh(model: Model, choice: Choice) -> Dcoral:
    return Dcoral(model, quantile=choice.quantile or DEFAULT_QUANTILE)


def _primed(model: Model, choice: Choice, past: Workload, future: Workload) -> Dcoral:
    """An estimator that knows the jobs which had ended when `future` began, as a site's daemon would."""
    estimator, now = _fresh(model, choice), future.jobs["submit_s"].iloc[0]
    for events in recorded_events(past):
        estimator.history.learn([each for each in events if each.kind == "finished" and each.time_s <= now])
    return estimator


def _replay(workload: Workload, choice: Choice, estimator: Dcoral | None, seed: int) -> Metrics:
    policy = "boost" if choice.mode == "priority" else "easy"
    nudged = jittered(workload, seed)
    return replay(nudged, policy, estimator, overrun="slurm", window_s=choice.window_s).metrics()


def _slowdown(runs: Sequence[Metrics]) -> float:
    return median(run.mean_bounded_slowdown for run in runs)


def _verdict(learned: Sequence[Metrics], easy: Sequence[Metrics], limit: WaitLimit) -> Verdict:
    every_time = all(
        a.mean_bounded_slowdown < b.mean_bounded_slowdown for a, b in zip(learned, easy, strict=True)
    )
    if not every_time or _slowdown(learned) > (1 - LEAST_GAIN) * _slowdown(easy):
        return "gain_did_not_hold"
    return (
        "helps" if median(run.max_wait_s for run in learned) <= limit.seconds(easy) else "limit_did_not_hold"
    )


def _ranges(runs: Sequence[Metrics]) -> dict[str, dict[str, float] | None]:
    values = {figure: [getattr(run, figure) for run in runs] for figure in FIGURES}
    return {
        figure: None if None in found else {"median": median(found), "low": min(found), "high": max(found)}
        for figure, found in values.items()
    }
