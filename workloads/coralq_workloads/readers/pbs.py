"""The reader for the accounting logs of PBS Pro, OpenPBS and Torque. A job is its E record."""

import re
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from coralq_workloads.pbs_records import PbsRecord, parse_record
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.rows import batched, read_rows
from coralq_workloads.readers.schema import find_schema
from coralq_workloads.readers.text import Text

_RECORD = re.compile(r"[^;]{0,300}?\d/\d\d?/\d{4} \d\d?:\d\d:\d\d(?:\.\d+)?;(\w);")
_ATTRIBUTES = (
    *("job_id", "user", "name", "account", "queue", "state"),
    *("submit_s", "eligible_s", "start_s", "runtime_s", "request_s"),
    *("nodes", "gpus", "memory_mib", "gpu_type", "reservation", "node_list", "allocated", "allocated_nodes"),
)


def is_pbs_line(line: str) -> bool:
    return bool(_RECORD.match(line))


def read_pbs(text: Text, first_line: int, options: Options) -> ParsedLog:
    log = ParsedLog(text.name, "pbs")
    schema = find_schema([*_ATTRIBUTES, "cpus"], replace(options, columns={}), slurm=False)
    values = attrgetter(*_ATTRIBUTES, "processors")
    rows = (
        (number, ["" if value is None else str(value) for value in values(record)])
        for number, record in _ends(text, first_line, log)
    )
    read_rows(batched(rows, schema), schema, log, replace(options, dates=None, decimal=None))
    return log


def _ends(text: Text, first_line: int, log: ParsedLog) -> Iterator[tuple[int, PbsRecord]]:
    suspended: set[str] = set()
    for number, line, may_be_cut in text.lines(first_line):
        kind = match[1] if (match := _RECORD.match(line)) else None
        record = parse_record(line) if kind == "E" else None
        if kind not in ("E", None) or (record and not record.is_job):
            log.skipped["requeued" if kind == "R" else "other_record"] += 1
            suspended.update(line.split(";")[2:3] * (kind in ("z", "r")))
        elif record and (record.end_s or record.runtime_s) is not None:
            yield number, replace(record, suspended=True) if record.job_id in suspended else record
        elif may_be_cut and line[:1].isdigit():
            raise log.truncated(number)
        else:
            log.reject([number], "there is no whole accounting record")
