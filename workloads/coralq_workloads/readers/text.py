"""From a stream of bytes to blocks of lines, whatever an editor or a terminal did to them.

Text stays bytes, in UTF-8 where it was UTF-16. sacct pads its columns by bytes, and only the cells that
are used need decoding.
"""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_workloads.readers.parsed import NotALogError
from coralq_workloads.readers.sources import Stream

MAX_LINE_BYTES = 16 << 20
BLOCK_BYTES = 2 << 20  # Each block has a fixed cost, but larger ones fall out of the processor's cache.
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 1000
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_COLOURS = re.compile(rb"\x1b\[[0-9;?]{0,30}[A-Za-z]")


@dataclass(frozen=True)
class Block:
    """Whole lines. `data` has no line end after the last."""

    data: bytes
    first_line: int
    unterminated: bool = False  # The file ends here, and without a line end.

    @cached_property
    def lines(self) -> pa.BinaryArray:
        return pc.split_pattern(pa.array([self.data], pa.binary()), "\n").values

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        return enumerate(self.data.split(b"\n"), self.first_line)

    def ends_file_at(self, line: int) -> bool:
        return self.unterminated and line == self.first_line + len(self.lines) - 1


class Text:
    """A text file that is read once, through `chunks` or `blocks`. `head` holds its first lines."""

    def __init__(self, stream: Stream) -> None:
        self.name = stream.name
        self._chunks = _cleaned(_in_utf8(stream))
        self._first_line, self._first = 1, b""
        for chunk in self._chunks:
            if self._first or (chunk and not chunk.isspace()):
                self._first += chunk
            else:
                self._first_line += chunk.count(b"\n")
            if len(self._first) >= min(_HEAD_BYTES, BLOCK_BYTES):
                break
        start = self._first.lstrip(b"\n")
        lines = enumerate(io.BytesIO(start), self._first_line + len(self._first) - len(start))
        filled = ((number, decode(line[:_HEAD_BYTES]).rstrip("\n")) for number, line in lines)
        self.head = dict(islice((each for each in filled if each[1].strip()), _HEAD_LINES))
        if not self.head:
            raise NotALogError(f"{self.name}: the file is empty. Check the command that wrote it.")

    def chunks(self, from_line: int = 1) -> Iterator[bytes]:
        """The text from a line of `head` on. A chunk ends at a line end unless the line is very long."""
        skip = max(from_line - self._first_line, 0)
        pieces = self._first.split(b"\n", skip)
        return chain(pieces[skip:], self._chunks)

    def blocks(self, from_line: int = 1) -> Iterator[Block]:
        line, partial = max(from_line, self._first_line), b""
        for chunk in self.chunks(from_line):
            first_end = chunk.find(b"\n")
            if len(partial) + (len(chunk) if first_end < 0 else first_end) > MAX_LINE_BYTES:
                raise CoralQError(
                    f"{self.name}, line {line}: it is longer than {MAX_LINE_BYTES >> 20} MiB. "
                    "Check that the file is a job log and has kept its line ends."
                )
            if first_end < 0:
                partial += chunk
                continue
            data, _, partial = (partial + chunk).rpartition(b"\n")
            if not data.isspace():
                yield Block(data, line)
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + 1
        if partial.strip():
            yield Block(partial, line, unterminated=True)


def decode(data: bytes) -> str:
    """What is not UTF-8 is taken for Windows' Western code page."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def raw_bytes(cells: pa.Array) -> NDArray[np.uint8]:
    """All the cells' bytes. One look at them is much quicker than a look at each cell."""
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)


def is_ascii(cells: pa.Array) -> bool:
    return bool(raw_bytes(cells).max(initial=0) < 128)


def strings(cells: pa.BinaryArray) -> pa.StringArray:
    """Decode cells, and strip the spaces around them."""
    try:
        text = cells.view(pa.string()) if is_ascii(cells) else cells.cast(pa.string())
    except pa.ArrowInvalid:
        text = pa.array([decode(cell) for cell in cells.to_pylist()], pa.string())
    return pc.ascii_trim_whitespace(text) if raw_bytes(text).min(initial=255) <= ord(" ") else text


def _in_utf8(stream: Stream) -> Iterator[bytes]:
    chunks = iter(lambda: stream.read(BLOCK_BYTES), b"")
    if encoding := _wide_encoding(stream.start):
        return (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))
    start = stream.start
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise NotALogError(f"{stream.name}: this is an office document. Save its sheet as CSV.")
    if len(_CONTROLS.findall(start)) > len(start) / 25 or start.count(0) > len(start) / 4:
        raise NotALogError(f"{stream.name}: this is a binary file, not a job log. Check the path.")
    return chunks


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _WIDE_MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding, low, high in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
        if start[high::2].count(0) > 0.4 * len(start) > 10 * start[low::2].count(0):
            return encoding
    return None


def _cleaned(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Cut at line ends, so that no CRLF, mark or colour code is split between two chunks."""
    held = b""
    for chunk in chunks:
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1 or len(chunk.removesuffix(b"\r"))
        if not cut:
            held += chunk
            continue
        yield _plain(held + memoryview(chunk)[:cut])
        held = chunk[cut:]
    yield _plain(held)


def _plain(data: bytes) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:  # A crash leaves runs of them in a log.
        data = data.replace(b"\0", b"")
    if b"\x1b" in data:
        data = _COLOURS.sub(b"", data)
    if not data.isascii():  # Joined files have a byte-order mark in the middle.
        data = data.replace(codecs.BOM_UTF8, b"").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return data
