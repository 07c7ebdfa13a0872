"""The SWF reader."""

import io
import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_workloads.errors import CoralQError
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.swf_format import FIELDS, STATES, SYNTHETIC_NOTE

_SNIFFED_CHARACTERS = 200_000
_ROW = re.compile(r"^[ \t]*(?:-?\d[\d.]*[ \t]+){8}-?\d", re.MULTILINE)
_HEADER = re.compile(r"^[ \t]*;[ \t]*(\w+):[ \t]*(.*)$", re.MULTILINE)


def looks_like_swf(text: str) -> bool:
    start = text[:_SNIFFED_CHARACTERS]
    return bool(_HEADER.match(start.lstrip()) or _ROW.search(start))


def read_swf(text: str, name: str) -> ParsedLog:
    if not re.search(r"^[ \t]*[^;\s]", text, re.MULTILINE):
        raise CoralQError(f"{name}: the file has a header but no jobs. It may be truncated; copy it again.")
    try:
        rows = np.loadtxt(io.BytesIO(text.encode()), comments=";", usecols=range(len(FIELDS)), ndmin=2)
        malformed: list[int] = []
    except ValueError:
        rows, malformed = _read_line_by_line(text, name)
    field = dict(zip(FIELDS, rows.T, strict=True))
    table = pd.DataFrame(
        {column: field[column] for column in ("submit_s", "wait_s", "runtime_s", "request_s")}
        | {column: _labels(field[column]) for column in ("job_id", "user", "account", "name", "queue")}
    )
    table["processors"] = np.where(field["processors"] > 0, field["processors"], field["allocated"])
    table["state"] = pd.Series(field["state"]).map(STATES)
    header = {key.lower(): value.strip() for key, value in _HEADER.findall(text[:_SNIFFED_CHARACTERS])}
    return ParsedLog(
        "swf",
        table,
        malformed,
        processors=_leading_number(header.get("maxprocs")) or _leading_number(header.get("maxnodes")),
        credit=header.get("acknowledge", ""),
        synthetic=SYNTHETIC_NOTE in text[:_SNIFFED_CHARACTERS],
        epoch_s=_leading_number(header.get("unixstarttime")) or 0,
    )


def _read_line_by_line(text: str, name: str) -> tuple[NDArray[np.float64], list[int]]:
    """The slow path, which finds the lines that the fast one stumbled on."""
    lines = text.split("\n")
    rows, malformed = np.empty((len(lines), len(FIELDS))), []
    count = 0
    for number, line in enumerate(lines, start=1):
        if not (words := line.partition(";")[0].split()):
            continue
        try:
            rows[count] = [float(words[position]) for position in range(len(FIELDS))]
            count += 1
        except (ValueError, IndexError):
            malformed.append(number)
    if malformed and malformed[-1] == len(lines):
        raise CoralQError(
            f"{name}, line {len(lines)}: the file ends in the middle of a job, so it is truncated. "
            "Copy it again, or remove that line."
        )
    if not count:
        raise CoralQError(f"{name}, line {malformed[0]}: no line holds SWF's 18 numbers. Check the file.")
    return rows[:count], malformed


def _labels(numbers: NDArray[np.float64]) -> "pd.Series[str]":
    known = (numbers >= 0) & (numbers < 2**63)
    return pd.Series(np.where(known, numbers, -1).astype(np.int64)).astype("str").where(known, "")


def _leading_number(value: str | None) -> int | None:
    """Header values may go on in free text: `338 (batch partition; 512 total)`."""
    match = re.match(r"\d{1,18}", value or "")
    return int(match[0]) if match else None
