"""From a stream of bytes to blocks of lines, whatever an editor or a terminal did to them."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, cast

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc

from coralq_common.errors import CoralQError
from coralq_workloads.readers.parsed import NotALogError
from coralq_workloads.readers.sources import Stream

MAX_LINE_CHARACTERS = 16 << 20
BLOCK_CHARACTERS = 6 << 20  # Each block has a fixed cost, and larger ones cost memory.
_HEAD_CHARACTERS, _HEAD_LINES = 1 << 20, 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_CONTROLS = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")


@dataclass(frozen=True)
class Block:
    """Whole lines. `text` has no line end after the last."""

    text: str
    first_line: int
    unterminated: bool = False  # The file ends here, and without a line end.

    @cached_property
    def lines(self) -> pa.StringArray:
        return pc.split_pattern(pa.array([self.text]), "\n").values

    def ends_file_at(self, line: int) -> bool:
        return self.unterminated and line == self.first_line + len(self.lines) - 1


class Text:
    """A text file that is read once, as `chunks`, `blocks` or `lines`. `head` holds its first lines."""

    def __init__(self, stream: Stream) -> None:
        self.name = stream.name
        if stream.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise NotALogError(f"{self.name}: this is an office document. Save its sheet as CSV.")
        sample = stream.start.rstrip(bytes(range(128, 256)))  # So that it ends with a whole character.
        # A log is no prose, so how it looks must not count.
        found = charset_normalizer.from_bytes(sample, 1, 1, threshold=math.inf, cp_isolation=_ENCODINGS)
        file = io.TextIOWrapper(cast(Any, stream), found[0].encoding, "backslashreplace")
        chunks = iter(lambda: file.read(BLOCK_CHARACTERS) + file.readline(MAX_LINE_CHARACTERS + 1), "")
        self._chunks = filter(None, map(_plain, chunks))
        self._first = next(self._chunks, "")
        start = self._first[:_HEAD_CHARACTERS]
        if len(_CONTROLS.findall(start, 0, 4096)) > len(start[:4096]) / 25 or (not start and 0 in sample):
            raise NotALogError(f"{self.name}: this is a binary file, not a job log. Check the path.")
        filled = (each for each in enumerate(start.split("\n"), 1) if each[1].strip())
        self.head = dict(islice(filled, _HEAD_LINES))
        if not self.head:
            raise NotALogError(f"{self.name}: the file is empty. Check the command that wrote it.")

    def chunks(self, from_line: int) -> Iterator[str]:
        """The text from a line of `head` on. A chunk ends at a line end unless the line is very long."""
        return chain(self._first.split("\n", from_line - 1)[from_line - 1 :], self._chunks)

    def blocks(self, line: int) -> Iterator[Block]:
        for chunk in self.chunks(line):
            whole, _, partial = chunk.rpartition("\n")
            after = line + chunk.count("\n")
            if len(partial) > MAX_LINE_CHARACTERS:
                raise CoralQError(
                    f"{self.name}, line {after}: it is longer than {MAX_LINE_CHARACTERS >> 20} MiB. "
                    "Check that the file is a job log and has kept its line ends."
                )
            if whole and not whole.isspace():
                yield Block(whole, line)
            if partial.strip():
                yield Block(partial, after, unterminated=True)
            line = after

    def lines(self, first: int) -> Iterator[tuple[int, str, bool]]:
        """Each line that is not blank, with its number, and whether the file may be cut short in it."""
        for block in self.blocks(first):
            for number, line in enumerate(block.text.split("\n"), block.first_line):
                if line.strip(" \t`"):
                    yield number, line, block.unterminated


def _plain(text: str) -> str:
    """A crash leaves runs of zeros in a log, and joined files have a byte-order mark in the middle."""
    for odd, usual in (("\0", ""), ("\N{BYTE ORDER MARK}", ""), ("\N{NO-BREAK SPACE}", " ")):
        text = text.replace(odd, usual) if odd in text else text
    return _COLOURS.sub("", text) if "\x1b" in text else text
