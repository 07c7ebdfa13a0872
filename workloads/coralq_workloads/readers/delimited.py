"""Cutting lines into cells at a separator.

A regular line has as many cells as the header, and a block of them is cut at once. The others are mended
one by one. A spreadsheet quotes a cell that holds the separator or a line break. sacct escapes nothing, so
there the surplus goes to the columns of free text, in the way that leaves times and counts in their places.
"""

import csv
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_workloads.readers.grid import Grid
from coralq_workloads.readers.header import SPACES, Layout, header_names
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.rows import Cells
from coralq_workloads.readers.schema import normal
from coralq_workloads.readers.text import Block, Text, decode, strings
from coralq_workloads.readers.values import STATE_OF, flags

_MAX_ROW_LINES = 1000
_TOTALS = re.compile(rb"(grand )?(totals?|sum):?", re.IGNORECASE)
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
Row = tuple[int, Sequence[bytes]]  # Its line's place in the block, and its cells.


def delimited_cells(text: Text, layout: Layout, log: ParsedLog) -> Iterator[Cells]:
    splitter = _Splitter(layout, log, [line for at, line in text.head.items() if at >= layout.first_row])
    held: Block | None = None
    for block in text.blocks(layout.first_row):
        if held:
            gap = b"\n" * (block.first_line - held.first_line - len(held.lines) + 1)
            block = Block(held.data + gap + block.data, held.first_line, block.unterminated)
        cells, held = splitter.split(block, more_may_follow=not block.unterminated)
        yield cells
    if held:
        yield splitter.split(held, more_may_follow=False)[0]


def is_filler(line: bytes, number: int, layout: Layout, log: ParsedLog) -> bool:
    """Whether a line is empty, a rule or the header again, as joined exports have it."""
    if not re.search(rb"\w", line) or line.startswith(b"```"):
        return True
    if re.search(rb"\d", line) or layout.separator.encode() not in line:
        return False
    names = header_names(decode(line))
    own = [normal(name) for name in layout.schema.headers]
    if names and (len(names) != len(own) or not all(map(str.startswith, own, names))):
        raise CoralQError(
            f"{log.name}, line {number}: a second header names other columns. "
            "Give the exports as separate files."
        )
    return bool(names)


class _Splitter:
    def __init__(self, layout: Layout, log: ParsedLog, sample: list[str]) -> None:
        self._layout, self._log = layout, log
        self._separator = layout.separator.encode()
        self._names = [normal(name) for name in layout.schema.headers]
        self._width = len(self._names)
        self._positions = layout.schema.positions
        # `sacct -p` ends every line with the separator. After a header without one, it belongs to a name.
        ended = [
            line.rstrip(" ").endswith(layout.separator)
            for line in sample
            if line.count(layout.separator) >= self._width
        ]
        rows = sum(line.count(layout.separator) >= self._width - 1 for line in sample)
        self._trailing = sum(ended) > rows / 2 and layout.separator != SPACES and layout.may_trail
        free = _FREE_TEXT | (_COMMA_LISTS if layout.separator == "," else set())
        self._free = [layout.schema.slurm and name in free for name in self._names]
        self._shapes = _SHAPE_OF if layout.schema.slurm else {}
        self._patterns = [self._pattern(".*?"), self._pattern(".*")]

    def split(self, block: Block, *, more_may_follow: bool) -> tuple[Cells, Block | None]:
        """The block's rows, and its last lines if they may be the start of a row that goes on."""
        grid = Grid(block.data, self._layout.separator)
        regular = grid.widths == self._width + self._trailing
        if self._trailing:
            rows = np.flatnonzero(regular)
            regular[rows] = flags(pc.equal(strings(grid.columns(rows, [self._width])[self._width]), ""))
        # A header or a rule has the width of a row too, but no digit.
        if not grid.start_with_digits(np.flatnonzero(regular), self._layout.schema.roles["submit_s"][0].at):
            regular &= flags(pc.match_substring_regex(block.lines, r"\d"))
        whole = regular.copy()
        if b'"' in block.data and len(self._separator) == 1:
            opening_quote = f'(^|{re.escape(self._layout.separator)}) *"'
            regular &= ~flags(pc.match_substring_regex(block.lines, opening_quote))
        odd = np.flatnonzero(~regular)
        texts = dict(zip(odd.tolist(), block.lines.take(odd).to_pylist() if len(odd) else (), strict=True))
        joined, held_from = self._join(texts, whole, block, more_may_follow)
        rows = np.flatnonzero(regular)
        if len(rows) and self._is_totals(grid.line(rows[-1])):
            self._log.reject([block.first_line + rows[-1]], "there are totals and no job")
            rows = rows[:-1]
        columns = grid.columns(rows, self._positions)
        if mended := self._mend(joined, columns, block):
            rows = np.concatenate([rows, [place for place, _ in mended]])
            order = np.argsort(rows, kind="stable")
            for at, cells in columns.items():
                more = pa.array([row[at] for _, row in mended], pa.binary())
                columns[at] = pa.concat_arrays([cells, more]).take(order)
            rows = rows[order]
        held = None
        if held_from is not None:
            held = Block(b"\n".join(block.lines[held_from:].to_pylist()), block.first_line + held_from)
        return Cells(rows + block.first_line, {at: strings(cells) for at, cells in columns.items()}), held

    def _join(
        self, texts: dict[int, bytes], whole: NDArray[np.bool_], block: Block, more_may_follow: bool
    ) -> tuple[dict[int, bytes], int | None]:
        """Put rows that span lines together. Also return the place of one that the block's end may cut."""
        joined: dict[int, bytes] = {}
        next_place = 0
        for place, line in texts.items():
            if place < next_place or is_filler(line, block.first_line + place, self._layout, self._log):
                continue
            row, end = line, place + 1
            goes_on = self._goes_on(row)
            while goes_on and end in texts and not whole[end] and end - place < _MAX_ROW_LINES:
                if self._starts_row(texts[end]) and len(self._cells(texts[end])) >= self._width:
                    break
                row, end = row + b"\n" + texts[end], end + 1
                goes_on = self._goes_on(row, begun=True)
            if goes_on and end == len(whole) and more_may_follow:
                return joined, place
            joined[place], next_place = (line, place + 1) if goes_on else (row, end)
        return joined, None

    def _goes_on(self, row: bytes, *, begun: bool = False) -> bool:
        """Whether a row stops inside a quoted cell, or inside one of sacct's columns of free text."""
        if row.count(b'"') % 2 and self._separator + b'"' in self._separator + row.replace(b' "', b'"'):
            return True
        cells = len(self._cells(row)) if b'"' in row else row.count(self._separator) + 1
        short = cells < self._width + self._trailing
        return short and any(self._free[:cells]) and (begun or self._starts_row(row))

    @staticmethod
    def _is_totals(cells: list[bytes]) -> bool:
        return b"" in cells[:-1] and bool(_TOTALS.fullmatch(next(filter(None, cells), b"")))

    def _starts_row(self, line: bytes) -> bool:
        cells = line.split(None if self._layout.separator == SPACES else self._separator, 3)[:3]
        shapes = [self._shapes.get(name, ".*") for name in self._names[: len(cells)]]
        return len(cells) > 1 and all(
            re.fullmatch(shape, decode(cell[:100]).strip(' "'))
            for shape, cell in zip(shapes, cells, strict=False)
        )

    def _cells(self, row: bytes) -> list[bytes]:
        if self._layout.separator == SPACES:
            return re.sub(rb"(?<=CANCELLED) by \d+|(?<=None) assigned", b"", row).split()
        if b'"' in row and len(self._separator) == 1:
            try:
                line, separator = row.decode("latin-1"), self._layout.separator
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                return [cell.encode("latin-1") for cell in cells]
            except csv.Error:
                pass
        return row.split(self._separator)

    def _mend(self, joined: dict[int, bytes], regular: dict[int, pa.BinaryArray], block: Block) -> list[Row]:
        mended: list[Row] = []
        doubtful = {}
        for place, row in joined.items():
            cells = self._cells(row)
            # Empty cells at the end are no surplus, unless free text may have pushed them there.
            fits = (
                len(cells) == self._width + self._trailing if any(self._free) else len(cells) >= self._width
            )
            if fits and not b"".join(cells[self._width :]).strip():
                mended.append((place, cells))
            else:
                doubtful[place] = row
        if not doubtful:
            return mended
        seen = {at: set(cells.unique().to_pylist()) for at, cells in regular.items() if self._is_label(at)}
        rows = pa.array(doubtful.values(), pa.binary())
        readings = [pc.extract_regex(rows, pattern).to_pylist() for pattern in self._patterns]
        lost = []
        for (place, row), *found in zip(doubtful.items(), *readings, strict=True):
            if chosen := self._choose([list(each.values()) for each in found if each], seen):
                mended.append((place, chosen))
            elif self._names[-1] not in _SEVERAL_LINES or self._starts_row(row):
                lost.append(place)
        if lost:
            self._reject(lost, doubtful, block)
        return mended

    def _reject(self, places: list[int], rows: dict[int, bytes], block: Block) -> None:
        last = rows[places[-1]]
        cut = len(self._cells(last)) < self._width and (self._starts_row(last) or last.isdigit())
        if cut and block.ends_file_at(block.first_line + places[-1]):
            raise self._log.truncated(block.first_line + places[-1])
        cause = f"there are {len(self._cells(rows[places[0]]))} cells where {self._width} are expected"
        self._log.reject([block.first_line + place for place in places], cause)

    def _is_label(self, at: int) -> bool:
        return self._names[at] not in _SHAPE_OF and not self._free[at]

    def _choose(self, readings: list[list[bytes]], seen: dict[int, set[bytes]]) -> list[bytes] | None:
        """Where it matters which column of free text takes the surplus, trust the users already seen."""
        fixed = [at for at in self._positions if not self._free[at]]
        if len({tuple(reading[at] for at in fixed) for reading in readings}) <= 1:
            return readings[0] if readings else None
        lazy, greedy = (
            sum(bool(reading[at]) and reading[at] in seen.get(at, {reading[at]}) for at in fixed)
            for reading in readings
        )
        return None if lazy == greedy else readings[greedy > lazy]

    def _pattern(self, free_text: str) -> str:
        """A whole row, for RE2, whose time grows only with the row's length."""
        separator = "".join(f"\\x{byte:02x}" for byte in self._separator)
        cell = f"[^{separator[:4]}\\n]*"
        shapes = [
            self._shapes.get(name, free_text if free else cell)
            for name, free in zip(self._names, self._free, strict=True)
        ]
        groups = separator.join(f"(?P<c{at}>{shape})" for at, shape in enumerate(shapes))
        return f"(?s)^{groups}(?:{separator}){'?' if self._trailing or not self._free[-1] else '{0}'}$"
