"""The coflow-benchmark text format.

Line 1 is `PORTS COFLOWS`. Each other line is `ID ARRIVAL_MS N_MAPPERS MAPPER... N_REDUCERS REDUCER...`.
A reducer is `PORT:MB`, which its mappers share equally, each flow rounded up to a whole MB. CoralQ adds
`PORT=MB+MB+...`, one exact size for each mapper, for flows that are unequal or smaller.
"""

import gzip
import json
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.traces.model import MAX_FLOW_BYTES, MAX_INTEGER, Coflow, Trace, check_size
from coralq_emulation.units import MB

MAX_TEXT_BYTES = 2**30

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_BETWEEN_FLOWS = re.compile(r"(?<![eE])\+")
_LINE_END = re.compile(r"\r\n|\r|\n")
# It ends line 1 of a generated trace. The format has no comments, and other readers skip only white space.
_SYNTHETIC_MARK = "\t"
_LAYOUT = "A coflow is `ID ARRIVAL_MS N_MAPPERS MAPPER... N_REDUCERS PORT:MB...`."


def read_trace(path: str | Path, warn: Callable[[str], None] | None = None) -> Trace:
    """Read a trace, plain or gzipped. `warn` is told if the format's rounding adds over 1% to its bytes."""
    texts = _LINE_END.split(_read_text(Path(path)))
    lines = [
        (number, fields)
        for number, line in enumerate(texts, start=1)
        if (fields := line.partition("#")[0].split())
    ]
    if not lines:
        raise CoralQError(f"{path}: the file is empty. Its first line should be `PORTS COFLOWS`.")
    coflows: list[Coflow] = []
    line_of_id: dict[int, int] = {}
    stated_bytes = 0.0
    number, header = lines[0]
    try:
        ports, announced = _parse_header(header)
        check_size(announced)
        flows = 0
        for number, fields in lines[1:]:  # noqa: B007 - An error names the line.
            flows += _flows_announced(fields)
            check_size(announced, flows)
        for number, fields in lines[1:]:
            coflow, size = _parse_coflow(fields, ports)
            if line_of_id.setdefault(coflow.id, number) != number:
                raise CoralQError(f"line {line_of_id[coflow.id]} has the id {coflow.id} too. Change one.")
            coflows.append(coflow)
            stated_bytes += size
    except CoralQError as error:
        raise CoralQError(f"{path}, line {number}: {error}") from None
    if len(coflows) != announced:
        raise CoralQError(
            f"{path}, line {lines[0][0]}: it announces {announced} coflows, but {len(coflows)} follow. "
            "Correct the count, or fetch the file again if it was cut short."
        )
    trace = Trace(ports, coflows, synthetic=texts[0] == f"{ports} {announced}{_SYNTHETIC_MARK}")
    if warn and trace.total_bytes > 1.01 * stated_bytes:
        warn(
            f"{path}: the format rounds each flow up to a whole MB, which turns {stated_bytes / MB:,.6g} MB "
            f"into {trace.total_bytes / MB:,.6g} MB. For exact sizes, write reducers as PORT=MB+MB+..."
        )
    return trace


def format_trace(trace: Trace) -> str:
    """Return a trace file's text. It is plain coflow-benchmark wherever that can hold the sizes exactly."""
    lines = [f"{trace.ports} {len(trace.coflows)}{_SYNTHETIC_MARK * trace.synthetic}"]
    for coflow in trace.coflows:
        arrival_ms = f"{coflow.arrival_s * 1000:.3f}".rstrip("0").rstrip(".")
        reducers = map(_format_reducer, coflow.reducers, coflow.flow_bytes)
        fields = [
            coflow.id,
            arrival_ms,
            coflow.mappers.size,
            *coflow.mappers,
            coflow.reducers.size,
            *reducers,
        ]
        lines.append(" ".join(map(str, fields)))
    return "\n".join(lines) + "\n"


def _format_reducer(port: int, flow_bytes: NDArray[np.int64]) -> str:
    first = int(flow_bytes[0])
    if first > 0 and first % MB == 0 and (flow_bytes == first).all():
        return f"{port}:{first // MB * flow_bytes.size}.0"
    # Seven decimals of a MB tell single bytes apart.
    return f"{port}=" + "+".join(f"{size / MB:.7f}".rstrip("0").rstrip(".") for size in flow_bytes.tolist())


def _read_text(path: Path) -> str:
    too_long = CoralQError(
        f"{path}: a trace may have {MAX_TEXT_BYTES // MB:,} MB of text, and this has more."
    )
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise too_long
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            content = (gzip.GzipFile(fileobj=file) if is_packed else file).read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CoralQError(f"{path}: the gzip data is damaged ({error}). Fetch the file again.") from error
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror}. Give the path of a trace.") from error
    if len(content) > MAX_TEXT_BYTES:
        raise too_long
    return content.decode(json.detect_encoding(content), errors="replace")


def _quote(field: str) -> str:
    return repr(field if len(field) <= 30 else field[:30] + "...")


def _integer(field: str, what: str, least: int = 0) -> int:
    if not (field.isascii() and field.isdigit() and len(field) < 20 and least <= int(field) <= MAX_INTEGER):
        raise CoralQError(f"{what} is {_quote(field)}. Write a whole number, {least} or more.")
    return int(field)


def _number(field: str, what: str) -> float:
    if not _NUMBER.fullmatch(field) or not math.isfinite(float(field)):
        raise CoralQError(f"{what} is {_quote(field)}. Write a number, 0 or more, such as 48 or 1.5.")
    return float(field)


def _port(field: str, role: str, ports: int) -> int:
    port = _integer(field, f"a {role}'s port")
    if port >= ports:
        raise CoralQError(
            f"{role} port {port} is out of range: the {ports} ports are numbered 0 to {ports - 1}. "
            "Correct it, or raise the number of ports on the first line."
        )
    return port


def _parse_header(fields: list[str]) -> tuple[int, int]:
    if len(fields) != 2:
        raise CoralQError(
            f"{_quote(' '.join(fields))} does not start a coflow trace. "
            "The first line should be `PORTS COFLOWS`, such as `150 526`."
        )
    return _integer(fields[0], "the number of ports", 1), _integer(fields[1], "the number of coflows", 1)


def _flows_announced(fields: list[str]) -> int:
    """Mappers × reducers, if the line has room for them. `_parse_coflow` explains any other line."""
    mappers = int(fields[2]) if len(fields) > 2 and fields[2].isdecimal() and len(fields[2]) < 20 else 0
    return mappers * max(len(fields) - mappers - 4, 0)


def _parse_coflow(fields: list[str], ports: int) -> tuple[Coflow, float]:
    """Return the coflow, and its bytes as written, before any rounding."""
    if len(fields) < 6:
        raise CoralQError(f"the line has only {len(fields)} of at least 6 fields. {_LAYOUT}")
    coflow_id = _integer(fields[0], "the id")
    arrival_s = _number(fields[1], "the arrival time") / 1000
    mapper_count = _integer(fields[2], "the number of mappers", 1)
    plain = [field for field in fields[3:] if ":" not in field and "=" not in field]
    if len(plain) != mapper_count + 1 or fields[3 : 3 + len(plain)] != plain:
        raise CoralQError(
            f"it announces {mapper_count} mappers, so that many ports should follow, then the number of "
            f"reducers, and then only PORT:MB pairs. {_LAYOUT}"
        )
    mappers = [_port(field, "mapper", ports) for field in plain[:-1]]
    reducer_count = _integer(plain[-1], "the number of reducers", 1)
    reducers = [_parse_reducer(field, ports, mapper_count) for field in fields[3 + len(plain) :]]
    if len(reducers) != reducer_count:
        raise CoralQError(f"it announces {reducer_count} reducers, but {len(reducers)} follow. {_LAYOUT}")
    reducer_ports, rows, stated_bytes = zip(*reducers, strict=True)
    columns = max(map(len, rows))
    flow_bytes = [row * (columns // len(row)) for row in rows]
    return Coflow(coflow_id, arrival_s, mappers, reducer_ports, flow_bytes), sum(stated_bytes)


def _parse_reducer(field: str, ports: int, mappers: int) -> tuple[int, list[float], float]:
    """Return the port, the bytes from each mapper or one size for all, and the bytes as written."""
    exact = "=" in field
    port_text, _, size_text = field.partition("=" if exact else ":")
    port = _port(port_text, "reducer", ports)
    what = f"the size for reducer {port}"
    sizes = [_number(part, what) * MB for part in (_BETWEEN_FLOWS.split(size_text) if exact else [size_text])]
    if max(sizes) > MAX_FLOW_BYTES:
        raise CoralQError(f"reducer {port} receives more than 2**30 MB. Give sizes in MB, not in bytes.")
    if not exact:
        return port, [max(1, math.ceil(sizes[0] / MB / mappers)) * MB], sizes[0]
    if len(sizes) != mappers:
        raise CoralQError(f"reducer {port} lists {len(sizes)} flows. List {mappers}, one for each mapper.")
    return port, sizes, sum(sizes)
