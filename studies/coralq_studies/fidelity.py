"""How well a replay of the site as it is gives the waits that its log records.

A mean can be right by accident, so the verdict also rests on each job's wait, on the order of starts, and on
the mean over time.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_backfill_sim import Schedule
from coralq_common.errors import option

Floats: TypeAlias = NDArray[np.float64]
Fit: TypeAlias = Literal["close", "rough", "poor", "unknown"]

SHORT_WAIT_S = 600.0  # In relative errors, a shorter wait counts as this long.
_DAY_S = 86400.0
_WINDOW_STEPS = 14
_SHORT_LOG_STEPS = 56
_SAME_START_S = 60.0
_MOST_PAIRS, _MOST_PAIRS_A_JOB, _FEWEST_PAIRED_JOBS = 100_000, 50, 20
_FEWEST_JUDGED_JOBS = 50  # Of a partition.
_NAMED_PARTITIONS = 5
_FITS: tuple[Fit, ...] = ("close", "rough", "poor")
_SLACK_S = 60.0  # The scheduler's own delay, which is the whole wait on an idle machine.
# For each check: the greatest miss of a close fit, and of a rough one. Two runs of one congested day on real
# Slurm miss each other by 1.09, 0.35 and 0.2 in the first three, so no replay can be asked for much less.
_BOUNDS = {
    "mean": (1.25, 2.0),
    "log_error": (0.5, 1.25),
    "order": (0.25, 0.35),
    "moving_mean": (0.25, 0.6),
    "left_out": (0.05, 0.2),
}


@dataclass(frozen=True)
class Waits:
    mean_s: float
    median_s: float
    p90_s: float
    p99_s: float
    max_s: float

    @classmethod
    def of(cls, wait_s: Floats) -> "Waits":
        return cls(float(wait_s.mean()), *np.percentile(wait_s, [50, 90, 99, 100]).tolist())


@dataclass(frozen=True)
class PartitionFit:
    partition: str
    jobs: int
    recorded_mean_wait_s: float
    replayed_mean_wait_s: float
    log_error: float
    verdict: Fit  # By its mean wait and its log error. It is `unknown` with too few jobs to tell.


@dataclass(frozen=True)
class MovingMean:
    """The mean wait of the jobs submitted in the `window_s` before each of `until_s`, in the log's time."""

    window_s: float  # 14 days, or a quarter of a log of under four weeks.
    error: float  # The mean of |replayed − recorded| ÷ recorded.
    until_s: list[float]
    recorded_s: list[float]
    replayed_s: list[float]


@dataclass(frozen=True)
class Fidelity:
    """Every figure is of the `jobs` that have a recorded wait, and is None when there are none."""

    verdict: Fit
    forecast: bool  # Whether results may be read as a forecast: a site was given, and the fit is close.
    message: str  # The verdict, its reasons and what follows from it, in plain words.
    jobs: int = 0
    recorded_mean_wait_s: float | None = None
    replayed_mean_wait_s: float | None = None
    mean_wait_ratio: float | None = None  # Replayed ÷ recorded. None if no job waited.
    log_error: float | None = None  # The mean of |ln(replayed ÷ recorded)|.
    # Of pairs of different users' jobs that waited together, the share that start in the recorded order.
    order_agreement: float | None = None
    recorded: Waits | None = None
    replayed: Waits | None = None
    partitions: tuple[PartitionFit, ...] = ()  # The one with most jobs first.
    moving_mean: MovingMean | None = None


def fidelity_of(schedule: Schedule, *, site_given: bool = False) -> Fidelity:
    """Judge a replay of the site as it is. Without the site's configuration, no fit makes a forecast."""
    jobs = schedule.workload.jobs
    known = jobs["wait_s"].notna().to_numpy()
    if not known.any():
        return Fidelity("unknown", False, _message("unknown", [], site_given))
    submit_s, recorded_s = (jobs[column].to_numpy(float)[known] for column in ("submit_s", "wait_s"))
    replayed_s = schedule.wait_s[known]
    recorded, replayed = Waits.of(recorded_s), Waits.of(replayed_s)
    errors = np.abs(np.log(np.maximum(replayed_s, SHORT_WAIT_S) / np.maximum(recorded_s, SHORT_WAIT_S)))
    users = jobs["user"].factorize()[0][known]
    order = order_agreement(submit_s, submit_s + recorded_s, submit_s + replayed_s, users)
    moving = moving_mean(submit_s, recorded_s, replayed_s)
    left_out = sum(map(len, schedule.left_out.values()))
    verdict, reasons = _judge(
        recorded.mean_s,
        replayed.mean_s,
        float(errors.mean()),
        order,
        moving,
        left_out / (left_out + len(jobs)),
    )
    partitions = _by_partition(jobs["queue"][known], recorded_s, replayed_s, errors)
    return Fidelity(
        verdict,
        site_given and verdict == "close",
        _message(verdict, reasons, site_given)
        + _exceptions(partitions) * (site_given and verdict == "close"),
        len(submit_s),
        recorded.mean_s,
        replayed.mean_s,
        replayed.mean_s / recorded.mean_s if recorded.mean_s else None,
        float(errors.mean()),
        order,
        recorded,
        replayed,
        partitions,
        moving,
    )


def order_agreement(
    submit_s: Floats, recorded_s: Floats, replayed_s: Floats, users: NDArray[np.intp]
) -> float | None:
    """Takes start times, in order of submission. None when too few jobs ever waited together.

    Only jobs that waited together count, since any scheduler starts the others in the same order. Nor do two
    jobs of one user, which nearly all keep in order. Each job is paired with a sample of those that came
    while it waited, so that neither the cost nor one long queue's weight grows with the queue's square.
    """
    rivals = np.searchsorted(submit_s, np.maximum(recorded_s, replayed_s)) - np.arange(len(submit_s)) - 1
    random, waited = np.random.default_rng(0), np.flatnonzero(rivals > 0)
    if len(waited) < _FEWEST_PAIRED_JOBS:
        return None
    first = random.choice(waited, min(_MOST_PAIRS, _MOST_PAIRS_A_JOB * len(waited)))
    second = first + 1 + random.integers(rivals[first])
    recorded, replayed = (start_s[second] - start_s[first] for start_s in (recorded_s, replayed_s))
    counted = np.abs(recorded) > _SAME_START_S
    if users.any():  # A log that names no users has one.
        counted &= users[first] != users[second]
    if len(np.unique(first[counted])) < _FEWEST_PAIRED_JOBS:
        return None
    return float(((recorded < 0) == (replayed < 0))[counted].mean())


def moving_mean(submit_s: Floats, recorded_s: Floats, replayed_s: Floats) -> MovingMean:
    """One point for each step in which a job came, from the first whole window on."""
    span_s = max(submit_s[-1] - submit_s[0], 1.0)
    step_s = _DAY_S if span_s >= 2 * _WINDOW_STEPS * _DAY_S else span_s / _SHORT_LOG_STEPS
    steps = np.maximum(np.ceil((submit_s - submit_s[0]) / step_s - 1e-9), 1)
    ends = np.unique(np.maximum(steps, _WINDOW_STEPS))
    low, high = (np.searchsorted(steps, edge, side="right") for edge in (ends - _WINDOW_STEPS, ends))
    totals = (np.concatenate([[0], np.cumsum(wait_s)]) for wait_s in (recorded_s, replayed_s))
    recorded, replayed = ((total[high] - total[low]) / (high - low) for total in totals)
    error = np.abs(replayed - recorded) / np.maximum(recorded, SHORT_WAIT_S)
    until_s = submit_s[0] + ends * step_s
    return MovingMean(
        float(_WINDOW_STEPS * step_s),
        float(error.mean()),
        until_s.tolist(),
        recorded.tolist(),
        replayed.tolist(),
    )


def _by_partition(
    partition: "pd.Series[str]", recorded_s: Floats, replayed_s: Floats, errors: Floats
) -> tuple[PartitionFit, ...]:
    codes, names = partition.factorize()
    jobs = np.bincount(codes)
    means = np.transpose([np.bincount(codes, values) / jobs for values in (recorded_s, replayed_s, errors)])
    fits = []
    for code in np.argsort(-jobs, kind="stable"):
        recorded, replayed, log_error = means[code].tolist()
        level = max(_level("mean", _miss_of_mean(recorded, replayed)), _level("log_error", log_error))
        verdict = _FITS[level] if jobs[code] >= _FEWEST_JUDGED_JOBS else "unknown"
        fits.append(PartitionFit(str(names[code]), int(jobs[code]), recorded, replayed, log_error, verdict))
    return tuple(fits)


def _miss_of_mean(recorded_s: float, replayed_s: float) -> float:
    ratio = (replayed_s + _SLACK_S) / (recorded_s + _SLACK_S)
    return max(ratio, 1 / ratio)


def _level(check: str, miss: float) -> int:
    """An index of `_FITS`."""
    return sum(miss > bound for bound in _BOUNDS[check])


def _judge(
    recorded_s: float,
    replayed_s: float,
    log_error: float,
    order: float | None,
    moving: MovingMean,
    left_out: float,
) -> tuple[Fit, list[str]]:
    """The worst check decides. The reasons are the mean, and each other check that is not close."""
    misses = {
        "mean": _miss_of_mean(recorded_s, replayed_s),
        "log_error": log_error,
        "order": 0.0 if order is None else 1 - order,
        # A shorter window holds too few jobs to judge by.
        "moving_mean": moving.error if moving.window_s == _WINDOW_STEPS * _DAY_S else 0.0,
        "left_out": left_out,
    }
    mean = (
        f"{replayed_s / recorded_s:,.0%} of the recorded one" if recorded_s >= 1 else f"{replayed_s:,.0f} s"
    )
    words = {
        "mean": f"its mean wait is {mean}" + " where the log has none" * (recorded_s < 1),
        "log_error": f"a job's wait is typically off by a factor of {np.exp(log_error):,.1f}",
        "order": f"{misses['order']:.0%} of the pairs of jobs that waited together start in the other order",
        "moving_mean": f"the 14-day mean wait is off by {moving.error:,.0%}",
        "left_out": f"{left_out:.0%} of the log's jobs cannot run on this site",
    }
    levels = {check: _level(check, miss) for check, miss in misses.items()}
    return _FITS[max(levels.values())], [words[check] for check in words if levels[check] or check == "mean"]


def _exceptions(partitions: tuple[PartitionFit, ...]) -> str:
    """A large partition that fits can hide a small one that does not, which may be the one asked about."""
    apart = [
        f"{each.partition or '(none)'} ({each.verdict})" for each in partitions if each.verdict in _FITS[1:]
    ]
    shown = ", ".join(apart[:_NAMED_PARTITIONS]) + ", …" * (len(apart) > _NAMED_PARTITIONS)
    return f" That does not hold for partitions that fit less well: {shown}." if apart else ""


def _message(verdict: Fit, reasons: list[str], site_given: bool) -> str:
    because = "; ".join(reasons)
    fit = f"The replay's fit to the log is {verdict}: {because}."
    if verdict == "unknown":
        fit = "The log records no waits, so the replay cannot be checked against what happened."
    if not site_given:
        return (
            "Not a forecast: no site was given, so this is one pool of processors in order of arrival, with "
            f"no fair share, limits or reservations. {fit} For a Slurm site, replay it with {option('site')}."
        )
    return {
        "close": f"{fit} The results may be read as a forecast for these jobs.",
        "rough": f"Only a rough guide. {fit} Trust the direction of a change more than its size.",
        "poor": f"Not a forecast. {fit} Something that the replay lacks decides this site's waits.",
        "unknown": f"Not a forecast. {fit}",
    }[verdict]
