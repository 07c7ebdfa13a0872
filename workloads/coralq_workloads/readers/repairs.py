"""Mending the lines of a delimited file that are no regular row.

A spreadsheet quotes a cell that holds a line break. sacct escapes nothing, so there the surplus goes to the
columns of free text, in the way that leaves times and counts in their places.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from coralq_common.errors import CoralQError
from coralq_workloads.readers.header import SPACES, Layout, header_names
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.rows import Cells, Row
from coralq_workloads.readers.schema import normal
from coralq_workloads.readers.states import STATE_OF
from coralq_workloads.readers.text import Block
from coralq_workloads.table import DETAILS

_MAX_ROW_LINES = 1000
_SEVERAL_LINES = {"submitline", "comment", "admincomment", "systemcomment", "extra"}
_FREE_TEXT = _SEVERAL_LINES | {"jobname", "constraints", "workdir", "container", "stdin", "stdout", "stderr"}
_COMMA_LISTS = {"nodelist", "partition", "flags"}  # Free text too, when the separator is a comma.
_SHAPES = {
    r"\d[\w+.]*(?:\[[\d%,:-]*\]?)?": "jobid jobidraw",
    r"(?:[\w/:.-]+=[\w.]+(?:,[\w/:.-]+=[\w.]+)*)?": "alloctres reqtres",
    r"(?:\d[\dT :/.+-]{8,}Z?|Unknown|None)?": "submit eligible start end",
    r"(?:[\d.-]*:[\d:.]+|INVALID)?": "elapsed cputime totalcpu usercpu systemcpu suspended exitcode",
    r"(?:[\d:-]+|UNLIMITED|Partition_Limit|INVALID)?": "timelimit timelimitraw",
    r"(?:\d[\d.]*[KM]?)?": "alloccpus ncpus reqcpus nnodes allocnodes reqnodes elapsedraw uid gid priority",
    rf"(?i:(?:{'|'.join(STATE_OF)})(?: by \d+)?|[a-z_]+\+)": "state",
}
_SHAPE_OF = {name: shape for shape, names in _SHAPES.items() for name in names.split()}


def is_filler(line: str, number: int, layout: Layout, log: ParsedLog) -> bool:
    """Whether a line is empty, a rule or the header again, as joined exports have it."""
    if not re.search(r"\w", line) or line.startswith("```"):
        return True
    if re.search(r"\d", line) or layout.separator not in line:
        return False
    names, own = header_names(line), [normal(name) for name in layout.schema.headers]
    if names and (len(names) != len(own) or not all(map(str.startswith, own, names))):
        raise CoralQError(
            f"{log.name}, line {number}: a second header names other columns. "
            "Give the exports as separate files."
        )
    return bool(names)


class Repairs:
    def __init__(self, layout: Layout, log: ParsedLog, sample: list[str]) -> None:
        self._layout, self._log, self._separator = layout, log, layout.separator
        self._names = [normal(name) for name in layout.schema.headers]
        self._width = len(self._names)
        # `sacct -p` ends every line with the separator. After a header without one, it belongs to a name.
        rows = [line.rstrip(" ") for line in sample if line.count(self._separator) >= self._width - 1]
        ended = sum(
            row.endswith(self._separator) and row.count(self._separator) >= self._width for row in rows
        )
        self.trailing = ended > len(rows) / 2 and self._separator != SPACES and layout.may_trail
        free = _FREE_TEXT | (_COMMA_LISTS if self._separator == "," else set())
        self._free = [layout.schema.slurm and name in free for name in self._names]
        self._shapes = _SHAPE_OF if layout.schema.slurm else {}
        # The columns whose value must not depend on which column of free text takes the surplus.
        needed = (
            each for role, columns in layout.schema.roles.items() if role not in DETAILS for each in columns
        )
        self._fixed = {column.at for column in needed if not self._free[column.at]}
        self._held: Block | None = None  # A block's last lines, which may start a row that goes on.

    def with_held_lines(self, block: Block) -> Block:
        held, self._held = self._held, None
        if held is None:
            return block
        gap = "\n" * (block.first_line - held.first_line - len(held.lines) + 1)
        return Block(held.text + gap + block.text, held.first_line, block.unterminated)

    def finish(self) -> list[Row]:
        held, self._held = self._held, None
        return self.mend(held, list(range(len(held.lines))), -1, None) if held else []

    def is_totals(self, line: str) -> bool:
        return bool(re.match(r"(?i)\W*(grand )?(totals?|sum)\b", line)) and "" in self._cells(line)

    def mend(self, block: Block, places: list[int], count: int, regular: Cells | None) -> list[Row]:
        """The rows in some of a block's `count` lines. What is no row is counted as unreadable."""
        lines = zip(places, block.lines.take(places).to_pylist(), strict=True)
        mended: list[Row] = []
        doubtful = {}
        for number, row in self._joined({block.first_line + at: line for at, line in lines}, block, count):
            cells = self._cells(row)
            # Empty cells at the end are no surplus, unless free text may have pushed them there.
            surplus = len(cells) - self._width
            fits = surplus == self.trailing if any(self._free) else surplus >= 0
            if self.is_totals(row) and not re.search(r"\d:\d\d", row):
                self._log.reject([number], "there are totals and no job")
            elif fits and not "".join(cells[self._width :]).strip():
                mended.append((number, cells))
            else:
                doubtful[number] = row
        labels = self._fixed - {at for at, name in enumerate(self._names) if name in _SHAPE_OF}
        seen = {at: set(regular.columns[at].unique().to_pylist()) for at in labels if regular and doubtful}
        rows = pa.array(doubtful.values(), pa.string())
        readings = [pc.extract_regex(rows, self._pattern(free)).to_pylist() for free in (".*?", ".*")]
        for (number, row), *found in zip(doubtful.items(), *readings, strict=True):
            if chosen := self._choose([list(each.values()) for each in found if each], seen):
                mended.append((number, chosen))
            else:
                self._give_up(number, row, block)
        return mended

    def _joined(self, lines: dict[int, str], block: Block, count: int) -> Iterator[tuple[int, str]]:
        """Put rows that span lines together, and hold back one that the block's end may cut."""
        after = 0
        for number, line in lines.items():
            if number < after or is_filler(line, number, self._layout, self._log):
                continue
            row, end, goes_on = line, number + 1, self._goes_on(line)
            while goes_on and end in lines and end - number < _MAX_ROW_LINES:
                if self._starts_row(lines[end]) and len(self._cells(lines[end])) >= self._width:
                    break
                row, end = f"{row}\n{lines[end]}", end + 1
                goes_on = self._goes_on(row, begun=True)
            if goes_on and end == block.first_line + count and not block.unterminated:
                self._held = Block(row, number)
                return
            row, after = (line, number + 1) if goes_on else (row, end)
            yield number, row

    def _goes_on(self, row: str, *, begun: bool = False) -> bool:
        """Whether a row stops inside a quoted cell, or inside one of sacct's columns of free text."""
        if row.count('"') % 2 and self._separator + '"' in self._separator + row.replace(' "', '"'):
            return True
        cells = len(self._cells(row)) if '"' in row else row.count(self._separator) + 1
        return (
            cells < self._width + self.trailing
            and any(self._free[:cells])
            and (begun or self._starts_row(row))
        )

    def _starts_row(self, line: str) -> bool:
        cells = line.split(None if self._separator == SPACES else self._separator, 3)[:3]
        shapes = (self._shapes.get(name, ".*") for name in self._names)
        return len(cells) > 1 and all(map(re.fullmatch, shapes, (cell[:100].strip(' "') for cell in cells)))

    def _cells(self, row: str) -> list[str]:
        if self._separator == SPACES:
            return re.sub(r"(?<=CANCELLED) by \d+|(?<=None) assigned", "", row).split()
        if '"' in row and len(self._separator) == 1:
            with suppress(csv.Error):
                return next(csv.reader([row], delimiter=self._separator, skipinitialspace=True))
        return row.split(self._separator)

    def _give_up(self, number: int, row: str, block: Block) -> None:
        """A line that is no row goes on with the last column's free text, or else it is lost."""
        cells, starts = len(self._cells(row)), self._starts_row(row)
        if cells < self._width and (starts or row.isdigit()) and block.ends_file_at(number):
            raise self._log.truncated(number)
        if self._names[-1] in _SEVERAL_LINES and not starts:
            return
        if self._free[-1] and not starts and cells <= self._width / 2 and not row.startswith("sacct: "):
            self._log.warn(
                f"lines that are no job are taken for the rest of a {self._layout.schema.headers[-1]}."
            )
        else:
            self._log.reject([number], f"there are {cells} cells where {self._width} are expected")

    def _choose(self, readings: list[list[str]], seen: dict[int, set[str]]) -> list[str] | None:
        """Where it matters which column of free text takes the surplus, trust the users already seen."""
        if len({tuple(reading[at] for at in self._fixed) for reading in readings}) <= 1:
            return readings[0] if readings else None
        lazy, greedy = (
            sum(bool(reading[at]) and reading[at] in seen.get(at, {reading[at]}) for at in self._fixed)
            for reading in readings
        )
        return None if lazy == greedy else readings[greedy > lazy]

    def _pattern(self, free_text: str) -> str:
        """A whole row, for RE2, whose time grows only with the row's length."""
        marks = [f"\\x{{{ord(character):x}}}" for character in self._separator]
        others = (free_text if free else f"[^{marks[0]}\\n]*" for free in self._free)
        shapes = map(self._shapes.get, self._names, others)
        groups = "".join(marks).join(f"(?P<c{at}>{shape})" for at, shape in enumerate(shapes))
        return f"(?s)^{groups}(?:{''.join(marks)}){'?' if self.trailing or not self._free[-1] else '{0}'}$"
