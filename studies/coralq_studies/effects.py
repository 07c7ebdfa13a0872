"""Who gains and who loses in a comparison: by partition, account, size and length, by user and by job."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_backfill_sim import Schedule
from coralq_backfill_sim.schedule import light_users
from coralq_workloads import Workload

NOTICEABLE_S = 600
_ROWS = 5
_LENGTHS_S = {
    "under 1 min": 60,
    "1–10 min": 600,
    "10 min–1 h": 3600,
    "1–6 h": 21600,
    "6–24 h": 86400,
    "1 d or more": np.inf,
}


@dataclass(frozen=True)
class Group:
    """The mean wait of some jobs, or for a group of users the mean of each one's mean wait."""

    name: str
    jobs: int
    before_s: float
    after_s: float


@dataclass(frozen=True)
class MovedJob:
    job_id: str
    user: str
    name: str
    processors: int
    runtime_s: float
    before_s: float
    after_s: float


@dataclass(frozen=True)
class Effects:
    """Of the `jobs` that ran both before and after. A move counts when it is of more than ten minutes.

    A grouping is empty where the log names no partition, account or user.
    """

    jobs: int
    earlier_share: float
    later_share: float
    users: int
    users_gaining: int
    users_losing: int
    by_partition: list[Group]  # This and the next have the group with most jobs first.
    by_account: list[Group]
    by_size: list[Group]
    by_runtime: list[Group]
    by_usage: list[Group]  # `light`, the half of the users who used least, and `heavy`.
    winners: list[Group]  # The users who save most time in all.
    losers: list[Group]
    delayed: list[MovedJob]


@dataclass(frozen=True)
class RequestUse:
    """How much of the time that they requested the jobs used."""

    median_share: float
    under_a_tenth: float  # These two are shares of the jobs.
    at_the_limit: float


def request_use(workload: Workload) -> RequestUse:
    used = workload.clipped_runtime_s / workload.jobs["request_s"].to_numpy()
    return RequestUse(float(np.median(used)), float((used < 0.1).mean()), float((used >= 0.99).mean()))


def paired_waits(before: Schedule, after: Schedule) -> pd.DataFrame:
    """The jobs of both schedules, with `before_s`, `after_s` and `moved_s`. Either may lack some."""
    columns = ["job_id", "submit_s", "user", "name", "queue", "account", "processors"]
    jobs = before.workload.jobs[columns].assign(runtime_s=before.runtime_s, before_s=before.wait_s)
    key = ["job_id", "submit_s"]
    others = after.workload.jobs[key]
    if others.equals(jobs[key]):
        jobs["after_s"] = after.wait_s
    else:  # A log may repeat an id, even at one instant.
        jobs["repeat"] = jobs.groupby(key).cumcount()
        jobs = jobs.merge(others.assign(repeat=others.groupby(key).cumcount(), after_s=after.wait_s))
    return jobs.assign(moved_s=jobs["after_s"] - jobs["before_s"])


def effects_of(before: Schedule, after: Schedule) -> Effects:
    jobs = paired_waits(before, after)
    if jobs.empty:
        return Effects(0, 0.0, 0.0, 0, 0, 0, [], [], [], [], [], [], [], [])
    everyone = _means(jobs, jobs["user"])
    users = everyone[everyone.index != ""]
    moved_s = users["after_s"] - users["before_s"]
    total_s = moved_s * users["jobs"]
    lengths = np.searchsorted(list(_LENGTHS_S.values()), jobs["runtime_s"], side="right")
    delayed = jobs[jobs["moved_s"] > 0].nlargest(_ROWS, "moved_s")[list(MovedJob.__annotations__)]
    return Effects(
        jobs=len(jobs),
        earlier_share=float((jobs["moved_s"] < -NOTICEABLE_S).mean()),
        later_share=float((jobs["moved_s"] > NOTICEABLE_S).mean()),
        users=len(users),
        users_gaining=int((moved_s < -NOTICEABLE_S).sum()),
        users_losing=int((moved_s > NOTICEABLE_S).sum()),
        by_partition=_by_name(jobs, "queue"),
        by_account=_by_name(jobs, "account"),
        by_size=_by_class(jobs, *_size_classes(jobs["processors"].to_numpy())),
        by_runtime=_by_class(jobs, list(_LENGTHS_S), lengths),
        by_usage=_by_usage(before.workload, everyone),
        winners=_groups(users.loc[total_s[total_s < 0].nsmallest(_ROWS).index]),
        losers=_groups(users.loc[total_s[total_s > 0].nlargest(_ROWS).index]),
        delayed=[MovedJob(*row) for row in delayed.itertuples(index=False)],
    )


def _means(jobs: pd.DataFrame, keys: Any) -> pd.DataFrame:
    return jobs.groupby(keys).agg(
        jobs=("before_s", "size"), before_s=("before_s", "mean"), after_s=("after_s", "mean")
    )


def _groups(means: pd.DataFrame) -> list[Group]:
    return [Group(*row) for row in means.itertuples()]


def _by_name(jobs: pd.DataFrame, column: str) -> list[Group]:
    if (jobs[column] == "").all():
        return []
    return _groups(_means(jobs, jobs[column]).sort_values("jobs", ascending=False, kind="stable"))


def _by_class(jobs: pd.DataFrame, labels: list[str], classes: NDArray[np.intp]) -> list[Group]:
    return _groups(_means(jobs, classes).rename(index=dict(enumerate(labels))))


def _size_classes(size: NDArray[np.int64]) -> tuple[list[str], NDArray[np.intp]]:
    """At most six, in equal ratios."""
    least, most = int(size.min()), int(size.max())
    step = 2 ** max(1, int(np.ceil(np.log2(most / least) / 5)))
    tops = [top for power in range(6) if (top := least * step**power) < most] + [most]
    lows = [least, *(top + 1 for top in tops[:-1])]
    labels = [f"{low:,}–{top:,}" if low < top else f"{top:,}" for low, top in zip(lows, tops, strict=True)]
    return labels, np.searchsorted(tops, size)


def _by_usage(workload: Workload, users: pd.DataFrame) -> list[Group]:
    names = workload.jobs["user"].factorize(sort=True)[1]
    if len(names) < 2:
        return []
    light = users.index.isin(names[light_users(workload)[1]])
    halves = {"light": users[light], "heavy": users[~light]}
    return [
        Group(name, int(half["jobs"].sum()), float(half["before_s"].mean()), float(half["after_s"].mean()))
        for name, half in halves.items()
        if len(half)
    ]
