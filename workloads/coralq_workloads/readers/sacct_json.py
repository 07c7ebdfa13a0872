"""The reader for `sacct --json` and slurmrestd's `slurmdb/jobs`, from Slurm 21.08 on.

A year of it is gigabytes, so it is decoded one job at a time. What `jq` makes of it reads too: the bare
list of jobs, or one job a line.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

import ijson
import numpy as np

from coralq_common.errors import CoralQError
from coralq_workloads.readers.foreign import THROUGH_A_TABLE
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_COMMAND, NotALogError, ParsedLog
from coralq_workloads.readers.rows import Row, batched, read_rows
from coralq_workloads.readers.schema import find_schema
from coralq_workloads.readers.text import Text

MAX_JOB_BYTES, MAX_DEPTH = 256 << 20, 5000
_START = re.compile(r"""\s*(?:\{\s*(?:"|$)|\[\s*(?:[{\[]|$))""")
_NO_JSON = re.compile(r"\n(?!null|true|false)(?:[A-Za-z`$#(]|\[\w+@).*")  # Such as a shell's prompt.
_NO_NUMBER = re.compile(r'": ?(?:NaN|-?Infinity)\b')  # Python writes them, though JSON has neither.
_STEPS, _NO_BRACKETS = bytes.maketrans(b"[{]}", b"\1\1\xff\xff"), bytes(set(range(256)) - set(b"[{]}"))
_EXPORT = f"On Slurm, export the jobs with:\n  {SACCT_COMMAND}"
_NO_VALUE = 0xFFFFFFFE  # Slurm's marks for unset and infinite are this and above.
_PATHS = {
    **{name: name.lower() for name in ("User", "Account", "Partition", "Cluster", "Constraints", "QOS")},
    **{name: f"time.{name.lower()}" for name in ("Eligible", "Start", "End", "Suspended")},
    "JobID": "job_id",
    "JobName": "name",
    "Submit": "time.submission",
    "ElapsedRaw": "time.elapsed",
    "TimelimitRaw": "time.limit",
    "ReqCPUS": "required.CPUs",
    "NNodes": "allocation_nodes",
    "Reservation": "reservation.name",
    "Comment": "comment.job",
    "NodeList": "nodes",
    "Priority": "priority",
}
_HEADERS = (*_PATHS, "State", "AllocTRES", "ReqTRES", "ReqMem")


def is_json_line(line: str) -> bool:
    return bool(_START.match(line))


def read_sacct_json(text: Text, first_line: int, options: Options) -> ParsedLog:
    log, schema = ParsedLog(text.name, "sacct-json"), find_schema(_HEADERS, options, slurm=True)
    read_rows(batched(_rows(_jobs(text, first_line, log), log), schema), schema, log, options)
    return log


def _rows(jobs: Iterator[Any], log: ParsedLog) -> Iterator[Row]:
    for number, job in enumerate(jobs, 1):
        if isinstance(job, dict) and isinstance(job.get("time"), dict):
            yield number, _row(job)
        elif isinstance(job, dict) and "job_state" in job:
            raise CoralQError(
                f"{log.name}: this is squeue's or scontrol's view of the queue and no history. {_EXPORT}"
            )
        else:
            log.reject([number], "a job has no `time`, as it has in sacct's JSON")


def _row(job: dict[str, Any]) -> list[str]:
    cells = {header: _cell(job, path) for header, path in _PATHS.items()}
    cells |= {
        header: "" for header in ("Submit", "Eligible", "Start", "End", "Reservation") if cells[header] == "0"
    }
    cells["User"] = cells["User"] or _cell(job, "association.user")
    for mark, group, member in (("_", "array", "task_id"), ("+", "het", "job_offset")):
        whole, part = _cell(job, f"{group}.job_id"), _cell(job, f"{group}.{member}")
        if whole not in ("", "0") and part:
            cells["JobID"] = f"{whole}{mark}{part}"
    state = _find(job, "state.current")  # From 23.11 a list: the state, then flags such as REQUEUED.
    words = [word for word in (state if isinstance(state, list) else [state]) if isinstance(word, str)]
    cells["State"] = next((word for word in words if word in ("REQUEUED", "RESIZING")), " ".join(words))
    cells["AllocTRES"] = _resources(job, "tres.allocated")
    cells["ReqTRES"] = _resources(job, "tres.requested")
    per_cpu, per_node = (_cell(job, f"required.memory_per_{each}") for each in ("cpu", "node"))
    cells["ReqMem"] = f"{per_cpu}Mc" if per_cpu not in ("", "0") else f"{per_node}Mn"
    return [cells[header] for header in _HEADERS]


def _find(job: dict[str, Any], path: str) -> Any:
    """The value at `outer.inner`."""
    outer, _, inner = path.partition(".")
    value = job.get(outer)
    return (value.get(inner) if isinstance(value, dict) else None) if inner else value


def _cell(job: dict[str, Any], path: str) -> str:
    value = _find(job, path)
    if isinstance(value, dict):  # From 23.02, a number that may be unset or infinite.
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if isinstance(value, str):
        return value
    if isinstance(value, (int, Decimal)):
        return "" if _NO_VALUE <= value <= _NO_VALUE + 1 else str(value).removesuffix(".0")
    return "" if value is None else "?"


def _resources(job: dict[str, Any], path: str) -> str:
    entries = _find(job, path)
    return ",".join(
        f"{_cell(entry, 'name') or _cell(entry, 'type')}={_cell(entry, 'count')}"
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and entry.get("type") in ("cpu", "node", "mem", "gres")
    )


def _jobs(text: Text, first_line: int, log: ParsedLog) -> Iterator[Any]:
    chunks = text.chunks(first_line)
    first = next(chunks)
    key = re.search(r'"(jobs|job_id)"\s*:', first)
    path = "item" if first.lstrip().startswith("[") else "jobs.item" if key and key[1] == "jobs" else ""
    if not key and not path:
        raise NotALogError(f"{log.name}: this JSON holds no `jobs`. {THROUGH_A_TABLE} {_EXPORT}")
    jobs = ijson.sendable_list()
    parser, size, depth = ijson.items_coro(jobs, path, multiple_values=True), 0, 0
    try:
        for chunk in chain([first], chunks):
            after = _NO_JSON.search(chunk)
            data = _NO_NUMBER.sub('": null', chunk[: after.start()] if after else chunk).encode()
            # ijson has no limits of its own, and its memory grows with the square of the depth.
            brackets = np.frombuffer(data.translate(_STEPS, _NO_BRACKETS), np.int8)
            size, depths = size + len(data), depth + np.cumsum(np.append(0, brackets))
            if size > MAX_JOB_BYTES or depths.max() > MAX_DEPTH:
                limits = f"larger than {MAX_JOB_BYTES >> 20} MiB, or nested over {MAX_DEPTH:,} levels deep"
                raise CoralQError(f"{log.name}: a job in this JSON is {limits}. {_EXPORT}")
            if data:
                parser.send(data)
            size, depth = (0, 0) if jobs else (size, depths[-1])
            yield from jobs
            jobs.clear()
            if after:
                log.warn(f"ignored the text after the JSON, from {after[0].strip()[:40]!r} on.")
                break
        parser.close()
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        cause = " ".join(str(error).split("\n")[:2])[:200]
        raise CoralQError(
            f"{log.name}: the JSON is truncated or damaged ({' '.join(cause.split())}). {_EXPORT}"
        ) from error
