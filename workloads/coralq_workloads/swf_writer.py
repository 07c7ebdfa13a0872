"""The SWF writer."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from coralq_workloads.files import atomic_path
from coralq_workloads.swf_format import FIELDS, SIZE_NOTES, STATES, SYNTHETIC_NOTE
from coralq_workloads.table import NUMBER_COLUMNS, Workload

_OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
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
        rows[column] = values.astype(np.int64) if (values % 1 == 0).all() else values
    for column in ("job_id", "user", "account", "name", "queue"):
        rows[column] = _numbered(jobs[column], always=anonymise)
    rows["allocated"] = rows["processors"]
    rows["state"] = jobs["state"].map(_STATE_CODES).fillna(-1).astype(np.int64)
    header = _header(workload)
    if not anonymise:
        queues = dict(zip(rows["queue"].unique(), jobs["queue"].unique(), strict=True))
        header += [
            ("Queue", f"{number} {name}") for number, name in queues.items() if name not in ("", number)
        ]
    opener = _OPENERS.get(Path(path).suffix, open)
    with atomic_path(path) as scratch, opener(scratch, "wt", encoding="utf-8", errors="replace") as out:
        out.write("".join(f"; {key}: {' '.join(str(value).split())}\n" for key, value in header if value))
        rows.to_csv(out, sep=" ", header=False, index=False)


def _header(workload: Workload) -> list[tuple[str, object]]:
    return [
        ("Version", "2.2"),
        ("Acknowledge", workload.credit),
        ("Note", SYNTHETIC_NOTE * workload.synthetic),
        ("Note", SIZE_NOTES.get(workload.size)),
        ("Note", "MaxProcs is the peak in use" * workload.processors_inferred),
        ("UnixStartTime", int(workload.epoch_s)),
        ("TimeZoneString", workload.timezone),
        ("MaxJobs", len(workload)),
        ("MaxRecords", len(workload)),
        ("MaxProcs", workload.processors),
    ]


def _numbered(labels: "pd.Series[str]", *, always: bool) -> "pd.Series[str]":
    known = labels != ""
    if always or not labels[known].str.fullmatch(r"0|[1-9][0-9]{0,14}").all():
        labels = pd.Series(pd.factorize(labels.where(known))[0] + 1, index=labels.index).astype("str")
    return labels.where(known, "-1")
