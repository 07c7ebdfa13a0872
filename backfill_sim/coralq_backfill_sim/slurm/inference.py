"""What a site's files do not say, but its log shows: outages, caps on users, and holds.

Nothing finer than a day is inferred, or the replay would only copy the record.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from coralq_backfill_sim.checks import check_jobs
from coralq_backfill_sim.site.model import Outage, Site, UserCap
from coralq_backfill_sim.slurm.holds import holds_s
from coralq_backfill_sim.slurm.layout import Layout
from coralq_backfill_sim.slurm.levels import DAY_S, by_period, levels
from coralq_common.errors import CoralQError
from coralq_workloads.table import Workload

_CAP_PERIOD_S = 7 * DAY_S
_MAINTENANCE_SHARE = 0.98  # An outage of nearly everything was planned, so the machine was drained for it.
_LEAST_SHARE_OF_NODES = 0.25  # On real nodes, less than this idles anyway, and the replay shows that itself.


@dataclass(frozen=True)
class Inference:
    site: Site  # The one that was given, with these three.
    outages: tuple[Outage, ...]
    caps: tuple[UserCap, ...]
    holds_s: Mapping[str, float]  # By job id.
    held_share: float  # Of all recorded waiting. The replay copies this part, and predicts only the rest.

    def applied_to(self, site: Site) -> Site:
        return replace(site, outages=self.outages, user_caps=self.caps, holds_s=self.holds_s)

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
            "held_jobs": len(self.holds_s),
            "held_share_of_waiting": self.held_share,
        }

    def describe(self) -> list[str]:
        lines = ["No outage was inferred: on no day did jobs wait throughout while a part stood idle."]
        if self.outages:
            worst = max(self.outages, key=lambda each: each.share)
            lines[0] = (
                f"Inferred outages on {len(self.outages):,} days, when jobs waited throughout and the "
                f"machine was never full: {np.mean([each.share for each in self.outages]):.0%} of it on "
                f"average, and {worst.share:.0%} on {datetime.fromtimestamp(worst.start_s, UTC):%Y-%m-%d}."
            )
        if users := len({cap.user for cap in self.caps}):
            lines.append(
                f"Inferred caps for {users:,} users: none runs more jobs or processors at once than they did "
                f"in the same {_CAP_PERIOD_S / DAY_S:.0f} days."
            )
        if self.holds_s:
            lines.append(
                f"Inferred holds of whole days on {len(self.holds_s):,} jobs, which waited beside idle room "
                f"or were overtaken by their like. That is {self.held_share:.0%} of all recorded waiting, "
                "which the replay copies and no change can shorten."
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
    runs = runs[["job_id", "user", "processors", "request_s", "wait_s"]].assign(
        submit_s=submit_s,
        start_s=submit_s + runs["wait_s"],
        end_s=submit_s + runs["wait_s"] + runs["runtime_s"],
    )
    layout = Layout(site, workload)
    outages, caps = _outages(runs, layout), _caps(runs)
    # On real nodes, idle room may be of the wrong kind, and the site's own limits explain such waits.
    held_s = holds_s(runs, layout.processors) if layout.pooled else {}
    site = replace(site, outages=outages, user_caps=caps, holds_s=held_s)
    return Inference(site, outages, caps, held_s, float(sum(held_s.values()) / runs["wait_s"].sum()))


def _outages(runs: pd.DataFrame, layout: Layout) -> tuple[Outage, ...]:
    """On a day when jobs waited throughout, the capacity was that day's peak in use."""
    first, last = np.ceil(runs["submit_s"].min() / DAY_S), np.floor(runs["submit_s"].max() / DAY_S)
    if first >= last:
        return ()
    edges_s = np.arange(first, last + 1) * DAY_S
    in_use = by_period(runs["start_s"], runs["end_s"], runs["processors"], edges_s, np.maximum)
    waiting = by_period(runs["submit_s"], runs["start_s"], np.ones(len(runs)), edges_s, np.minimum)
    shares = 1 - in_use / (layout.processors if layout.pooled else max(in_use.max(), 1))
    down = (waiting > 0) & (shares > (0 if layout.pooled else _LEAST_SHARE_OF_NODES))
    return tuple(
        Outage(start_s, start_s + DAY_S, share, share >= _MAINTENANCE_SHARE)
        for start_s, share in zip(edges_s[:-1][down].tolist(), shares[down].tolist(), strict=True)
    )


def _caps(runs: pd.DataFrame) -> tuple[UserCap, ...]:
    """The most that each user ran at once while their jobs of each period waited or ran."""
    caps, origin_s = [], runs["submit_s"].min()
    for user, own in runs[runs["user"] != ""].groupby("user"):
        start_s, end_s, submit_s = (own[name].to_numpy() for name in ("start_s", "end_s", "submit_s"))
        periods = (submit_s - origin_s) // _CAP_PERIOD_S
        sums = [levels(start_s, end_s, amounts) for amounts in (np.ones(len(own)), own["processors"])]
        for period in np.unique(periods):
            chosen = periods == period
            during = (sums[0][0] >= submit_s[chosen].min()) & (sums[0][0] <= start_s[chosen].max())
            jobs, processors = (int(level[during].max(initial=1)) for _, level in sums)
            largest = int(own["processors"].to_numpy()[chosen].max())
            # Jitter only delays a job, so it keeps the cap of its period, or gets that of a later one.
            since_s = float(submit_s[chosen].min()) if period > periods.min() else 0.0
            caps.append(UserCap(str(user), jobs, max(processors, largest), since_s))
    return tuple(caps)
