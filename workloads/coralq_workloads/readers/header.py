"""Finding a table's header and separator among titles, prompts and other things above it."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_FIELDS
from coralq_workloads.readers.schema import KNOWN_NAMES, Schema, find_schema, mapped_headers, normal

SPACES = " "  # As a separator: any run of spaces.
_LINES_SEARCHED = 200
_LONGEST_HEADER = 20_000
_COMMAND = re.compile(r"\bsacct\s|--format|(?:^|\s)-o\s|SACCT_FORMAT")
_FORMAT_OPTION = re.compile(
    r"""(?:--format|--fields|\s-[a-zA-Z]*?o|SACCT_FORMAT)[=\s]*["']?([\w%,-]+,[\w%,-]+)"""
)
_RULER = re.compile(r"\s*-+(?: +-+){2,}\s*")
_GAP = re.compile(r"""[^\w\s"']+""")
# Exports without a header that are common enough to know: CoralQ's own two, and Open XDMoD's.
_USUAL_FIELDS = (
    SACCT_FIELDS,
    "JobID,User,Account,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,ReqCPUS,AllocCPUS,NNodes,"
    "AllocTRES,State,JobName",
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,"
    "ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName",
)
_USUAL_CELLS = {
    "JobID": r"\d\S*",
    "NNodes": r"[\d.K]+",
    "Submit": r"\d{4}-\d\d-\d\dT[\d:]{8}",
    "Elapsed": r"(\d+-)?\d\d:\d\d:\d\d",
    "State": r"[A-Z_]+( by \d+)?",
}
# sacct's default widths, where they are not 10.
_WIDTHS = {
    6: "gid qosraw uid",
    7: "associd",
    8: "exitcode maxpages nnodes ntasks reqcpus reqnodes reservationid",
    9: "group layout user",
    12: "jobid jobidraw maxdiskread maxdiskwrite maxpagesnode mcslabel",
    14: "avediskread avediskwrite comment consumedenergy maxpagestask maxvmsizenode maxvmsizetask",
    15: "admincomment derivedexitcode nodelist systemcomment",
    17: "consumedenergyraw",
    19: "constraints container eligible end flags start submit",
    20: "reservation submitline workdir",
    22: "reason",
}
_WIDTH_OF = {name: width for width, names in _WIDTHS.items() for name in names.split()}


@dataclass(frozen=True)
class Layout:
    """How a table's lines are cut into cells: at `separator`, or else at `spans` of bytes."""

    schema: Schema
    first_row: int  # The line after the header.
    separator: str = ""
    spans: Sequence[tuple[int, int]] = ()
    has_header: bool = True
    may_trail: bool = True  # Whether a separator may end each line.


def find_header(head: Mapping[int, str], options: Options) -> Layout | None:
    """The first line that names every needed column, or else the one that comes closest."""
    known = KNOWN_NAMES | mapped_headers(options)
    closest: tuple[int, Layout | None] = 0, None
    for number, line in islice(head.items(), _LINES_SEARCHED):
        if len(line) > _LONGEST_HEADER or _COMMAND.search(line):
            continue
        if _RULER.fullmatch(below := head.get(number + 1, "")):
            spans = [match.span() for match in re.finditer("-+", below)]
            names = [_uncut(line[start:end].strip(), end - start) for start, end in spans]
            layout = Layout(find_schema(names, options), number + 2, spans=spans)
        elif (separator := _separator(line, known)) is not None:
            names = split_header(line, separator)
            if not find_schema(names, options).slurm and line.rstrip().endswith(separator):
                names += [""] * (
                    len(split_header(below[:_LONGEST_HEADER], separator)) > len(names)
                )  # It has no name.
            may_trail = separator != "|" or line.rstrip().endswith(separator)
            layout = Layout(find_schema(names, options), number + 1, separator, may_trail=may_trail)
        else:
            continue
        if not layout.schema.missing:
            return layout
        if (score := _score(names, known)) > closest[0]:
            closest = score, layout
    return closest[1]


def unknown_header(head: Mapping[int, str], options: Options) -> Layout | None:
    """A table whose headers are all its own, so that the refusal can list them."""
    for (number, line), (_, below) in pairwise(islice(head.items(), 20)):
        separator = max(",;\t|", key=line.count)
        if len(line) <= _LONGEST_HEADER and 3 <= line.count(separator) <= below.count(separator):
            names = split_header(line, separator)
            if (
                not re.search(r"(?<![A-Za-z_\d])\d\d", line)
                and not line[:1].isdigit()
                and re.search(r"\d", below)
            ):
                return Layout(find_schema(names, options, slurm=False), number + 1, separator)
    return None


def layout_without_header(head: Mapping[int, str], options: Options) -> Layout | None:
    """Take sacct's columns from `--fields`, from a pasted command, or from the lists that are well known."""
    commands = {number: line for number, line in islice(head.items(), 20) if _COMMAND.search(line)}
    pasted = next(filter(None, (_FORMAT_OPTION.search(line[:2000]) for line in commands.values())), None)
    rows = {number: line for number, line in head.items() if re.search(r"\d:\d\d|\d{9}", line)}
    rows = {number: line for number, line in rows.items() if number not in commands} or dict(head)
    sample = [line[:_LONGEST_HEADER] for line in islice(rows.values(), 50)]
    fields = options.fields or (pasted[1] if pasted else None) or _usual_fields(sample)
    if not fields:
        return None
    names, _, widths = zip(*(field.strip().partition("%") for field in fields.split(",")), strict=True)
    schema = find_schema(names, options)
    first_row = max((number + 1 for number in commands if number < min(rows)), default=1)
    if separator := _row_separator(sample, len(names)):
        return Layout(schema, first_row, separator, has_header=False)
    spans, start = [], 0
    for name, width in zip(names, widths, strict=True):
        digits = re.fullmatch(r"-?([0-9]{1,5})", width)
        end = start + (int(digits[1]) if digits else _WIDTH_OF.get(normal(name), 10))
        spans.append((start, end))
        start = end + 1
    if any(len(line.encode()) in (start, start - 1) for line in sample):
        return Layout(schema, first_row, spans=spans, has_header=False)
    usual = Counter(len(line.split()) for line in sample).most_common(1)[0][0]
    separator = SPACES if usual >= len(names) else max("|,;\t", key=sample[0].count)
    return Layout(schema, first_row, separator, has_header=False)


def looks_like_rows_of_sacct(head: Mapping[int, str]) -> bool:
    mark = r"\b(?:COMPLETED|CANCELLED|FAILED|TIMEOUT|RUNNING|PENDING)\b|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
    lines = [line[:_LONGEST_HEADER] for line in islice(head.values(), 50)]
    return (
        sum(bool(re.search(mark, line) and re.search(r"\||  |,|;|\t", line)) for line in lines)
        > len(lines) / 3
    )


def split_header(line: str, separator: str) -> list[str]:
    """The names, without the empty ones that a trailing separator leaves."""
    if separator == SPACES:
        return line.split()
    quoted = '"' in line and len(separator) == 1
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if quoted else None
    names = [name.strip() for name in cells or line.split(separator)]
    while names and not names[-1]:
        names.pop()
    return names


def header_names(line: str) -> list[str] | None:
    """The names in a line that is some header, in normal form."""
    if len(line) > _LONGEST_HEADER or _COMMAND.search(line):
        return None
    separator = _separator(line, KNOWN_NAMES)
    return None if separator is None else [normal(name) for name in split_header(line, separator)]


def _score(names: Sequence[str], known: frozenset[str]) -> int:
    """A row of data may hold the words `user` and `account` too, but it also holds numbers."""
    if sum(name[:1].isdigit() for name in names) > 1:
        return 0
    found = len(known.intersection(map(normal, names)))
    return found if found >= 3 else 0


def _separator(line: str, known: frozenset[str]) -> str | None:
    usual = [gap for gap, _ in Counter(_GAP.findall(line)).most_common(1)]
    candidates = [each for each in (*usual, "|", ",", ";", "\t", SPACES) if each in line]
    scores = {each: _score(split_header(line, each), known) for each in candidates}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] else None


def _uncut(name: str, width: int) -> str:
    """sacct cuts a name at its column's width: `TimelimitR`."""
    if len(name) < width or normal(name) in KNOWN_NAMES:
        return name
    wholes = [whole for whole in KNOWN_NAMES if whole.startswith(normal(name))]
    return min(wholes, key=len) if wholes and len(name) > 4 else name


def _row_separator(rows: Sequence[str], columns: int) -> str | None:
    """The separator that cuts the most rows into `columns` cells, with or without one at the end."""
    gaps = Counter(gap for row in rows for gap in _GAP.findall(row))
    candidates = [*(gap for gap, _ in gaps.most_common(5) if len(gap) > 1), "|", ",", ";", "\t", *gaps]
    fits = {
        each: sum(row.count(each) - (columns - 1) in (0, row.endswith(each)) for row in rows)
        for each in candidates[:30]
        if not set(each) & set(":-.+")
    }
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] > len(rows) / 3 else None


def _usual_fields(rows: Sequence[str]) -> str | None:
    for fields in _USUAL_FIELDS:
        names = fields.split(",")
        table = [
            dict(zip(names, row.split("|"), strict=False)) for row in rows if row.count("|") == len(names) - 1
        ]
        fitting = sum(
            all(re.fullmatch(pattern, row[name]) for name, pattern in _USUAL_CELLS.items()) for row in table
        )
        if fitting > len(rows) / 3:
            return fields
    return None
