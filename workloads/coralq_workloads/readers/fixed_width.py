"""Cutting lines into cells at fixed places, as sacct prints them by default.

sacct pads by bytes, and cuts a long value with `+`. Some versions let a long duration through instead, and it
pushes the rest of its line to the right.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coralq_workloads.readers.header import Layout
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.repairs import is_filler
from coralq_workloads.readers.rows import Cells, cells_of
from coralq_workloads.readers.text import Text
from coralq_workloads.readers.values import flags


def fixed_width_cells(text: Text, layout: Layout, log: ParsedLog) -> Iterator[Cells]:
    spans, schema = layout.spans, layout.schema
    # Unless an editor stripped the spaces at the ends of lines, a short last line was cut.
    padded = all(len(line.encode()) >= spans[-1][1] for line in list(text.head.values())[-5:-1])
    for block in text.blocks(layout.first_row):
        short = len(block.text.encode()) < spans[-1][1] and block.text.strip()[:1].isdigit()
        if block.unterminated and padded and short:
            raise log.truncated(block.first_line)
        lines = block.lines.view(pa.binary())
        regular = flags(pc.match_substring_regex(lines, r"\d")) & ~flags(pc.match_substring(lines, "\t"))
        regular &= pc.binary_length(lines).to_numpy() > spans[schema.roles["submit_s"][0].at][0]
        for _, end in spans:
            regular &= flags(pc.is_in(pc.binary_slice(lines, end, end + 1), pa.array([b" ", b""])))
        kept, mended = lines.filter(regular), []
        columns = {at: pc.binary_slice(kept, *spans[at]).cast(pa.string()) for at in schema.positions}
        odd = np.flatnonzero(~regular)
        for number, line in zip(
            (odd + block.first_line).tolist(), block.lines.take(odd).to_pylist(), strict=True
        ):
            if is_filler(line, number, layout, log):
                continue
            row = _recut(line, spans)
            if re.search(r"\d[:/-]\d|\d{5}", row[schema.roles["submit_s"][0].at]):
                mended.append((number, row))
            else:
                log.reject([number], "the cells do not stand under the header's columns")
        cells = Cells(np.flatnonzero(regular) + block.first_line, columns).trimmed()
        cells = cells.merged(cells_of(mended, schema))
        # `12-00:00:+` has lost only its seconds, which a limit never has. Start and end tell a runtime's.
        exact = {"start_s", "end_s"} <= schema.roles.keys()
        for column in schema.roles.get("request_s", []) + ([] if exact else schema.roles["runtime_s"]):
            texts = cells.columns[column.at]
            cells.columns[column.at] = pc.replace_substring_regex(texts, r"^(\d+-\d\d:\d\d):?\+$", r"\1:00")
        for role in ("user", "account", "queue", "request_s", "processors", "gpus"):
            for column in schema.roles.get(role, [])[:1]:
                if pc.any(pc.ends_with(cells.columns[column.at], "+")).as_py():
                    log.warn(f"values of {column.header} are cut. Export with `sacct -P`.")
        yield cells


def _recut(line: str, spans: Sequence[tuple[int, int]]) -> list[str]:
    """A line that was pushed, or that a script wrote with another separator than its header's."""
    for separator in ("\t", "|", ",", ";", *[None] * (len(line) < spans[-1][0])):
        if len(cells := line.split(separator)) == len(spans) or (cells[len(spans) :] == [""]):
            return cells
    data, cells, shift = line.expandtabs().encode(), [], 0
    for start, end in spans:
        stop = data.find(b" ", end + shift)
        stop = max(len(data), end + shift) if stop < 0 else stop
        cells.append(data[start + shift : stop].decode(errors="replace"))
        shift = stop - end
    return cells
