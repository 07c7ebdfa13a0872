"""The SWF reader."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coralq_common.errors import CoralQError, option
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import ParsedLog, records
from coralq_workloads.readers.text import Block, Text
from coralq_workloads.readers.values import Floats
from coralq_workloads.swf_format import FIELDS, PEAK_NOTE, SIZE_NOTES, STATES, SYNTHETIC_NOTE
from coralq_workloads.table import NUMBER_COLUMNS, UNITS

_ROW = re.compile(r"[ \t]*(?:-?\d[\d.e+]*(?:[ \t]*[,;|]+[ \t]*|[ \t]+)){8}-?\d")
_NUMBER = re.compile(r"[+-]?[\d.]+(e[+-]?\d+)?")
_HEADER = re.compile(r"[ \t]*;[ \t]*(\w+):[ \t]*(.*)")
_PARTS_OF_A_RUN = (2, 3, 4)  # States of the extra rows that describe a job's pieces between swaps.


def is_swf_line(line: str) -> bool:
    return bool(_HEADER.match(line) or _ROW.match(line))


def read_swf(text: Text, first_line: int, options: Options) -> ParsedLog:
    log = ParsedLog(text.name, "swf")
    _read_header(text, log)
    if options.size == "allocated" and log.size == "cpus":
        log.size = options.size
    if options.size not in (None, log.size):
        raise CoralQError(
            f"{log.name}: this SWF log counts {UNITS[log.size]}, so leave out {option('size')}."
        )
    for block in text.blocks(first_line):
        rows = _numbers(block, log)
        pieces = np.isin(rows[:, FIELDS.index("state")], _PARTS_OF_A_RUN)
        log.skipped["step"] += int(pieces.sum())
        if not pieces.all():
            log.add(_records(rows[~pieces] if pieces.any() else rows, log.size))
    return log


def _read_header(text: Text, log: ParsedLog) -> None:
    entries = [(each[1].lower(), each[2].strip()) for each in map(_HEADER.match, text.head.values()) if each]
    header = dict(entries)
    log.processors = _leading_number(header.get("maxprocs")) or _leading_number(header.get("maxnodes"))
    log.processors_inferred = ("note", PEAK_NOTE) in entries
    log.credit = header.get("acknowledge", "")
    log.synthetic = ("note", SYNTHETIC_NOTE) in entries
    log.size = next((size for size, note in SIZE_NOTES.items() if ("note", note) in entries), "cpus")
    log.epoch_s = _leading_number(header.get("unixstarttime")) or 0
    log.timezone = header.get("timezonestring", "")
    kind = "partition" if "partition" in header else "queue"
    named = (value.split(None, 1) for key, value in entries if key == kind)
    log.partition_names = {words[1]: words[0] for words in named if len(words) == 2}


def _numbers(block: Block, log: ParsedLog) -> Floats:
    """One row a job. Numbers between spaces, equally many in each line, are read all at once."""
    lines = pc.ascii_trim_whitespace(block.lines)
    words = pc.ascii_split_whitespace(
        lines.filter(pc.and_not(pc.not_equal(lines, ""), pc.starts_with(lines, ";")))
    )
    widths = pc.list_value_length(words).to_numpy()
    if len(widths) and widths.min() == widths.max() >= len(FIELDS):
        with suppress(pa.ArrowInvalid):
            numbers: Floats = words.values.cast(pa.float64()).to_numpy()
            return numbers.reshape(len(widths), -1)[:, : len(FIELDS)]
    return _read_line_by_line(block, log)


def _read_line_by_line(block: Block, log: ParsedLog) -> Floats:
    """The slow path, which takes other separators and finds the lines that the fast one stumbled on."""
    rows = []
    for number, line in enumerate(block.text.split("\n"), block.first_line):
        if line.lstrip(' \t"').startswith((";", "#", "```")) or not line.strip(" \t,|"):
            continue
        words = line.partition(";")[0].replace(",", ".").split()
        if len(words) < len(FIELDS) or ", " in line:
            cells = (line.replace(",", ".") if line.count(";") > 8 else line).replace('"', " ").strip()
            words = [cell or "-1" for cell in re.split(r" *[,;|\t]\s*| +", cells)]
        try:
            rows.append([float(words[position]) for position in range(len(FIELDS))])
        except (ValueError, IndexError):
            if block.ends_file_at(number) and len(words) < len(FIELDS) and words[0].isdigit():
                raise log.truncated(number) from None
            word = next((each for each in words[: len(FIELDS)] if not _NUMBER.fullmatch(each)), None)
            cause = f"{word[:40]!r} is no number" if word else f"there are {len(words)} numbers"
            log.reject([number], f"{cause}, and a line of SWF is {len(FIELDS)} numbers")
    return np.array(rows, float).reshape(-1, len(FIELDS))


def _records(rows: Floats, size: str) -> pa.Table:
    field = dict(zip(FIELDS, rows.T, strict=True))
    asked = np.where(field["processors"] > 0, field["processors"], field["allocated"])
    held = np.where(field["allocated"] > 0, field["allocated"], asked) if size == "allocated" else asked
    numbers = {name: field[name].copy() for name in NUMBER_COLUMNS} | {"processors": held}
    if (field["requested_memory"] > 0).any():  # In KiB for each processor.
        numbers["memory_mib"] = np.fmax(field["requested_memory"], 0) * asked / 1024
    labels = {
        name: _labels(field[name]) for name in ("job_id", "user", "account", "name", "queue", "partition")
    }
    known = pc.index_in(field["state"].copy(), pa.array(list(STATES), pa.float64()))
    labels["state"] = pa.array(STATES.values()).take(known).fill_null("")
    return records(numbers | labels, len(known))


def _labels(numbers: Floats) -> pa.StringArray:
    known = (numbers >= 0) & (numbers < 2**63)
    return pa.array(np.where(known, numbers, 0).astype(np.int64), mask=~known).cast(pa.string()).fill_null("")


def _leading_number(value: str | None) -> int | None:
    """Header values may go on in free text: `338 (batch partition; 512 total)`."""
    match = re.match(r"[0-9]{1,18}", value or "")
    return int(match[0]) if match else None
