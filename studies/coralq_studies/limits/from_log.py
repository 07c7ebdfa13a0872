"""Advice on limits from a log: what to suggest, the wait that it saves, and how earlier advice fared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from coralq_backfill_sim import jittered, replay
from coralq_common.errors import CoralQError, option
from coralq_studies.limits.rule import (
    DAY_S,
    RUN_COLUMNS,
    WINDOW_DAYS,
    Advice,
    History,
    Kind,
    Recurring,
    advise,
    kind_of,
)
from coralq_workloads import Workload

if TYPE_CHECKING:
    from coralq_backfill_sim.site import Site

_REPLAYS = 5
_KIND_COLUMNS = RUN_COLUMNS[3:]


def advise_on_log(
    workload: Workload, user: str | None = None, days: float = WINDOW_DAYS, site: "Site | None" = None
) -> Advice:
    """Advise one user, or all, on the log's last `days`. Times are the log's own."""
    runs = _runs(workload)
    until_s = float(runs["end_s"].iloc[-1])
    since_s = max(until_s - days * DAY_S, float(runs["submit_s"].min()))
    if user is not None and (runs := runs[runs["user"] == user]).empty:
        raise CoralQError(f"{workload.name} has no job of the user {user!r}. Check the name.")
    advice = advise(_histories(runs[runs["end_s"] >= since_s]), since_s, until_s)
    if any(job.suggested_s for job in advice.jobs):
        if workload.processors or (site and site.nodes):
            _add_saved_waits(advice, workload, site)
        else:
            advice.notes.append(
                f"To see the wait saved, give the machine's size with {option('processors')}."
            )
    return advice


@dataclass
class Outcome:
    """What became of the runs that were offered a lower limit."""

    runs: int = 0
    cut_short: int = 0
    freed_s: float = 0.0
    freed_processor_s: float = 0.0

    def add(self, job: Recurring, limit_s: float | None, runtime_s: float) -> None:
        if limit_s:
            self.runs += 1
            self.cut_short += runtime_s > limit_s
            self.freed_s += job.request_s - limit_s
            self.freed_processor_s += (job.request_s - limit_s) * job.processors


@dataclass
class Backtest:
    """Of a log's second half."""

    runs: int
    requested_s: float
    requested_processor_s: float
    recurring_runs: int
    suggested: Outcome
    tight: Outcome


def backtest(workload: Workload, days: float = WINDOW_DAYS, *, renewed: bool = True) -> Backtest:
    """Give each job of the second half the advice that stood as its day began, or else as the half did."""
    later = workload.jobs.iloc[len(workload) // 2 :]
    requested_s = later["request_s"]
    totals = float(requested_s.sum()), float(requested_s @ later["processors"])
    result = Backtest(len(later), *totals, 0, Outcome(), Outcome())
    histories = {history.user: history for history in _histories(_runs(workload))}
    as_of = later["submit_s"] // DAY_S * DAY_S if renewed else later["submit_s"].iloc[0]
    later = later.assign(as_of_s=as_of).sort_values(["user", "as_of_s"])
    asked, known = None, {}
    columns = (later[name].tolist() for name in ("user", "as_of_s", "runtime_s"))
    for user, as_of_s, runtime_s, kind in zip(*columns, _kinds(later), strict=True):
        if asked != (user, as_of_s):
            asked = user, as_of_s
            known = {job.kind: job for job in histories[user].recurring(as_of_s - days * DAY_S, as_of_s)}
        if job := known.get(kind):
            result.recurring_runs += 1
            result.suggested.add(job, job.suggested_s, runtime_s)
            result.tight.add(job, job.tight_s, runtime_s)
    return result


def _end_s(jobs: pd.DataFrame) -> "pd.Series[float]":
    return jobs["submit_s"] + jobs["wait_s"].fillna(0) + jobs["runtime_s"]


def _runs(workload: Workload) -> pd.DataFrame:
    runs = workload.jobs[["user", "submit_s", *RUN_COLUMNS[1:]]].assign(end_s=_end_s(workload.jobs))
    return runs.sort_values("end_s", kind="stable")


def _histories(runs: pd.DataFrame) -> Iterator[History]:
    for user, own in runs.groupby("user"):
        yield History(str(user), zip(*(own[name].tolist() for name in RUN_COLUMNS), strict=True))


def _kinds(jobs: pd.DataFrame) -> Iterator[Kind]:
    return map(kind_of, *(jobs[name].tolist() for name in _KIND_COLUMNS))


def _add_saved_waits(advice: Advice, workload: Workload, site: "Site | None") -> None:
    """Replay the period as it was, and with every suggestion taken. Keep what all replays agree on."""
    period = workload.jobs[_end_s(workload.jobs) >= advice.since_s]
    numbers = {(job.user, job.kind): number for number, job in enumerate(advice.jobs) if job.suggested_s}
    number = np.array([numbers.get(key, -1) for key in zip(period["user"], _kinds(period), strict=True)])
    limits_s = np.array([*(job.suggested_s or np.inf for job in advice.jobs), np.inf])
    period = period.assign(recurring=number, advised_s=np.minimum(period["request_s"], limits_s[number]))
    others = {name: getattr(workload, name).head(0) for name in ("unfinished", "unstarted")}

    def mean_waits(jobs: Workload) -> "pd.Series[float]":
        schedule = replay(jobs, "slurm", site=site) if site else replay(jobs)
        return pd.Series(schedule.wait_s).groupby(schedule.workload.jobs["recurring"].to_numpy()).mean()

    savings = []
    for seed in range(_REPLAYS):
        before = jittered(replace(workload, jobs=period.reset_index(drop=True), **others), seed)
        after = replace(before, jobs=before.jobs.assign(request_s=before.jobs["advised_s"]))
        savings.append(mean_waits(before) - mean_waits(after))
    table = pd.concat(savings, axis=1).drop(-1, errors="ignore").dropna()
    for place, saved_s in zip(table.index, table.to_numpy(), strict=True):
        agreed = saved_s.min() > 0 or saved_s.max() < 0
        advice.jobs[place] = replace(
            advice.jobs[place], saved_wait_s=float(saved_s.mean()) if agreed else 0.0
        )
    advice.notes.append(
        f"The wait saved is a run's mean in {_REPLAYS} replays of this period "
        f"{f'on {site.name}' if site else 'under EASY backfilling'}, with all these suggestions taken. "
        "It counts as none unless the replays agree."
    )
