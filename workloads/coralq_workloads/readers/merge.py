"""Joining files into one table in which each job stands once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_workloads.errors import CoralQError
from coralq_workloads.readers.parsed import ParsedLog, records
from coralq_workloads.readers.values import flags
from coralq_workloads.table import DATED_FROM_S


def merge(logs: Sequence[ParsedLog]) -> tuple[pa.Table, float, Counter[str]]:
    """Return the jobs, the Unix time from which they count, and the rows that are no finished job."""
    tables = [pa.concat_tables(log.batches or [records({}, 0)]) for log in logs]
    epoch_s = _common_epoch_s(logs, tables)
    for log in logs:
        log.batches = []
    table = pa.concat_tables(
        _shifted(each, log.epoch_s - epoch_s) for each, log in zip(tables, logs, strict=True)
    )
    skipped = sum((log.skipped for log in logs), Counter())
    repeated = _repeated(table, logs, [len(each) for each in tables])
    unfinished, requeued = (flags(pc.equal(table["state"], state)) for state in ("unfinished", "requeued"))
    if unfinished.any():  # An export shows a job running, and the next one shows how it ended.
        keys = table["job_id"]
        ended = keys.filter(~unfinished & ~requeued)
        known = ended.filter(pc.is_in(ended, keys.filter(unfinished).combine_chunks())).combine_chunks()
        repeated |= unfinished & flags(pc.is_in(keys, known)) & flags(pc.not_equal(keys, ""))
    skipped += Counter(
        unfinished=int((unfinished & ~repeated).sum()),
        requeued=int((requeued & ~repeated).sum()),
        duplicate=int(repeated.sum()),
    )
    kept = ~(requeued | repeated)
    return table if kept.all() else table.filter(kept), epoch_s, skipped


def _common_epoch_s(logs: Sequence[ParsedLog], tables: Sequence[pa.Table]) -> float:
    """A scheduler's log counts from its first submission. SWF and tables keep their own numbers."""
    firsts = {}
    for log, table in zip(logs, tables, strict=True):
        submit_s = table["submit_s"].to_numpy()
        if len(known := submit_s[np.isfinite(submit_s) & (submit_s >= 0)]):
            firsts[log.name] = (
                log.epoch_s + known.min(),
                known.min() // 1 if log.from_scheduler else log.epoch_s,
            )
    undated = [name for name, (first_s, _) in firsts.items() if first_s < DATED_FROM_S]
    if undated and len(undated) < len(firsts):
        raise CoralQError(
            f"{undated[0]}: it has no dates, so it cannot be merged with logs that do. Leave it out."
        )
    return float(min((epoch_s for _, epoch_s in firsts.values()), default=0.0))


def _shifted(table: pa.Table, by_s: float) -> pa.Table:
    for name in ("submit_s", "eligible_s") if by_s else ():
        times = table[name].to_numpy()
        shifted = np.where(times >= 0, times + by_s, np.nan)
        table = table.set_column(table.column_names.index(name), name, pa.array(shifted))
    return table


def _repeated(table: pa.Table, logs: Sequence[ParsedLog], counts: Sequence[int]) -> NDArray[np.bool_]:
    """Which rows have the id, submission, wait and runtime of an earlier row.

    An id alone would not do: Slurm reuses ids, and gives each run of a requeued job the same one.
    """
    repeated = np.zeros(len(table), bool)
    if len(logs) == 1 and not logs[0].from_scheduler:
        return repeated
    times = {name: np.fmax(table[name].to_numpy(), -1) for name in ("submit_s", "wait_s", "runtime_s")}
    # Exports disagree on whether a job that never ran has a start.
    times["wait_s"] = np.where(times["runtime_s"] > 0, times["wait_s"], -1)
    rows = _sharing_a_value(times["submit_s"] + np.pi * times["wait_s"] + np.e * times["runtime_s"])
    if not len(rows):
        return repeated
    file = np.repeat(np.arange(len(logs)), counts)[rows]
    suspects = pd.DataFrame({name: values[rows] for name, values in times.items()})
    suspects["id"] = table["job_id"].take(rows).to_pandas()
    # Where ids may repeat or are missing, equal rows of one file are different jobs. The n-th of them is
    # repeated only by the n-th in another file.
    trusted = np.array([log.from_scheduler for log in logs])[file]
    trusted &= ((suspects["id"] != "") & ~suspects["id"].str.endswith("+")).to_numpy()
    suspects["nth"] = 0
    if not trusted.all():
        nth = suspects.assign(file=file).groupby([*suspects.columns, "file"], sort=False).cumcount()
        suspects["nth"] = np.where(trusted, 0, nth)
    repeated[rows] = suspects.duplicated().to_numpy()
    return repeated


def _sharing_a_value(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """A quick sieve, so that few rows need their ids compared."""
    ordered = np.sort(values)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.flatnonzero(pd.Series(values).isin(shared)) if len(shared) else np.empty(0, np.int64)
