"""The Parquet reader. Its columns are named as in a CSV table or a sacct export."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coralq_common.errors import CoralQError
from coralq_workloads.parquet_format import read_facts
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import ParsedLog
from coralq_workloads.readers.rows import Cells, read_rows
from coralq_workloads.readers.schema import Schema, check_mapping, find_schema
from coralq_workloads.readers.sources import Stream

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_parquet(stream: Stream, options: Options) -> ParsedLog:
    log = ParsedLog(stream.name, "parquet")
    try:
        with stream.seekable_file() as source:
            file = pq.ParquetFile(source)
            names = [each.name for each in file.schema_arrow if not pa.types.is_nested(each.type)]
            check_mapping(names, options, log.name)
            schema = find_schema(names, options)
            read_rows(_cells(file, schema), schema, log, options)
            facts = read_facts(file.schema_arrow, log.name)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise CoralQError(
            f"{log.name}: the Parquet file is truncated or damaged ({str(error).strip()}). Copy it again."
        ) from error
    if options.size not in (None, facts.get("size")):  # The machine's size is in another unit.
        facts = {name: value for name, value in facts.items() if not name.startswith(("size", "processors"))}
    return replace(log, **facts)


def _cells(file: pq.ParquetFile, schema: Schema) -> Iterator[Cells]:
    names, row = {at: schema.headers[at] for at in schema.positions}, 1
    for batch in file.iter_batches(columns=list(names.values()), use_threads=False):
        batch.validate(full=True)  # Parquet does not check that text is UTF-8.
        columns = {at: _as_text(batch.column(batch.schema.names.index(name))) for at, name in names.items()}
        yield Cells(np.arange(row, row + len(batch)), columns).trimmed()
        row += len(batch)


def _as_text(column: pa.Array) -> pa.StringArray:
    """Spell values as a CSV would, so that they are read by the same rules."""
    kind = column.type
    if pa.types.is_duration(kind):
        seconds = pc.divide(
            column.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS_A_SECOND[kind.unit]
        )
        column = pc.binary_join_element_wise(seconds.cast(pa.string()), "s", "")
    elif pa.types.is_timestamp(kind):
        whole_seconds = column.cast(pa.timestamp("s", kind.tz), safe=False)
        column = whole_seconds.cast(pa.int64()) if kind.tz else whole_seconds
    return column.cast(pa.string()).fill_null("")
