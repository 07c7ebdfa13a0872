"""The jobs that a site's scheduler saw: a log's usable ones, and those that only took room."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_backfill_sim.slurm.records import NONE
from coralq_workloads.table import Workload

_UNEXPLAINED_WAIT_S = 600


@dataclass(frozen=True)
class Arrivals:
    """Arrays have an entry for each row of `workload`, whose `submit_s` is when the job joins the queue."""

    workload: Workload
    log_row: NDArray[np.int64]  # NONE for a job that only takes room.
    since_s: NDArray[np.float64]  # When it began to age.
    withdraw_s: NDArray[np.float64]  # When it leaves the queue if it has not started.

    def only(self, kept: NDArray[np.bool_]) -> "Arrivals":
        if kept.all():
            return self
        workload = replace(self.workload, jobs=self.workload.jobs[kept].reset_index(drop=True))
        return Arrivals(workload, self.log_row[kept], self.since_s[kept], self.withdraw_s[kept])


def arrivals_of(workload: Workload, holds_s: Mapping[str, float]) -> Arrivals:
    """Jobs that never ran hold their place in the queue until they left it, and run for no time if reached.

    Jobs that were still running when the log was written run until its last event. A held job joins the
    queue, and begins to age, when its hold ends.
    """
    jobs, unstarted, unfinished = workload.jobs, workload.unstarted, workload.unfinished
    ends_s = jobs["submit_s"] + jobs["wait_s"].fillna(0) + jobs["runtime_s"]
    last_s = np.fmax(ends_s.max(), (unfinished["submit_s"] + unfinished["wait_s"].fillna(0)).max())
    unstarted = unstarted[unstarted["wait_s"] > 0]
    unfinished = unfinished[~unfinished["job_id"].isin(unstarted["job_id"])] if len(unstarted) else unfinished
    ran_s = (last_s - unfinished["submit_s"] - unfinished["wait_s"]).fillna(0)
    parts = (
        (jobs, np.full(len(jobs), np.inf)),
        (unstarted, (unstarted["submit_s"] + unstarted["wait_s"]).to_numpy(float)),
        (unfinished.assign(runtime_s=ran_s), np.where(unfinished["wait_s"].isna(), last_s, np.inf)),
    )
    table = pd.concat([part for part, _ in parts if len(part)], ignore_index=True)
    withdraw_s, since_s = np.concatenate([times for _, times in parts]), table["submit_s"].to_numpy(float)
    if holds_s:
        since_s = since_s + table["job_id"].map(holds_s).fillna(0).to_numpy(float)
    arrival_s = np.maximum(since_s, _not_before_s(table, jobs))
    order = np.lexsort((since_s, arrival_s))
    order = order[arrival_s[order] < withdraw_s[order]]
    table = table.assign(submit_s=arrival_s)
    if not np.array_equal(order, np.arange(len(table))):
        table = table.iloc[order].reset_index(drop=True)
    log_row = np.where(order < len(jobs), order, NONE)
    return Arrivals(replace(workload, jobs=table), log_row, since_s[order], withdraw_s[order])


def _not_before_s(table: pd.DataFrame, jobs: pd.DataFrame) -> NDArray[np.float64] | float:
    """Hold back the jobs that were submitted before the log begins, which is when its first job ends.

    An export lacks the jobs that ended before its period, so the machine seems empty while the first jobs
    wait. Those that were running by then start when they did, and the others no sooner than then.
    """
    start_s = jobs["submit_s"] + jobs["wait_s"]
    begin_s = (start_s + jobs["runtime_s"]).min()
    idle_s = start_s.min() - jobs["submit_s"].iloc[0]
    if not (idle_s > _UNEXPLAINED_WAIT_S or (jobs["wait_s"][start_s < begin_s] > _UNEXPLAINED_WAIT_S).any()):
        return -np.inf
    started_s = (table["submit_s"] + table["wait_s"]).where(table["runtime_s"] > 0)
    return np.asarray(np.fmin(started_s, begin_s), float)
