"""What a report says, as sentences and rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_cli.comparison import BASELINE, Run
from coralq_cli.output import duration
from coralq_cli.reports.replay.study import Study
from coralq_workloads import Workload

SLOWDOWN = "mean_bounded_slowdown"
FIGURES = {
    SLOWDOWN: "Bounded slowdown",
    "mean_wait_s": "Mean wait",
    "max_wait_s": "Longest wait",
    "wide_mean_wait_s": "Wide jobs' wait",
}
_NOTICEABLE_S = 600
_UNITS_S = {"s": 1, "min": 60, "h": 3600, "d": 86400}
_NO_QUEUE_S = 1.0
_ROWS = 5
_LENGTHS_S = {
    "under 1 min": 60,
    "1–10 min": 600,
    "10 min–1 h": 3600,
    "1–6 h": 21600,
    "6–24 h": 86400,
    "1 d or more": np.inf,
}
_ESTIMATES = {
    "request": "users' own requests",
    "dcoral": "DCORAL's estimates",
    "oracle": "the true runtimes (a bound that no site can reach)",
}


def answer(study: Study) -> str:
    """Two sentences: the gain, and the cost."""
    before, after = study.metrics[BASELINE][0], study.metrics[study.subject][0]
    if study.subject == BASELINE:
        return (
            f"Under EASY backfilling, jobs wait {duration(before.mean_wait_s)} on average "
            f"and {duration(before.max_wait_s)} at most. Nothing else was replayed, so there is no gain "
            "or cost to show: leave out --policy and --estimator for the standard comparison."
        )
    moved_s = study.schedules[study.subject].wait_s - study.schedules[BASELINE].wait_s
    later = _share((moved_s > _NOTICEABLE_S).mean())
    longest = _move(before.max_wait_s, after.max_wait_s)
    if (worst_s := max(study.values(study.subject, "max_wait_s"))) > 1.05 * after.max_wait_s:
        longest += f" ({duration(worst_s)} in the worst replay)"
    costs = [
        f"{later} of jobs would start over 10 minutes later",
        f"the longest wait would {longest}",
    ]
    if before.wide_mean_wait_s is not None and after.wide_mean_wait_s is not None:
        costs.append(f"wide jobs' mean wait would {_move(before.wide_mean_wait_s, after.wide_mean_wait_s)}")
    return f"{_gain(study)} As for the cost, {', '.join(costs[:-1])}, and {costs[-1]}."


def _gain(study: Study) -> str:
    before, after = study.metrics[BASELINE][0], study.metrics[study.subject][0]
    if before.mean_wait_s < _NO_QUEUE_S:
        return "There is nothing to gain, because jobs hardly wait on a machine of this size."
    estimates = _ESTIMATES.get(study.subject.estimator, f"{study.subject.estimator} estimates")
    ratios = study.ratios(study.subject, SLOWDOWN)
    least, most = sorted(abs(1 - ratio) for ratio in (min(ratios), max(ratios)))
    if min(ratios) <= 1 <= max(ratios):
        effect = "make no clear difference to the mean slowdown"
        asides = [f"{_change(min(ratios))} to {_change(max(ratios))} in {study.repeats} replays"]
    else:
        effect = f"{'cut' if ratios[0] < 1 else 'raise'} the mean slowdown by {_share(abs(1 - ratios[0]))}"
        asides = [f"{_share(least)} to {_share(most)} in {study.repeats} replays"]
    asides = asides if study.repeats > 1 else []
    if study.control:
        alone = study.ratios(study.control, SLOWDOWN)[0]
        verb = "cuts" if alone <= 1 else "raises"
        change = "changes nothing" if alone == 1 else f"{verb} it by {_share(abs(1 - alone))}"
        asides.append(f"{study.control.policy} alone {change}")
    aside = f" ({'; '.join(asides)})" if asides else ""
    return (
        f"Against EASY backfilling, {study.subject.policy} with {estimates} would {effect}{aside}, "
        f"and the mean wait would {_move(before.mean_wait_s, after.mean_wait_s)}."
    )


def _move(before_s: float, after_s: float) -> str:
    unit = _unit(max(before_s, after_s))
    # One unit for both, unless that leaves the smaller too few digits.
    before, after = (
        f"{seconds / _UNITS_S[unit]:.1f} {unit}" if seconds >= _UNITS_S[unit] else duration(seconds)
        for seconds in (before_s, after_s)
    )
    if before == after:
        return f"stay at {before}"
    return f"{'fall' if after_s < before_s else 'rise'} from {before} to {after}"


def _unit(seconds: float) -> str:
    return duration(seconds).split()[-1]


def _share(share: float) -> str:
    return "under 1%" if 0 < share <= 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:,.0%}"


def _change(ratio: float) -> str:
    return f"{round(100 * (ratio - 1)):+,}%".replace("-", "−").replace("+0%", "0%")


def requests(workload: Workload) -> dict[str, str]:
    request_s = workload.jobs["request_s"].to_numpy()
    used = workload.clipped_runtime_s / request_s
    return {
        "median_used": _share(float(np.median(used))),
        "under_a_tenth": _share((used < 0.1).mean()),
        "at_the_limit": _share((used >= 0.99).mean()),
    }


def policy_rows(study: Study) -> list[dict[str, Any]]:
    """For each run: each figure's value, and its range over the repeats."""

    def cell(run: Run, figure: str) -> tuple[str, str]:
        if not (values := study.values(run, figure)):
            return "-", ""
        unit = "" if figure == SLOWDOWN else _unit(study.values(BASELINE, figure)[0])  # One for the column.
        own, least, most = (
            f"{value / _UNITS_S.get(unit, 1):,.{2 if 0 < value < 10 * _UNITS_S.get(unit, 1) else 1}f}"
            for value in (values[0], min(values), max(values))
        )
        return f"{own} {unit}".strip(), f"{least} – {most}" * (study.repeats > 1)

    return [
        {"run": run, "cells": [cell(run, figure) for figure in FIGURES], "metrics": metrics[0]}
        for run, metrics in study.metrics.items()
    ]


@dataclass(frozen=True)
class Groups:
    """Mean waits of groups of jobs. Groups with no job are left out."""

    title: str
    labels: list[str]
    jobs: list[int]
    mean_wait_s: dict[Run, list[float]]


def waits_by_group(study: Study) -> list[Groups]:
    size = study.workload.jobs["processors"].to_numpy()
    least, most = int(size.min()), int(size.max())
    step = 2 ** max(1, int(np.ceil(np.log2(most / least) / 5)))
    tops = [top for power in range(6) if (top := least * step**power) < most] + [most]
    lows = [least, *(top + 1 for top in tops[:-1])]
    sizes = [f"{low:,}–{top:,}" if low < top else f"{top:,}" for low, top in zip(lows, tops, strict=True)]
    length = np.searchsorted(list(_LENGTHS_S.values()), study.workload.clipped_runtime_s, side="right")
    return [
        _groups(study, f"size in {study.workload.unit}", sizes, np.searchsorted(tops, size)),
        _groups(study, "runtime", list(_LENGTHS_S), length),
    ]


def _groups(study: Study, title: str, labels: list[str], group: NDArray[np.int64]) -> Groups:
    present = np.unique(group).tolist()
    return Groups(
        title,
        [labels[each] for each in present],
        [int((group == each).sum()) for each in present],
        {run: [float(of.wait_s[group == each].mean()) for each in present] for run, of in study.pair.items()},
    )


def changes(study: Study) -> dict[str, Any]:
    """Who gains and who loses under the subject."""
    jobs = study.workload.jobs[["job_id", "user", "name", "processors"]].assign(
        runtime_s=study.workload.clipped_runtime_s,
        before_s=study.schedules[BASELINE].wait_s,
        after_s=study.schedules[study.subject].wait_s,
    )
    jobs["moved_s"] = jobs["after_s"] - jobs["before_s"]
    users = (
        jobs[jobs["user"] != ""]
        .groupby("user", as_index=False)
        .agg(
            jobs=("moved_s", "size"),
            before_s=("before_s", "mean"),
            after_s=("after_s", "mean"),
            moved_s=("moved_s", "mean"),
            total_s=("moved_s", "sum"),
        )
    )
    return {
        "earlier": _share((jobs["moved_s"] < -_NOTICEABLE_S).mean()),
        "later": _share((jobs["moved_s"] > _NOTICEABLE_S).mean()),
        "users": len(users),
        "users_gaining": int((users["moved_s"] < -_NOTICEABLE_S).sum()),
        "users_losing": int((users["moved_s"] > _NOTICEABLE_S).sum()),
        "winners": _rows(users[users["total_s"] < 0].nsmallest(_ROWS, "total_s")),
        "losers": _rows(users[users["total_s"] > 0].nlargest(_ROWS, "total_s")),
        "delayed": _rows(jobs[jobs["moved_s"] > 0].nlargest(_ROWS, "moved_s")),
    }


def _rows(table: pd.DataFrame) -> list[Any]:
    return list(table.itertuples(index=False))


def trust(study: Study) -> dict[str, Any] | None:
    """The recorded waits beside the baseline's, for the jobs that have one."""
    recorded_s = study.workload.jobs["wait_s"].to_numpy()
    known = ~np.isnan(recorded_s)
    if not known.any():
        return None
    waits = {"Recorded": recorded_s[known], "Replayed": study.schedules[BASELINE].wait_s[known]}
    recorded, replayed = (float(wait_s.mean()) for wait_s in waits.values())
    close = max(recorded, replayed) <= 2 * min(recorded, replayed) + 60
    if close:
        meaning = "That is close, so the replay has about this site's congestion."
    elif replayed < recorded:
        meaning = (
            "Something that the replay lacks made jobs wait, such as limits, downtime or separate "
            "partitions, so read the comparison as a direction and not as a forecast."
        )
    else:
        meaning = (
            "The replay is more congested than the site was, so gains may be overstated. "
            "Check the machine's size."
        )
    means = f"{duration(replayed)} in the replayed baseline and {duration(recorded)} in the log"
    return {
        "close": close,
        "verdict": f"The mean wait is {means}. {meaning}",
        "jobs": int(known.sum()),
        "rows": {
            name: [wait_s.mean(), *np.percentile(wait_s, [50, 90, 99]), wait_s.max()]
            for name, wait_s in waits.items()
        },
    }
