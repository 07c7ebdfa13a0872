"""What CoralQ really did to a log's jobs, from the daemon's store or from the marks in admin comments.

A factor changes while its job waits. Replaying only the last would be hindsight: a burst that turned out to
fail at once would jump the queue from its submission. So a job keeps its first until the time of the last.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from coralq_backfill_sim.slurm.records import Applied
from coralq_common.errors import CoralQError, option
from coralq_workloads import Workload
from coralq_workloads.readers.store import read_outcomes

_LONG_WAIT_S, _FEWEST_LONG_WAITS = 12 * 3600, 10
_SAME_END_S = 2 * 86400  # An export names no time zone, so its times may be a day off the store's.
CURE = (
    f"Give the daemon's state folder with {option('store')}, or export the jobs again with "
    "`coralq site export`, which saves their AdminComment."
)


def with_applied(workload: Workload, store: str | Path | None) -> Workload:
    """Add the columns of `Applied`, `soft_limit_s`, and `in_period`.

    Without a store, the marks must be in the column `comment`. The period runs from the first start of a job
    that CoralQ acted on, to the last submission of one.
    """
    jobs = workload.jobs
    found = _in_marks(jobs) if store is None else _in_store(workload, store)
    start_s = jobs["submit_s"] + jobs["wait_s"]
    last = found["site_factor"].fillna(0)
    first, soft_limit_s = found["first_site_factor"].fillna(last), found["soft_limit_s"].fillna(0)
    has_factor = (first > 0) | (last > 0)
    acted = has_factor | (soft_limit_s > 0)
    if not acted.any():
        where = f"according to {store}" if store else "in its marks"
        cure = "Check that the two belong together." if store and str(store) != workload.name else ""
        raise CoralQError(
            f"{workload.name}: no job had a site factor or a soft limit {where}. Advisory mode changes no "
            f"schedule; for a forecast, use `coralq tune`. {cure if store else 'Otherwise: ' + CURE}".strip()
        )
    if start_s[acted].isna().all():
        raise CoralQError(
            f"{workload.name}: it records no starts. Export it again with `coralq site export`."
        )

    begin_s = start_s[acted].min()
    later_s = found["later_s"].where(first != last, 0).fillna(0)
    # A job that was already waiting got its factor only when the mode came on.
    early = (jobs["submit_s"] < begin_s) & (first == last) & (start_s[~acted] < begin_s).any()
    growth = _growth(jobs["wait_s"][has_factor], (last - first)[has_factor]) * has_factor
    later_s = later_s.mask(early, begin_s - jobs["submit_s"])
    columns = {
        "first": first.mask(early, 0),
        "later": last - growth * later_s,
        "later_s": later_s,
        "growth": growth,
        "most": max(first.max(), last.max()),
        "soft_limit_s": soft_limit_s,
        "in_period": (start_s >= begin_s) & (jobs["submit_s"] <= jobs["submit_s"][acted].max()),
    }
    return replace(workload, jobs=jobs.assign(**columns))


def factors_of(workload: Workload) -> list[Applied]:
    return list(map(Applied._make, workload.jobs[list(Applied._fields)].to_numpy(float).tolist()))


def _growth(wait_s: "pd.Series[float]", gained: "pd.Series[float]") -> float:
    """The points that a second of waiting adds. A job may wait longer in a replay than its record goes."""
    rates = (gained / wait_s)[wait_s >= _LONG_WAIT_S]
    return max(float(rates.median()), 0.0) if len(rates) >= _FEWEST_LONG_WAITS else 0.0


def _in_marks(jobs: pd.DataFrame) -> pd.DataFrame:
    """A mark does not say when its factor changed. It had, by the first start among the job's siblings."""
    marks = jobs["comment"].str.extract(r"coralq\[([\w= -]*)\]", expand=False)
    keys = {"site_factor": "factor", "first_site_factor": "first", "soft_limit_s": "time_min"}
    found = pd.DataFrame(
        {name: marks.str.extract(rf"\b{key}=([0-9]{{1,12}})\b", expand=False) for name, key in keys.items()}
    ).astype(float)
    siblings = [jobs["user"], jobs["submit_s"], found["first_site_factor"], found["site_factor"]]
    later_s = jobs["wait_s"].groupby(siblings, dropna=False).transform("min")
    return found.assign(soft_limit_s=60 * found["soft_limit_s"], later_s=later_s)


def _in_store(workload: Workload, store: str | Path) -> pd.DataFrame:
    """Ids recur, so each job takes the record with its id that ended nearest to it."""
    jobs, outcomes = workload.jobs, read_outcomes(store)
    end_s = workload.epoch_s + jobs["submit_s"] + jobs["wait_s"].fillna(0) + jobs["runtime_s"]
    ours = jobs[["job_id"]].assign(end_s=end_s, row=np.arange(len(jobs))).sort_values("end_s")
    theirs = outcomes.astype({"job_id": jobs["job_id"].dtype}).sort_values("end_s")
    found = pd.merge_asof(ours, theirs, on="end_s", by="job_id", direction="nearest", tolerance=_SAME_END_S)
    found = found.sort_values("row", ignore_index=True)
    held_s = (found["start_s"] - found["factor_changed_s"]).clip(lower=0).fillna(0)
    return found.assign(later_s=(jobs["wait_s"] - held_s).clip(lower=0))
