"""Cutting lines into cells at fixed places, as sacct prints them by default.

sacct cuts a long value and ends it with `+`. Some versions let a long duration through instead, and it
pushes the rest of its line to the right.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_workloads.readers.delimited import is_filler
from coralq_workloads.readers.header import Layout
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.rows import Cells
from coralq_workloads.readers.text import Block, Text, strings
from coralq_workloads.readers.values import flags

_SPACE = ord(" ")


def fixed_width_cells(text: Text, layout: Layout, log: ParsedLog) -> Iterator[Cells]:
    spans, schema = layout.spans, layout.schema
    # Unless an editor stripped the spaces at the ends of lines, a short last line was cut.
    padded = all(len(line.encode()) >= spans[-1][1] for line in list(text.head.values())[-5:-1])
    for block in text.blocks(layout.first_row):
        rows = np.flatnonzero(_holds_a_job(block, layout, log))
        if (
            block.unterminated
            and padded
            and len(block.data) < spans[-1][1]
            and block.data.strip()[:1].isdigit()
        ):
            raise log.truncated(block.first_line)
        lines = block.lines.take(rows)
        columns = {at: pc.binary_slice(lines, *spans[at]) for at in schema.positions}
        if (pushed := _pushed(lines, spans)).any():
            cut = [_walk(line, spans) for line in lines.filter(pushed).to_pylist()]
            for at, cells in columns.items():
                columns[at] = pc.replace_with_mask(
                    cells, pushed, pa.array([row[at] for row in cut], pa.binary())
                )
        cells = Cells(rows + block.first_line, {at: strings(cells) for at, cells in columns.items()})
        # `12-00:00:+` has lost only its seconds, which a limit never has. Start and end tell a runtime's.
        exact = {"start_s", "end_s"} <= schema.roles.keys()
        for column in schema.roles.get("request_s", []) + ([] if exact else schema.roles["runtime_s"]):
            texts = cells.columns[column.at]
            cells.columns[column.at] = pc.replace_substring_regex(texts, r"^(\d+-\d\d:\d\d):?\+$", r"\1:00")
        for role in ("user", "account", "queue", "request_s", "processors"):
            for column in schema.roles.get(role, [])[:1]:
                if pc.any(pc.ends_with(cells.columns[column.at], "+")).as_py():
                    log.warn(
                        f"values of {column.header} are cut at the column's width. Export with `sacct -P`."
                    )
        yield cells


def _holds_a_job(block: Block, layout: Layout, log: ParsedLog) -> NDArray[np.bool_]:
    holds = flags(pc.match_substring_regex(block.lines, r"\d"))
    odd = np.flatnonzero(~holds)
    numbered = zip((odd + block.first_line).tolist(), block.lines.take(odd).to_pylist(), strict=True)
    if lost := [number for number, line in numbered if not is_filler(line, number, layout, log)]:
        log.reject(lost, "there is no job")
    return holds


def _pushed(lines: pa.BinaryArray, spans: Sequence[tuple[int, int]]) -> NDArray[np.bool_]:
    """Which lines have something other than a space where a column should end."""
    lengths = pc.binary_length(lines).to_numpy()
    pushed = np.zeros(len(lines), bool)
    if len(lines):
        data, starts = np.frombuffer(lines.buffers()[2], np.uint8), np.cumsum(lengths) - lengths
        for _, end in spans:
            pushed |= (lengths > end) & (data.take(starts + end, mode="clip") != _SPACE)
    return pushed


def _walk(line: bytes, spans: Sequence[tuple[int, int]]) -> list[bytes]:
    cells, shift = [], 0
    for start, end in spans:
        stop = line.find(b" ", end + shift)
        stop = max(len(line), end + shift) if stop < 0 else stop
        cells.append(line[start + shift : stop])
        shift = stop - end
    return cells
