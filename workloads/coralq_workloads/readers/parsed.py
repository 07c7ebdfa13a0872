"""What every reader returns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from coralq_common.errors import CoralQError, option
from coralq_workloads.table import DETAILS, NUMBER_COLUMNS, TEXT_COLUMNS

# Columns of free text stand between times, so that a delimiter inside one cannot move another.
SACCT_FIELDS = (
    "JobID,User,Account,Partition,QOS,Reservation,Comment,Submit,Eligible,Start,End,Constraints,Elapsed,"
    "Timelimit,ReqCPUS,AllocCPUS,ReqNodes,NNodes,ReqTRES,AllocTRES,NodeList,Priority,State,JobName"
)
SACCT_COMMAND = f"sacct -a -X -P -D -S now-365days -E now -o {SACCT_FIELDS} > jobs.txt"

_TEXTS = (*TEXT_COLUMNS, "partition", "cluster")  # Only SWF has both a queue and a partition.
_NUMBERS = (*NUMBER_COLUMNS, "eligible_s", "interrupted")  # The last is 1 if the job may have run again.
_LINES_SHOWN = 20
_HOPELESS_ROWS = 100_000


class NotALogError(CoralQError):
    """The file is no job log at all. In a folder it is skipped; alone it is refused."""


def records(columns: Mapping[str, Any], count: int) -> pa.Table:
    """A batch of jobs. Missing text is empty and missing numbers are NaN. Missing `DETAILS` stay out."""
    text = pa.large_string()  # What pandas keeps, so that it need not convert the whole log at once.
    blank, unknown = pa.repeat(pa.scalar("", text), count), np.full(count, np.nan)
    return pa.table(
        {name: columns[name].cast(text) if name in columns else blank for name in _TEXTS}
        | {name: np.asarray(columns.get(name, unknown), float) for name in _NUMBERS}
        | {
            name: columns[name].cast(text) if DETAILS[name] == "" else columns[name]
            for name in filter(columns.__contains__, DETAILS)
        }
    )


@dataclass
class ParsedLog:
    """One file's readable jobs, usable or not, and an account of its other rows."""

    name: str
    format: str
    batches: list[pa.Table] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    malformed: int = 0
    warnings: list[str] = field(default_factory=list)
    processors: int | None = None
    processors_inferred: bool = False  # By whatever wrote the file.
    size: str = "cpus"
    credit: str = ""
    synthetic: bool = False
    epoch_s: float = 0.0
    timezone: str = ""
    partition_names: dict[str, str] = field(default_factory=dict)  # SWF's numbers, by their names.
    _rows: int = 0
    _first_bad: list[tuple[int, str]] = field(default_factory=list)

    @property
    def from_scheduler(self) -> bool:
        """Whether ids and waits are the scheduler's own, and not a converter's placeholders."""
        return self.format in ("sacct", "sacct-json", "jobcomp", "pbs")

    def add(self, batch: pa.Table) -> None:
        self.batches.append(batch)
        self._rows += len(batch)

    def warn(self, text: str) -> None:
        if (warning := f"{self.name}: {text}") not in self.warnings:
            self.warnings.append(warning)

    def reject(self, lines: Sequence[int], cause: str) -> None:
        """Count unreadable rows. `cause` is that of the first."""
        self.malformed += len(lines)
        found = [(int(line), cause) for line in lines[:_LINES_SHOWN]]
        self._first_bad = sorted(self._first_bad + found)[:_LINES_SHOWN]
        if self.malformed > _HOPELESS_ROWS + self._rows:
            raise self._refusal("Most rows cannot be read")

    def truncated(self, line: int) -> CoralQError:
        return CoralQError(
            f"{self.name}, line {line}: the file ends in the middle of a job, so it is truncated. "
            "Copy it again, or remove that line."
        )

    def finished(self) -> "ParsedLog":
        """Refuse a file that gave nothing, and report the rows that were lost."""
        if self.malformed and not self._rows and not self.skipped.total():
            raise self._refusal("No row can be read")
        if self.malformed:
            lines = ", ".join(str(line) for line, _ in self._first_bad)
            more = ", ..." if self.malformed > _LINES_SHOWN else ""
            self.warn(
                f"skipped {self.malformed:,} unreadable row(s), at {self._place} {lines}{more}. "
                f"In the first, {self._first_bad[0][1]}."
            )
        return self

    @property
    def _place(self) -> str:
        return {"parquet": "row", "sacct-json": "job"}.get(self.format, "line")

    def _refusal(self, verdict: str) -> CoralQError:
        line, cause = self._first_bad[0]
        cure = f"Export it again with:\n  {SACCT_COMMAND}" if "sacct" in self.format else "Check the file."
        if self.format == "swf":
            cure = f"If it is a table, give it a header, and name its columns with {option('columns')}."
        return CoralQError(f"{self.name}, {self._place} {line}: {cause}. {verdict} as {self.format}. {cure}")
