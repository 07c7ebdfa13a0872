"""Reading a log, whatever its format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from coralq_workloads.errors import CoralQError
from coralq_workloads.readers.csv_table import looks_like_csv, read_csv_table
from coralq_workloads.readers.source import read_text
from coralq_workloads.readers.swf import looks_like_swf, read_swf
from coralq_workloads.table import Workload

_LINES_SHOWN = 5


def read_log(
    path: str | Path, *, processors: int | None = None, columns: Mapping[str, str] | None = None
) -> Workload:
    """Read an SWF or CSV log, plain or compressed. The format is told from the content.

    `processors` overrides the machine's size. `columns` maps the job table's columns to a CSV's own.
    """
    name = str(path)
    text = read_text(Path(path))
    if not columns and looks_like_swf(text):
        parsed = read_swf(text, name)
    elif columns or looks_like_csv(text):
        parsed = read_csv_table(text, name, columns or {})
    else:
        raise CoralQError(f"{name}: this is neither SWF (18 numbers a line) nor a CSV table with a header.")
    workload = Workload.from_table(
        parsed.table, parsed.processors if processors is None else processors, name
    )
    dropped, warnings = dict(workload.dropped), []
    if bad := parsed.malformed_lines:
        dropped = {"malformed": len(bad), **dropped}
        shown = ", ".join(map(str, bad[:_LINES_SHOWN])) + (", ..." if len(bad) > _LINES_SHOWN else "")
        warnings.append(f"{name}: skipped {len(bad):,} unreadable row(s), at line {shown}.")
    return replace(
        workload,
        format=parsed.format,
        dropped=dropped,
        warnings=tuple(warnings),
        credit=parsed.credit,
        synthetic=parsed.synthetic,
        epoch_s=parsed.epoch_s,
    )
