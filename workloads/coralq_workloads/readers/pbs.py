"""The reader for the accounting logs of PBS Pro, OpenPBS and Torque. A job is its E record."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from coralq_workloads.pbs_records import PbsRecord, parse_record
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.rows import batched, read_rows
from coralq_workloads.readers.schema import find_schema
from coralq_workloads.readers.text import Text, decode

_RECORD = re.compile(rb"[^;]{0,300}?\d/\d\d?/\d{4} \d\d?:\d\d:\d\d(?:\.\d+)?;(\w);")
_ATTRIBUTES = (
    *("job_id", "user", "name", "account", "queue", "state"),
    *("submit_s", "eligible_s", "start_s", "runtime_s", "request_s"),
)


def is_pbs_line(line: str) -> bool:
    return bool(_RECORD.match(line[:400].encode()))


def read_pbs(text: Text, first_line: int, options: Options) -> ParsedLog:
    size = options.size or "cpus"
    log = ParsedLog(text.name, "pbs")
    schema = find_schema([*_ATTRIBUTES, size], replace(options, columns={}), slurm=False)
    rows = (
        (number, [_cell(getattr(record, name)) for name in _ATTRIBUTES] + [_cell(_SIZES[size](record))])
        for number, record in _ends(text, first_line, log)
    )
    read_rows(batched(rows, schema), schema, log, replace(options, dates=None, decimal=None))
    return log


def _ends(text: Text, first_line: int, log: ParsedLog) -> Iterator[tuple[int, PbsRecord]]:
    for block in text.blocks(first_line):
        lost = []
        for number, line in block.numbered():
            kind = match[1] if (match := _RECORD.match(line)) else None
            if kind not in (b"E", None):
                log.skipped["requeued" if kind == b"R" else "other_record"] += 1
                continue
            record = parse_record(decode(line)) if kind else None
            whole = record is not None and (record.end_s or record.runtime_s) is not None
            if record and not record.is_job:
                log.skipped["other_record"] += 1
            elif record and whole:
                yield number, record
            elif block.ends_file_at(number) and line[:1].isdigit():
                raise log.truncated(number)
            elif line.strip(b" \t`"):
                lost.append(number)
        if lost:
            log.reject(lost, "there is no whole accounting record")


def _cell(value: object) -> str:
    return "" if value is None else str(value)


def _nodes(record: PbsRecord) -> int | None:
    if count := re.match(r"[0-9]{1,9}", record.fields.get("Resource_List.nodect", "")):
        return int(count[0])
    hosts = {slot.partition("/")[0] for slot in record.fields.get("exec_host", "").split("+") if slot}
    chunks = [chunk.partition(":")[0] for chunk in record.fields.get("Resource_List.nodes", "").split("+")]
    return (
        len(hosts)
        or sum(int(chunk) if re.fullmatch(r"[0-9]{1,9}", chunk) else 1 for chunk in chunks if chunk)
        or None
    )


def _gpus(record: PbsRecord) -> int | None:
    asked = {key.removeprefix("Resource_List."): value for key, value in record.fields.items()}
    for key in ("ngpus", "gpus"):
        if re.fullmatch(r"[0-9]{1,9}", asked.get(key, "")):
            return int(asked[key])
    for key in ("select", "nodes", "nodect"):  # `2:ngpus=4+1:ncpus=8`, or Torque's `2:ppn=8:gpus=1`.
        chunks = [
            re.match(r"(?:([0-9]{1,9}):)?.*?\bn?gpus?=([0-9]{1,9})", chunk)
            for chunk in asked.get(key, "").split("+")
        ]
        if total := sum(int(chunk[1] or 1) * int(chunk[2]) for chunk in chunks if chunk):
            return total
    return record.fields.get("exec_gpus", "").count("/") or None


_SIZES: dict[str, Callable[[PbsRecord], int | None]] = {
    "cpus": lambda record: record.processors,
    "allocated": lambda record: (
        replace(record, fields={"exec_host": record.fields.get("exec_host", "")}).processors
        or record.processors
    ),
    "nodes": _nodes,
    "gpus": _gpus,
}
