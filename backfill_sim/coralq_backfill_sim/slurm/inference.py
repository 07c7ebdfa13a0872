"""What a site's files do not say, but its log shows: outages, and caps on users.

Nothing finer than a day is inferred, or the replay would only copy the record.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_backfill_sim.checks import check_jobs
from coralq_backfill_sim.site.model import Outage, Site, UserCap
from coralq_backfill_sim.slurm.layout import Layout
from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload

_DAY_S = 86400.0
_CAP_PERIOD_S = 30 * _DAY_S
_MAINTENANCE_SHARE = 0.98  # An outage of nearly everything was planned, so the machine was drained for it.
_LEAST_SHARE_OF_NODES = 0.25  # On real nodes, less than this idles anyway, and the replay shows that itself.


@dataclass(frozen=True)
class Inference:
    site: Site  # The one that was given, with these two.
    outages: tuple[Outage, ...]
    caps: tuple[UserCap, ...]

    def summary(self) -> dict[str, Any]:
        return {
            "outages": [
                {"start_s": each.start_s, "end_s": each.end_s, "share": each.share, "foreseen": each.foreseen}
                for each in self.outages
            ],
            "user_caps": [
                {"user": cap.user, "jobs": cap.jobs, "processors": cap.processors, "since_s": cap.since_s}
                for cap in self.caps
            ],
        }

    def describe(self) -> list[str]:
        lines = ["No outage was inferred: on no day did jobs wait throughout while a part stood idle."]
        if self.outages:
            worst = max(self.outages, key=lambda each: each.share)
            lines[0] = (
                f"Inferred outages on {len(self.outages):,} days, when jobs waited throughout and it "
                f"was never full: {np.mean([each.share for each in self.outages]):.0%} of it on average, and "
                f"{worst.share:.0%} on {datetime.fromtimestamp(worst.start_s, UTC):%Y-%m-%d}."
            )
        if users := len({cap.user for cap in self.caps}):
            lines.append(
                f"Inferred caps for {users:,} users: none runs more jobs or processors at once than they did "
                f"in the same {_CAP_PERIOD_S / _DAY_S:.0f} days."
            )
        return lines


def infer(workload: Workload, site: Site | None = None) -> Inference:
    """Give this the log as it was recorded, before any jitter."""
    check_jobs(workload)
    site = site or Site()
    runs = workload.jobs[workload.jobs["wait_s"].notna()]
    if not (runs["wait_s"] > 0).any():
        raise CoralQError(
            f"{workload.name}: it records no waits, so nothing can be inferred. Export the jobs' starts."
        )
    submit_s = runs["submit_s"] + workload.epoch_s
    runs = runs[["user", "processors"]].assign(
        submit_s=submit_s,
        start_s=submit_s + runs["wait_s"],
        end_s=submit_s + runs["wait_s"] + runs["runtime_s"],
    )
    outages, caps = _outages(runs, Layout(site, workload)), _caps(runs)
    return Inference(replace(site, outages=outages, user_caps=caps), outages, caps)


def _outages(runs: pd.DataFrame, layout: Layout) -> tuple[Outage, ...]:
    """On a day when jobs waited throughout, the capacity was that day's peak in use."""
    first, last = np.ceil(runs["submit_s"].min() / _DAY_S), np.floor(runs["submit_s"].max() / _DAY_S)
    if first >= last:
        return ()
    edges_s = np.arange(first, last + 1) * _DAY_S
    in_use = _by_period(runs["start_s"], runs["end_s"], runs["processors"], edges_s, np.maximum)
    waiting = _by_period(runs["submit_s"], runs["start_s"], np.ones(len(runs)), edges_s, np.minimum)
    shares = 1 - in_use / (layout.processors if layout.pooled else max(in_use.max(), 1))
    down = (waiting > 0) & (shares > (0 if layout.pooled else _LEAST_SHARE_OF_NODES))
    return tuple(
        Outage(start_s, start_s + _DAY_S, share, share >= _MAINTENANCE_SHARE)
        for start_s, share in zip(edges_s[:-1][down].tolist(), shares[down].tolist(), strict=True)
    )


def _caps(runs: pd.DataFrame) -> tuple[UserCap, ...]:
    """The most that each user ran at once while their jobs of each period waited or ran."""
    caps, origin_s = [], runs["submit_s"].min()
    for user, own in runs[runs["user"] != ""].groupby("user"):
        start_s, end_s, submit_s = (own[name].to_numpy() for name in ("start_s", "end_s", "submit_s"))
        periods = (submit_s - origin_s) // _CAP_PERIOD_S
        levels = [_levels(start_s, end_s, amounts) for amounts in (np.ones(len(own)), own["processors"])]
        for period in np.unique(periods):
            chosen = periods == period
            during = (levels[0][0] >= submit_s[chosen].min()) & (levels[0][0] <= start_s[chosen].max())
            jobs, processors = (int(level[during].max(initial=1)) for _, level in levels)
            largest = int(own["processors"].to_numpy()[chosen].max())
            # Jitter only delays a job, so it keeps the cap of its period, or gets that of a later one.
            since_s = float(submit_s[chosen].min()) if period > periods.min() else 0.0
            caps.append(UserCap(str(user), jobs, max(processors, largest), since_s))
    return tuple(caps)


def _levels(starts_s: Any, ends_s: Any, amounts: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The times at which a sum over intervals changes, and the sum from each on."""
    times_s, where = np.unique(np.concatenate([starts_s, ends_s]), return_inverse=True)
    return times_s, np.bincount(where, np.concatenate([amounts, -np.asarray(amounts)])).cumsum()


def _by_period(
    starts_s: Any, ends_s: Any, amounts: Any, edges_s: NDArray[np.float64], extreme: np.ufunc
) -> NDArray[np.float64]:
    """The highest or the lowest that the sum gets between each two edges."""
    nothing = np.zeros(len(edges_s))
    times_s, levels = _levels(
        *(np.concatenate(pair) for pair in ((starts_s, edges_s), (ends_s, edges_s), (amounts, nothing)))
    )
    return np.asarray(extreme.reduceat(levels, np.searchsorted(times_s, edges_s))[:-1])
