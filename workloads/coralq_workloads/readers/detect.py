"""Telling a file's format from its content, and reading it."""

from itertools import islice

from coralq_common.errors import CoralQError, option
from coralq_workloads.readers import header
from coralq_workloads.readers.delimited import delimited_cells
from coralq_workloads.readers.fixed_width import fixed_width_cells
from coralq_workloads.readers.foreign import THROUGH_A_TABLE, foreign_refusal
from coralq_workloads.readers.jobcomp import is_jobcomp_line, read_jobcomp
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_COMMAND, NotALogError, ParsedLog
from coralq_workloads.readers.pbs import is_pbs_line, read_pbs
from coralq_workloads.readers.rows import read_rows
from coralq_workloads.readers.sacct_json import is_json_line, read_sacct_json
from coralq_workloads.readers.schema import check_mapping
from coralq_workloads.readers.sources import Stream
from coralq_workloads.readers.store import holds_store, read_store_stream
from coralq_workloads.readers.swf import is_swf_line, read_swf
from coralq_workloads.readers.text import Text
from coralq_workloads.swf_format import FIELDS

_SWF_NAMES = {1: "sub", 2: "wait", 3: "run"}
_LINE_FORMATS = (
    (is_swf_line, read_swf),
    (is_pbs_line, read_pbs),
    (is_jobcomp_line, read_jobcomp),
    (is_json_line, read_sacct_json),
)


def read_stream(stream: Stream, options: Options) -> ParsedLog:
    if stream.start.startswith(b"PAR1"):
        from coralq_workloads.readers.parquet import read_parquet  # Its library is slow to import.

        return read_parquet(stream, options).finished()
    if holds_store(stream):
        return read_store_stream(stream, options)
    text = Text(stream)
    try:
        return _read_text(text, options).finished()
    except CoralQError as error:
        if refusal := foreign_refusal("\n".join(line[:5000] for line in islice(text.head.values(), 100))):
            raise NotALogError(f"{text.name}: {refusal}") from error
        raise


def _read_text(text: Text, options: Options) -> ParsedLog:
    telling = ((at, reader) for at, line in text.head.items() for fits, reader in _LINE_FORMATS if fits(line))
    first_line, reader = next(telling, (0, None))
    # A header counts only above the first line of another format, and the search is slow.
    above = {at: line for at, line in text.head.items() if not reader or at <= first_line}
    layout = header.find_header(above, options)
    if (
        reader is read_swf
        and (table := layout or header.unknown_header(above, options))
        and _heads(table, text)
    ):
        return _read_table(text, table, options)
    if reader and layout and (first_line < layout.first_row or layout.schema.missing):
        layout = None
    if not layout and not (reader and first_line == min(text.head)):
        layout = header.layout_without_header(text.head, options) if not reader or options.fields else None
    if reader and not layout:
        log = reader(text, first_line, options)
        # What stands above is a title or a prompt, unless it is a damaged first row.
        damaged = [at for at, line in text.head.items() if at < first_line and _starts_like_a_row(line)]
        if damaged and log.format != "sacct-json":
            log.reject(damaged, "there is no whole job")
        return log
    if layout := layout or header.unknown_header(text.head, options):
        return _read_table(text, layout, options)
    if header.looks_like_rows_of_sacct(text.head):
        raise CoralQError(
            f"{text.name}: this looks like sacct's output without its header. Give the list that followed "
            f"sacct's -o as {option('fields')}, or export it again with:\n  {SACCT_COMMAND}"
        )
    raise NotALogError(
        f"{text.name}: this is not a job log in a known format: SWF, sacct, jobcomp, PBS, CSV or Parquet. "
        f"{THROUGH_A_TABLE} On Slurm, make a log with:\n  {SACCT_COMMAND}"
    )


def _heads(layout: header.Layout, text: Text) -> bool:
    """Whether the header above lines of numbers is a table's own, and no comment or list of SWF's fields."""
    names, line = layout.schema.headers, text.head.get(layout.first_row - 1, ";")
    as_swf = len(names) >= len(FIELDS) and all(word in names[at].lower() for at, word in _SWF_NAMES.items())
    cells = header.split_header(text.head.get(layout.first_row, ""), layout.separator or header.SPACES)
    is_comment = line.lstrip(' "').startswith((";", "#") if len(cells) >= len(FIELDS) else ";")
    return not as_swf and not is_comment and len(cells) <= len(names) + 1


def _starts_like_a_row(line: str) -> bool:
    return line.lstrip()[:1].isdigit() or line.startswith("JobId=")


def _read_table(text: Text, layout: header.Layout, options: Options) -> ParsedLog:
    schema = layout.schema
    check_mapping(schema.headers, options, text.name)
    log = ParsedLog(text.name, "sacct" if schema.slurm else "csv")
    if not layout.has_header and not options.fields:
        log.warn(
            f"no header, so the columns are taken to be {','.join(schema.headers)}. "
            f"If not, give {option('fields')}."
        )
    separators = len(schema.headers) - 1
    above = {at: line for at, line in text.head.items() if at < layout.first_row and _starts_like_a_row(line)}
    if rows := [at for at, line in above.items() if line.count(layout.separator or " ") >= separators]:
        log.reject(rows, "a job stands above the header")
    cells = (fixed_width_cells if layout.spans else delimited_cells)(text, layout, log)
    read_rows(cells, schema, log, options, decimal="point" if layout.separator == "," else None)
    return log
