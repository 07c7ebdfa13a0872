"""Joining files into one table in which each job stands once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_workloads.readers.parsed import ParsedLog, records
from coralq_workloads.table import DATED_FROM_S

_TIMES = ["submit_s", "eligible_s", "wait_s", "runtime_s"]
_LONGEST_REQUEUE_S = 7 * 86_400  # A job that arrives later than this after a run has only reused its id.


def merge(logs: Sequence[ParsedLog]) -> tuple[pd.DataFrame, float, Counter[str]]:
    """Return the jobs, the Unix time from which they count, and the rows that are no finished job."""
    epoch_s = _common_epoch_s(logs)
    file = np.repeat(np.arange(len(logs)), [sum(map(len, log.batches)) for log in logs])
    batches = [batch for log in logs for batch in log.batches] or [records({}, 0)]
    jobs = pa.concat_tables(batches, promote_options="default").to_pandas(
        split_blocks=True, use_threads=False
    )
    for held in (batches, *(log.batches for log in logs)):
        held.clear()
    shift_s = np.array([log.epoch_s - epoch_s for log in logs])[file]
    for name in ("submit_s", "eligible_s"):
        jobs[name] = jobs[name].where(jobs[name] >= 0) + shift_s
    skipped = sum((log.skipped for log in logs), Counter())
    duplicate, requeued = np.zeros(len(jobs), bool), (jobs["state"] == "requeued").to_numpy(copy=True)
    may_repeat = len(logs) > 1 or logs[0].from_scheduler or requeued.any() or jobs["interrupted"].any()
    if may_repeat and (shared := _sharing_an_id(pa.chunked_array(jobs["job_id"]))).any():
        rows = jobs.loc[shared, ["job_id", "user", "state", "interrupted", *_TIMES]].assign(file=file[shared])
        named = (rows["job_id"] != "") & ~rows["job_id"].str.endswith("+")
        rows["trusted"] = named & np.array([log.from_scheduler for log in logs])[file[shared]]
        duplicate[shared] = _repeated(rows)
        runs, pieces = _joined_pieces(rows[named & ~duplicate[shared]])
        last, earlier = _last_runs(runs)
        for name in _TIMES:
            jobs[name] = jobs[name].mask(jobs.index.isin(last.index), last[name])
        duplicate[pieces] = duplicate[earlier.index[earlier["state"] == "unfinished"]] = True
        requeued[earlier.index] = True
    kept = ~(requeued | duplicate)
    jobs = jobs if kept.all() else jobs[kept]
    skipped += Counter(
        unfinished=int((jobs["state"] == "unfinished").sum()),
        requeued=int((requeued & ~duplicate).sum()),
        duplicate=int(duplicate.sum()),
    )
    return jobs, epoch_s, skipped


def _common_epoch_s(logs: Sequence[ParsedLog]) -> float:
    """A scheduler's log counts from its first submission. SWF and tables keep their own numbers."""
    firsts = {}
    for log in logs:
        columns = (batch["submit_s"].to_numpy() for batch in log.batches)
        first_s = min((times[times >= 0].min(initial=np.inf) for times in columns), default=np.inf)
        if first_s < np.inf:
            firsts[log.name] = log.epoch_s + first_s, first_s // 1 if log.from_scheduler else log.epoch_s
    undated = [name for name, (first_s, _) in firsts.items() if first_s < DATED_FROM_S]
    if undated and len(undated) < len(firsts):
        raise CoralQError(
            f"{undated[0]}: it has no dates, so it cannot be merged with logs that do. Leave it out."
        )
    return float(min((epoch_s for _, epoch_s in firsts.values()), default=0.0))


def _sharing_an_id(ids: pa.ChunkedArray) -> NDArray[np.bool_]:
    """A sieve that may let more rows through: it compares the last eight bytes, as one number."""
    ends = pc.binary_slice(pc.ascii_lpad(ids, 8).cast(pa.binary()), -8).cast(pa.binary(8)).combine_chunks()
    keys = ends.view(pa.int64()).to_numpy().byteswap()  # Ids rise, so this way they are nearly sorted.
    ordered = np.sort(keys, kind="stable")
    return pd.Series(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy()


def _repeated(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows have the id, submission, wait and runtime of an earlier row.

    An id alone would not do: Slurm reuses ids, and gives each run of a requeued job the same one.
    """
    keys = rows[["job_id", "submit_s", "wait_s", "runtime_s"]].fillna(-1)
    keys.loc[keys["runtime_s"] == 0, "wait_s"] = -1  # Exports disagree on whether such a job has a start.
    # Where ids may repeat or are missing, equal rows of one file are different jobs. The n-th of them is
    # repeated only by the n-th in another file.
    nth = keys.groupby([*keys.columns, rows["file"]], sort=False).cumcount()
    return keys.assign(nth=nth.where(~rows["trusted"], 0)).duplicated()


def _joined_pieces(rows: pd.DataFrame) -> tuple[pd.DataFrame, "pd.Index[int]"]:
    """One row a run, in order, and the other rows.

    One export shows a job waiting or running and the next how it ended. `sacct -T` also cuts a run's start
    and end at the export's window, so the run began where its first piece did.
    """
    start_s = rows["submit_s"] + rows["wait_s"]
    rows = rows.assign(
        start_s=start_s, end_s=start_s + rows["runtime_s"], ended=rows["state"] != "unfinished"
    )
    rows["final"] = rows["ended"] & (rows["state"] != "requeued") & (rows["interrupted"] != 1)
    rows = rows.sort_values(["job_id", "submit_s", "start_s", "ended", "final"], na_position="first")
    before = rows.assign(end_s=rows.groupby(["job_id", "submit_s"])["end_s"].cummax()).shift()
    inside, alike = rows["start_s"] < before["end_s"], rows["state"].eq(before["state"])
    follows = (rows["start_s"] > before["start_s"]) & (rows["start_s"] <= before["end_s"] + 1)
    cut = rows["trusted"] & ((inside & alike) | (follows & before["final"].eq(True)))
    goes_on = rows["job_id"].eq(before["job_id"]) & rows["submit_s"].eq(before["submit_s"])
    rows["run"] = (~(goes_on & (before["ended"].eq(False) | cut))).cumsum()
    lost_s = (rows["start_s"] - rows.groupby("run")["start_s"].transform("min")).fillna(0)
    rows = rows.assign(wait_s=rows["wait_s"] - lost_s, runtime_s=rows["runtime_s"] + lost_s)
    runs = rows.sort_values(["run", "ended", "end_s"]).drop_duplicates("run", keep="last")
    return runs, rows.index.difference(runs.index)


def _last_runs(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each job's last run, with the job's first arrival, and the earlier runs.

    Slurm gives a requeued job a new submission time, and may record the run as NODE_FAIL or PREEMPTED.
    """
    before = runs.shift()
    again = runs["job_id"].eq(before["job_id"]) & runs["user"].eq(before["user"]) & before["final"].eq(False)
    again &= ~(runs["submit_s"] > before["end_s"] + _LONGEST_REQUEUE_S)
    first = runs.iloc[np.maximum.accumulate(np.where(again, 0, np.arange(len(runs))))].set_axis(runs.index)
    wait_s = runs["wait_s"] + (runs["submit_s"] - first["submit_s"]).fillna(0)
    runs = runs.assign(submit_s=first["submit_s"], eligible_s=first["eligible_s"], wait_s=wait_s)
    followed = again.shift(-1, fill_value=False)
    return runs[~followed], runs[followed]
