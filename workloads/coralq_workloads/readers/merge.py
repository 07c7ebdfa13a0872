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
from coralq_workloads.readers.values import Floats, flags
from coralq_workloads.table import DATED_FROM_S

_TIMES = ("submit_s", "wait_s", "runtime_s")
_ODD_MULTIPLIER = 0x2545F4914F6CDD1D  # Spreads a number's low bits over its high ones.


def merge(logs: Sequence[ParsedLog]) -> tuple[pa.Table, float, Counter[str]]:
    """Return the jobs, the Unix time from which they count, and the rows that are no finished job."""
    epoch_s, batches, counts = _common_epoch_s(logs), [], []
    for log in logs:
        batches += [_shifted(batch, log.epoch_s - epoch_s) for batch in log.batches]
        counts.append(sum(map(len, log.batches)))
        log.batches = []
    table = pa.concat_tables(batches or [records({}, 0)])
    skipped = sum((log.skipped for log in logs), Counter())
    repeated = _repeated(table, logs, counts)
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
    if not len(table) or (len(logs) == 1 and not logs[0].from_scheduler):
        return repeated
    sums = [
        submit + np.pi * wait + np.e * runtime for submit, wait, runtime in map(_times, table.to_batches())
    ]
    shared = _sharing_a_value(np.concatenate(sums))
    if not len(rows := np.flatnonzero(shared)):
        return repeated
    file = np.searchsorted(np.cumsum(counts), rows, side="right")
    found = table.select(["job_id", *_TIMES]).filter(shared)
    suspects = pd.DataFrame(dict(zip(_TIMES, _times(found), strict=True)))
    suspects["id"] = found["job_id"].to_pandas()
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


def _times(jobs: pa.Table | pa.RecordBatch) -> tuple[Floats, Floats, Floats]:
    submit_s, wait_s, runtime_s = (np.fmax(np.asarray(jobs[name]), -1) for name in _TIMES)
    wait_s[runtime_s <= 0] = -1  # Exports disagree on whether a job that never ran has a start.
    return submit_s, wait_s, runtime_s


def _sharing_a_value(values: Floats) -> NDArray[np.bool_]:
    """A quick sieve, so that few rows need their ids compared. It may let through more than those rows.

    Each key is a hash of the value above the row's number, so one plain sort brings equal values together.
    """
    row_bits = len(values).bit_length()
    keys = values.view(np.int64) * _ODD_MULTIPLIER
    keys &= -1 << row_bits
    keys |= np.arange(len(values))
    keys.sort()
    differences = keys[1:] ^ keys[:-1]
    firsts = np.flatnonzero((differences >= 0) & (differences < 1 << row_bits))
    shared = np.zeros(len(values), bool)
    shared[keys[np.concatenate([firsts, firsts + 1])] & ~(-1 << row_bits)] = True
    return shared
