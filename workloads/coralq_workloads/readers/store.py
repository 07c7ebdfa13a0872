"""The daemon's store as a log: a live one, a stopped one or a backup, in any of its formats."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coralq_common.errors import CoralQError, option
from coralq_workloads.estimator import Job
from coralq_workloads.readers.merge import merge
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import ParsedLog, records
from coralq_workloads.readers.sources import Stream
from coralq_workloads.store_format import (
    APPLICATION_ID,
    FILE,
    FUTURE_S,
    OUTCOME,
    TABLES,
    DamagedStoreError,
    selection,
    snapshot,
)
from coralq_workloads.table import Workload

_MAGIC = b"SQLite format 3\0"
_ROWS_PER_BATCH = 20_000
_SIZE_COLUMNS = {"cpus": "processors", "nodes": "nodes", "gpus": "gpus"}


def is_store(path: str | Path) -> bool:
    """Whether this is a state folder, or a file to open in place, where its write-ahead log is."""
    place = Path(path)
    try:
        if place.is_dir():
            return (place / FILE).exists()
        if str(path) == "-" or not place.is_file():
            return False
        if place.name == FILE:
            return True
        with place.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False  # Reading it as any other log says why.


def holds_store(stream: Stream) -> bool:
    return stream.start.startswith(_MAGIC) and stream.start[68:72] == APPLICATION_ID.to_bytes(4)


def read_store_stream(stream: Stream, options: Options) -> ParsedLog:
    """Read a backup that is compressed, piped or in an archive. SQLite needs it as a file."""
    with tempfile.TemporaryDirectory(prefix="coralq-") as folder:
        copy = Path(folder, FILE)
        try:
            with copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            return read_store(copy, options, stream.name)
        except OSError as error:
            raise CoralQError(f"{stream.name}: cannot unpack it in {folder}: {error.strerror}.") from error
        except CoralQError as error:
            raise CoralQError(str(error).replace(str(copy.resolve()), stream.name)) from error


def read_latest(path: Path, most: int) -> Workload:
    """The `most` jobs that ended last, and the running ones. Its memory does not grow with the store."""
    ran = f"WHERE runtime_s > 0 ORDER BY end_s DESC LIMIT {most:d}"
    jobs, epoch_s, _ = merge([read_store(path, Options(), clauses=(ran, "WHERE start_s IS NOT NULL"))])
    return replace(Workload.from_table(jobs, name=str(path)), epoch_s=epoch_s)


def read_store(
    path: str | Path, options: Options, name: str | None = None, clauses: Sequence[str] = ("", "")
) -> ParsedLog:
    log = ParsedLog(name or str(path), "store", size=options.size or "cpus")
    if log.size not in _SIZE_COLUMNS:
        raise CoralQError(f"{log.name}: a store does not keep allocations, so leave out {option('size')}.")
    with snapshot(Path(path)) as connection:
        ended = _table(
            connection, "ended", [*Job._fields, "start_s", "end_s", "runtime_s", "state"], path, clauses[0]
        )
        active = _table(connection, "active", [*Job._fields, "start_s"], path, clauses[1])
    if not len(ended):
        raise CoralQError(f"{log.name}: this store has no finished job yet.")
    active = active.append_column("state", pa.repeat(pa.scalar("unfinished", pa.large_string()), len(active)))
    jobs = _in_order(pa.concat_tables([ended, active], promote_options="default"))
    latest_s = pc.max_element_wise(jobs["submit_s"], jobs["start_s"], jobs["end_s"]).to_numpy()
    if (future := latest_s >= time.time() + FUTURE_S).any():
        log.warn(f"left out {future.sum():,} job(s) dated in the future, as the daemon does.")
        jobs = jobs.filter(~future)
    submit_s = jobs["submit_s"].to_numpy()
    log.epoch_s = float(submit_s.min(initial=np.inf) // 1) if len(jobs) else 0.0
    columns = {
        name: column if pa.types.is_large_string(column.type) else column.to_numpy()
        for name, column in zip(jobs.column_names, jobs.columns, strict=True)
    }
    columns |= {
        "submit_s": submit_s - log.epoch_s,
        "wait_s": np.maximum(_start_s(jobs) - submit_s, 0),
        "processors": columns[_SIZE_COLUMNS[log.size]],
    }
    log.add(records(columns, len(jobs)))
    return log


def read_outcomes(path: str | Path) -> pd.DataFrame:
    """What became of each ended job in CoralQ's hands, in order of submission and in Unix time.

    The columns are `job_id`, `user`, `submit_s`, `end_s`, `runtime_s` and those of `store_format.OUTCOME`.
    A number that was not recorded is NaN, and so is the start of a job that never ran.
    """
    names = ["job_id", "user", "submit_s", "end_s", "runtime_s", *OUTCOME]
    with snapshot(Path(path)) as connection:
        jobs = _in_order(_table(connection, "ended", names, path))
    outcomes: pd.DataFrame = jobs.to_pandas()
    return outcomes.assign(start_s=np.where(outcomes["runtime_s"] > 0, _start_s(jobs), np.nan))


def _table(
    connection: sqlite3.Connection, table: str, names: Sequence[str], path: str | Path, clause: str = ""
) -> pa.Table:
    is_text = (TABLES[table][name][0].startswith("TEXT") for name in names)
    schema = pa.schema(
        zip(names, (pa.large_string() if text else pa.float64() for text in is_text), strict=True)
    )
    cursor = connection.execute(f"SELECT {selection(connection, table, names)} FROM {table} {clause}")
    batches = []
    while rows := cursor.fetchmany(_ROWS_PER_BATCH):
        try:
            batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema=schema))
        except pa.ArrowException as error:
            raise DamagedStoreError(Path(path), "a value is of the wrong type") from error
    return pa.Table.from_batches(batches, schema)


def _in_order(jobs: pa.Table) -> pa.Table:
    """Jobs of one second go by their ids. In the store's own order, the one to end first would come first."""
    keys = pa.table({"at": jobs["submit_s"], "digits": pc.utf8_length(jobs["job_id"]), "id": jobs["job_id"]})
    return jobs.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))


def _start_s(jobs: pa.Table) -> np.ndarray:
    """A job whose start was not reported is taken to have run without a break."""
    start_s: np.ndarray = pc.coalesce(
        jobs["start_s"], pc.subtract(jobs["end_s"], jobs["runtime_s"])
    ).to_numpy()
    return start_s
