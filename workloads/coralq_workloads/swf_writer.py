"""The SWF writer."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from coralq_common.files import atomic_path
from coralq_workloads.swf_format import FIELDS, PEAK_NOTE, SIZE_NOTES, STATES, SYNTHETIC_NOTE
from coralq_workloads.table import NUMBER_COLUMNS, Workload

_PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    # With no name and no time in its header, the same log gives the same bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
}
_ROWS = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
_STATE_CODES = {state: code for code, state in STATES.items()} | {"timeout": 0}


def write_swf(workload: Workload, path: str | Path, *, anonymise: bool = False) -> None:
    """Write the usable jobs, compressed when the name ends in .gz, .bz2 or .xz.

    SWF holds only numbers, so a column of names is numbered in order of first appearance. The header
    keeps the queues' names. `anonymise` leaves those out, and also renumbers ids that were numbers already.
    """
    jobs = workload.jobs
    rows = pd.DataFrame(-1, index=jobs.index, columns=list(FIELDS))
    for column in NUMBER_COLUMNS:
        values = jobs[column].fillna(-1)
        rows[column] = values.astype(np.int64) if (values % 1 == 0).all() else values.astype("str")
    for column in ("job_id", "user", "account", "name", "queue"):
        rows[column] = numbered(jobs[column], always=anonymise)
    held = jobs["allocated_cpus"] if workload.size == "cpus" else jobs["processors"]
    rows["allocated"] = held.where(held > 0, jobs["processors"])
    each_kib = np.ceil(jobs["memory_mib"] * 1024 / jobs["processors"])
    rows["requested_memory"] = np.where(each_kib > 0, each_kib, -1).astype(np.int64)
    rows["state"] = jobs["state"].map(_STATE_CODES).fillna(-1).astype(np.int64)
    header = _header(workload)
    if not anonymise:
        queues = dict(zip(rows["queue"].unique(), jobs["queue"].unique(), strict=True))
        header += [
            ("Queue", f"{number} {name}") for number, name in queues.items() if name not in ("", number)
        ]
    comments = "".join(f"; {key}: {' '.join(str(value).split())}\n" for key, value in header if value)
    packed = _PACKERS.get(Path(path).suffix.lower(), nullcontext)
    with atomic_path(path) as scratch, scratch.open("wb") as file, packed(file) as out:
        out.write(comments.encode(errors="replace"))
        pyarrow.csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), out, _ROWS)


def _header(workload: Workload) -> list[tuple[str, object]]:
    return [
        ("Version", "2.2"),
        ("Acknowledge", workload.credit),
        ("Note", SYNTHETIC_NOTE * workload.synthetic),
        ("Note", SIZE_NOTES.get(workload.size)),
        ("Note", PEAK_NOTE * workload.processors_inferred),
        ("UnixStartTime", int(workload.epoch_s)),
        ("TimeZoneString", workload.timezone),
        ("MaxJobs", len(workload)),
        ("MaxRecords", len(workload)),
        ("MaxProcs", workload.processors),
    ]


def numbered(labels: "pd.Series[str]", *, always: bool) -> "pd.Series[str]":
    known = labels != ""
    if always or not labels[known].str.fullmatch(r"0|[1-9][0-9]{0,14}").all():
        labels = pd.Series(pd.factorize(labels.where(known))[0] + 1, index=labels.index).astype("str")
    return labels.where(known, "-1")
