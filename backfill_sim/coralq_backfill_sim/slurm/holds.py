"""Jobs that something besides the scheduler kept waiting: a hold, a dependency, or a rule of the site's.

A log shows that in two ways. Room for the job stood idle for as long as it asked, where backfill would have
started it. Or its own user's later job, as large and as long, started before it.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_backfill_sim.slurm.levels import DAY_S, levels


def holds_s(runs: pd.DataFrame, processors: int) -> dict[str, float]:
    """By job id, the whole days for which each job was certainly not eligible."""
    runs = runs.reset_index(drop=True)
    slow = runs[(runs["start_s"] - runs["submit_s"] >= DAY_S) & ~runs["job_id"].duplicated(keep=False)]
    until_s = np.fmax(_last_room_s(runs, slow, processors), _overtaken_s(runs, slow))[slow.index]
    held_s = (until_s - slow["submit_s"].to_numpy()) // DAY_S * DAY_S
    return dict(zip(slow["job_id"][held_s > 0], held_s[held_s > 0].tolist(), strict=True))


def _last_room_s(runs: pd.DataFrame, slow: pd.DataFrame, processors: int) -> NDArray[np.float64]:
    """The last time before its start at which each job could have run whole, and delayed nobody."""
    times_s, in_use = levels(runs["start_s"], runs["end_s"], runs["processors"])
    found_s = np.full(len(runs), np.nan)
    for _, alike in slow.groupby("processors"):
        has_room = in_use[:-1] <= processors - alike["processors"].iloc[0]
        changes = np.flatnonzero(np.diff(has_room, prepend=False, append=False))
        from_s, until_s = times_s[changes[::2]], times_s[changes[1::2]]
        requests_s, starts_s = alike["request_s"].to_numpy(), alike["start_s"].to_numpy()
        for request_s in np.unique(requests_s):
            enough, chosen = until_s - from_s >= request_s, requests_s == request_s
            latest_s = np.append(np.nan, until_s[enough] - request_s)
            last = np.searchsorted(from_s[enough], starts_s[chosen])
            found_s[alike.index[chosen]] = np.minimum(latest_s[last], starts_s[chosen])
    return found_s


def _overtaken_s(runs: pd.DataFrame, slow: pd.DataFrame) -> NDArray[np.float64]:
    """The start of the newest such job that overtook each."""
    found_s, by_user = np.full(len(runs), np.nan), runs.sort_values("start_s").groupby("user")
    for user, waited in slow[slow["user"] != ""].groupby("user"):
        own = by_user.get_group(user)[["submit_s", "start_s", "processors", "request_s"]].to_numpy().T
        rows, submitted_s, started_s = (
            each.to_numpy() for each in (waited.index, waited["submit_s"], waited["start_s"])
        )
        for key, chosen in waited.groupby(["processors", "request_s"]).indices.items():
            submit_s, start_s = own[:2, (key <= own[2:].T).all(axis=1)]
            is_newest = submit_s == np.maximum.accumulate(submit_s)
            submit_s, start_s = (
                np.append(-np.inf, submit_s[is_newest]),
                np.append(-np.inf, start_s[is_newest]),
            )
            newest = np.searchsorted(start_s, started_s[chosen]) - 1
            found_s[rows[chosen]] = np.where(submit_s[newest] > submitted_s[chosen], start_s[newest], np.nan)
    return found_s
