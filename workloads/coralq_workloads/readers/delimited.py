"""Cutting lines into cells at a separator. Arrow reads the regular lines, and `repairs` gets the others."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from coralq_workloads.readers.header import SPACES, Layout
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.repairs import Repairs
from coralq_workloads.readers.rows import Cells, cells_of
from coralq_workloads.readers.text import Block, Text
from coralq_workloads.readers.values import flags

_STEP = 1 << 19  # Arrow is quickest in pieces of two of these, but each piece must hold a whole line.
_STAND_IN = "\x1f"  # For a separator of several bytes, which Arrow does not take.


def delimited_cells(text: Text, layout: Layout, log: ParsedLog) -> Iterator[Cells]:
    repairs = Repairs(layout, log, [line for at, line in text.head.items() if at >= layout.first_row])
    for block in text.blocks(layout.first_row):
        block = repairs.with_held_lines(block)
        cells, count = _regular_rows(block, layout, repairs.trailing)
        if repairs.is_totals(block.text[-5000:].rstrip(f"\n {layout.separator}").rpartition("\n")[2]):
            cells = cells.where(cells.lines < cells.lines.max(initial=0))
        if len(cells.lines) < count:
            odd = np.delete(np.arange(count), cells.lines - block.first_line)
            cells = cells.merged(cells_of(repairs.mend(block, odd.tolist(), count, cells), layout.schema))
        yield cells
    if last := repairs.finish():
        yield cells_of(last, layout.schema)


def _regular_rows(block: Block, layout: Layout, trailing: bool) -> tuple[Cells, int]:
    """The lines that have as many cells as the header and some time in them, and the number of all lines."""
    text, mark, schema = block.text, layout.separator, layout.schema
    if mark == SPACES:
        text, mark = re.sub(r"[ \t]+", _STAND_IN, re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)), _STAND_IN
    elif len(mark.encode()) > 1:
        text, mark = text.replace(mark, _STAND_IN), _STAND_IN
    elif '"' in text:  # An open quote would swallow the lines after it, so Arrow gets a blank in its place.
        cell = f'(?:"(?:[^"]|"")*"| *(?:[^" {re.escape(mark)}][^{re.escape(mark)}]*)?)'
        closed = pc.match_substring_regex(block.lines, f"^{cell}(?:{re.escape(mark)}{cell})*$")
        text = "\n".join(pc.if_else(closed, block.lines, " ").to_pylist()) if closed.false_count else text
    names, data, skipped = [str(at) for at in range(len(schema.headers) + trailing)], text.encode(), []

    def odd(row: csv.InvalidRow) -> str:
        skipped.append(row.number - 1)
        return "skip"

    wanted = [*map(str, schema.positions), *names[len(schema.headers) :]]
    short = all(data.find(b"\n", at, at + _STEP) >= 0 for at in range(0, len(data) - _STEP, _STEP))
    quote, types = mark != _STAND_IN and '"', dict.fromkeys(wanted, pa.string())
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(
            column_names=names, use_threads=False, block_size=2 * _STEP if short else len(data) + 1
        ),
        csv.ParseOptions(delimiter=mark, quote_char=quote, ignore_empty_lines=False, invalid_row_handler=odd),
        csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=wanted),
    )
    count = len(table) + len(skipped)
    columns = {int(name): table[name].combine_chunks() for name in wanted}
    cells = Cells(np.delete(np.arange(count), skipped) + block.first_line, columns).trimmed()
    # A header, a rule or an empty row has the width of a job too.
    submit = cells.columns[schema.roles["submit_s"][0].at]
    regular = flags(pc.ascii_is_decimal(pc.binary_slice(submit.view(pa.binary()), 0, 1).view(pa.string())))
    if not regular.all():
        regular = flags(pc.match_substring_regex(submit, r"\d"))
    if trailing:
        regular &= flags(pc.equal(cells.columns.pop(len(schema.headers)), ""))
    return cells.where(regular), count
