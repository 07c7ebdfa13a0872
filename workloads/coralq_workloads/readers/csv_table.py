"""The reader for CSV tables whose times are in seconds."""

import csv
import io
from collections.abc import Mapping

import pandas as pd

from coralq_workloads.errors import CoralQError
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.table import NUMBER_COLUMNS, REQUIRED_COLUMNS, TEXT_COLUMNS

# Headers that need no mapping besides the job table's own: those of the Lumos project's tables (Mira).
_KNOWN_HEADERS = {
    "job_id": "job",
    "account": "project",
    "state": "new_status",
    "submit_s": "submit_time",
    "wait_s": "wait_time",
    "runtime_s": "run_time",
    "request_s": "wall_time",
    "processors": "node_num",
}
_STATES = {
    **{state: state for state in ("completed", "failed", "cancelled", "timeout")},
    "pass": "completed",
    "killed": "cancelled",
}
_SEPARATORS = ",;\t|"


def looks_like_csv(text: str) -> bool:
    return any(separator in _first_line(text) for separator in _SEPARATORS)


def read_csv_table(text: str, name: str, mapping: Mapping[str, str]) -> ParsedLog:
    reader = csv.reader(io.StringIO(text), delimiter=max(_SEPARATORS, key=_first_line(text).count))
    try:
        rows = {reader.line_num: row for row in reader if any(map(str.strip, row))}  # noqa: B035
    except csv.Error as error:
        raise CoralQError(f"{name}, line {reader.line_num}: {error}. Look for an unclosed quote.") from error
    if len(rows) < 2:
        raise CoralQError(f"{name}: the table has no jobs. It may be truncated; copy it again.")
    header = [cell.strip().lower() for cell in rows.pop(min(rows))]
    positions = _positions(header, mapping, name)
    if not text.endswith("\n") and len(rows[max(rows)]) < len(header):
        raise CoralQError(
            f"{name}, line {max(rows)}: the file ends in the middle of a job, so it is truncated. "
            "Copy it again, or remove that line."
        )
    whole = {line: row for line, row in rows.items() if len(row) == len(header)}
    table = pd.DataFrame(
        {column: [row[at].strip() for row in whole.values()] for column, at in positions.items()},
        index=list(whole),
        dtype="str",
    )
    readable = pd.Series(True, index=table.index)
    for column in table.columns.intersection(list(NUMBER_COLUMNS)):
        numbers = pd.to_numeric(table[column], errors="coerce")
        readable &= numbers.notna() | (table[column] == "")
        table[column] = numbers
    if "state" in table:
        table["state"] = table["state"].str.lower().map(_STATES)
    return ParsedLog("csv", table[readable], sorted(rows.keys() - set(table.index[readable])))


def _first_line(text: str) -> str:
    return text[:100_000].lstrip().partition("\n")[0]


def _positions(header: list[str], mapping: Mapping[str, str], name: str) -> dict[str, int]:
    """Where each of the job table's columns stands in the header."""
    columns = (*NUMBER_COLUMNS, *TEXT_COLUMNS)
    for column, theirs in mapping.items():
        if column not in columns:
            raise CoralQError(f"--column {column}=...: choose from {', '.join(columns)}.")
        if theirs.lower() not in header:
            raise CoralQError(f"{name}: no column is named {theirs!r}. It has: {', '.join(header)}.")
    if set(_KNOWN_HEADERS.values()) <= set(header):
        mapping = {**_KNOWN_HEADERS, **mapping}  # Such a table also has a `state`, which means another thing.
    positions = {}
    for column in columns:
        candidates = [mapping[column].lower()] if column in mapping else [column, _KNOWN_HEADERS.get(column)]
        if found := [header.index(candidate) for candidate in candidates if candidate in header]:
            positions[column] = found[0]
    if missing := [column for column in REQUIRED_COLUMNS if column not in positions]:
        raise CoralQError(
            f"{name}: the header has no column for {', '.join(missing)}. "
            f"Name each one, as in --column {missing[0]}=HEADER."
        )
    return positions
