"""Reading a log, whatever its format.

`sources` opens the files, `detect` picks a reader for each, `merge` joins their jobs, and `selection` applies
the user's filters. Files are read in blocks, so memory grows with the jobs and not with the text.
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, option
from coralq_workloads.public_logs import MIRA
from coralq_workloads.readers import selection
from coralq_workloads.readers.detect import read_stream
from coralq_workloads.readers.merge import merge
from coralq_workloads.readers.options import Options, find_zone
from coralq_workloads.readers.parsed import NotALogError, ParsedLog
from coralq_workloads.readers.sources import streams
from coralq_workloads.readers.store import is_store, read_store
from coralq_workloads.table import UNITS, Workload

_WARNINGS_SHOWN = 20


def read_log(
    path: str | Path | Iterable[str | Path],
    *,
    processors: int | None = None,
    columns: Mapping[str, str] | None = None,
    fields: str | None = None,
    size: str | None = None,
    since: str | None = None,
    until: str | None = None,
    partitions: Sequence[str] = (),
    timezone: str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    arrival: str = "eligible",
    default_request_s: float | None = None,
) -> Workload:
    """Read SWF, sacct, jobcomp, PBS, CSV or Parquet, plain or compressed. The content tells the format.

    `path` is a file, a folder, `-` for standard input, or several of them, which are merged.

    - `processors`: the machine's size. By default it is what the log says, or else the peak in use.
    - `columns`: a table's own header for columns of the job table, such as `{"request_s": "limit:min"}`.
    - `fields`: what followed sacct's `-o`, for an export without a header.
    - `size`: count the `cpus` that a job asked for, those `allocated` to it, its `nodes` or its `gpus`.
    - `since`, `until`: keep the jobs that arrived from the first ISO date on, and before the second.
    - `partitions`: keep the jobs of these partitions or queues.
    - `timezone`: the zone of times that name none. By default it is this machine's.
    - `dates`: `day-first`, `month-first` or `serial`. `decimal`: `point` or `comma`.
    - `arrival`: a job joins the queue when it became `eligible`, or at `submit`.
    - `default_request_s`: the request of jobs that record none.
    """
    options = Options(
        **{name: value for name, value in locals().items() if name != "path" and value is not None}
    )
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise CoralQError("No log is named. Give a file, a folder, or - for standard input.")
    name = "standard input" if str(paths[0]) == "-" else str(paths[0])
    name += f" and {len(paths) - 1} more" * (len(paths) > 1)
    return _workload(name, *_read_files(name, paths, options), options)


def _read_files(
    name: str, paths: Sequence[str | Path], options: Options
) -> tuple[list[ParsedLog], list[str]]:
    logs, warnings = [], []
    for path in paths:
        if is_store(path):
            logs.append(read_store(path, options))
            warnings += logs[-1].warnings
            continue
        for stream in streams(path):
            try:
                logs.append(read_stream(stream, options))
                warnings += logs[-1].warnings
            except NotALogError as error:
                # A folder holds a README, and PBS leaves an empty file for a quiet day.
                if not stream.member and (stream.start or len(paths) == 1):
                    raise
                cause = str(error).removeprefix(stream.name).partition(". ")[0]
                warnings.append(f"{stream.name}{cause}, so it was skipped.")
    if not logs:
        raise CoralQError(" ".join([f"{name}: there is no job log in it.", *warnings[:3]]))
    if not any(log.batches or log.skipped.total() for log in logs):
        raise CoralQError(f"{name}: it has a header but no jobs. It may be truncated; export it again.")
    if len({log.size for log in logs}) > 1:
        raise CoralQError(
            f"{name}: some files count {logs[0].size} and others do not. Choose one with {option('size')}."
        )
    if (more := len(warnings) - _WARNINGS_SHOWN) > 0:
        warnings[_WARNINGS_SHOWN:] = [
            f"{name}: and {more:,} more warnings. Inspect single files to see them."
        ]
    return logs, warnings


def _workload(name: str, logs: list[ParsedLog], warnings: list[str], options: Options) -> Workload:
    jobs, epoch_s, skipped = merge(logs)
    if MIRA.is_in(jobs):
        logs = [replace(log, credit=MIRA.credit, processors=MIRA.sizes.get(log.size)) for log in logs]
    timezone = options.timezone or next((log.timezone for log in logs if find_zone(log.timezone)), "")
    dropped, notes = Counter(malformed=sum(log.malformed for log in logs)), []
    if options.partitions:
        numbers = {label: number for log in logs for label, number in log.partition_names.items()}
        chosen = selection.in_partitions(jobs, options, numbers, name)
        jobs, dropped["other_partition"] = _kept(jobs, chosen)
    # A header's size is the whole machine's, and a partition is less.
    stated = max((log.processors or 0 for log in logs), default=0) or None
    processors, peak = options.processors, None
    if processors is None and (stated is None or dropped["other_partition"]):
        peak = selection.peak_in_use(jobs, zero_waits_are_real=all(log.from_scheduler for log in logs))
    if peak:
        unit = UNITS[logs[0].size]
        notes.append(
            f"the machine's size is taken to be {peak:,} {unit}, the peak in use. "
            f"If not, give {option('processors')}."
        )
    if options.arrival == "eligible" and jobs["eligible_s"].notna().any():
        jobs, moved = selection.arriving_when_eligible(jobs)
        if moved:
            notes.append(f"{moved:,} held or dependent job(s) arrive when eligible; see {option('arrival')}.")
    if options.since or options.until:
        chosen = selection.in_dates(epoch_s + jobs["submit_s"].to_numpy(), options, find_zone(timezone), name)
        jobs, dropped["outside_dates"] = _kept(jobs, chosen)
    if options.default_request_s:
        jobs = jobs.assign(
            request_s=jobs["request_s"].where(jobs["request_s"] > 0, options.default_request_s)
        )
    notes += _doubts(jobs)
    if (jobs["job_id"] == "").all():
        jobs = jobs.drop(columns="job_id")
    inferred = processors is None and (bool(peak) or any(log.processors_inferred for log in logs))
    workload = Workload.from_table(jobs, (peak or stated) if processors is None else processors, name)
    return replace(
        workload,
        format="+".join(dict.fromkeys(log.format for log in logs)),
        dropped={**+dropped, **workload.dropped},
        skipped=dict(skipped),
        warnings=(*warnings, *(f"{name}: {note}" for note in notes)),
        credit="; ".join(dict.fromkeys(log.credit for log in logs if log.credit)),
        synthetic=any(log.synthetic for log in logs),
        epoch_s=epoch_s,
        size=logs[0].size,
        processors_inferred=inferred,
        timezone=timezone,
    )


def _kept(jobs: pd.DataFrame, chosen: NDArray[np.bool_]) -> tuple[pd.DataFrame, int]:
    """The chosen jobs, and how many finished ones are not among them."""
    return jobs[chosen], int((jobs["state"][~chosen] != "unfinished").sum())


def _doubts(jobs: pd.DataFrame) -> list[str]:
    doubts = []
    if len(jobs) and (jobs["user"] == "").all():
        doubts.append("it names no users, so estimates cannot learn each user's habits.")
    if len(clusters := sorted(filter(None, jobs["cluster"].unique()))) > 1:
        doubts.append(f"it mixes the clusters {', '.join(clusters[:10])}. Export one, with sacct's -M.")
    far_over = (jobs["runtime_s"] > 2 * jobs["request_s"]) & (jobs["request_s"] > 0)
    if far_over.sum() > len(jobs) * (0.5 if len(jobs) < 50 else 0.15):
        doubts.append(
            f"{far_over.mean():.0%} of jobs ran for over twice their request. If requests are in minutes, "
            f"add {option('columns', {'request_s': 'HEADER:min'})}; in hours, `:h`."
        )
    return doubts
