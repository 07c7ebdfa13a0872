"""From paths to streams of bytes: folders, standard input, compression and archives.

Everything is told from the content, and nothing is unpacked to disk under its own name.
"""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from coralq_common.errors import CoralQError

MAX_BYTES = 256 << 30
MAX_EXPANSION = 500  # Only checked past `_ANY_EXPANSION_BYTES`.
_ANY_EXPANSION_BYTES = 64 << 20
_MAX_WRAPPINGS = 4
_START_BYTES = 1 << 20  # They tell the packing and the encoding.
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(pa.PythonFile(stream, "r"), "zstd"),
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


class Stream(io.RawIOBase):
    """Bytes whose `start` can be looked at first, and whose failures are errors for users."""

    def __init__(self, name: str, source: Any, outer: "Stream | None" = None, *, member: bool = False):
        self.name, self._source = name, source
        self.member = member  # Of a folder or an archive, so the user did not name it.
        self._stored: Stream = outer._stored if outer else self
        self._outermost = outer is None
        self.wrappings: int = outer.wrappings + 1 if outer else 0
        self._count = 0
        self.start = self._unread = self._read(_START_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(iter(lambda: self.read(1 << 20), b""))
        held, self._unread = self._unread[:size], self._unread[size:]
        return held + self._read(size - len(held))

    @contextmanager
    def seekable_file(self) -> Iterator[IO[bytes]]:
        """The whole content, for the formats that keep their index at the end."""
        if self._outermost and self._source.seekable():
            self._count = self._source.seek(0, os.SEEK_END)
            self._source.seek(0)
            yield self._source
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self, copy)
            copy.seek(0)
            yield copy

    def _read(self, size: int) -> bytes:
        try:
            data: bytes = self._source.read(size)
        except _DAMAGE as error:
            raise _damaged(self.name, error) from error
        self._count += len(data)
        if self._count > MAX_BYTES:
            raise CoralQError(f"{self.name}: it holds more than {MAX_BYTES >> 30} GiB. Split it.")
        if self._count > max(_ANY_EXPANSION_BYTES, MAX_EXPANSION * self._stored._count):
            raise CoralQError(
                f"{self.name}: it expands more than {MAX_EXPANSION} times, which no job log does. "
                "If it is one, decompress it first."
            )
        return data


def streams(path: str | Path) -> Iterator[Stream]:
    """Yield every file at `path`, decompressed. Each must be read before the next is asked for."""
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise CoralQError("`-` reads a log from standard input, but nothing is piped in.")
        yield from _unwrapped(Stream("standard input", sys.stdin.buffer))
        return
    try:
        folder = Path(path).is_dir()
        for file in _files_under(Path(path)) if folder else [Path(path)]:
            with file.open("rb") as source:
                yield from _unwrapped(Stream(str(file), source, member=folder))
    except OSError as error:
        where = error.filename or path
        raise CoralQError(f"{where}: cannot read it: {error.strerror}. Check the path.") from error


def _files_under(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if _hidden(entry.name):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink():
            yield from _files_under(entry)


def _hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) and part != ".." for part in PurePosixPath(name).parts)


def _unwrapped(stream: Stream) -> Iterator[Stream]:
    if stream.wrappings > _MAX_WRAPPINGS:
        raise CoralQError(f"{stream.name}: it is packed more than {_MAX_WRAPPINGS} times over. Unpack it.")
    for magic, decompress in _DECOMPRESSORS.items():
        if stream.start.startswith(magic):
            yield from _unwrapped(Stream(stream.name, decompress(stream), stream, member=stream.member))
            return
    is_tar = stream.start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in stream.start[:257]
    is_zip = stream.start.startswith(b"PK\x03\x04")
    try:
        yield from _zip_members(stream) if is_zip else _tar_members(stream) if is_tar else [stream]
    except (*_DAMAGE, RuntimeError, ValueError) as error:  # A password, an unknown method, a bad offset.
        raise _damaged(stream.name, error) from error


def _zip_members(stream: Stream) -> Iterator[Stream]:
    with stream.seekable_file() as file, zipfile.ZipFile(file) as archive:
        names = sorted(archive.namelist())
        if "[Content_Types].xml" in names or "mimetype" in names:
            yield Stream(stream.name, io.BytesIO(stream.start), member=stream.member)  # A workbook.
            return
        for name in names:
            if not name.endswith("/") and not _hidden(name):
                with archive.open(name) as source:
                    yield from _unwrapped(Stream(f"{stream.name}/{name}", source, stream, member=True))


def _tar_members(stream: Stream) -> Iterator[Stream]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and not _hidden(entry.name):
                name = f"{stream.name}/{entry.name}"
                yield from _unwrapped(Stream(name, archive.extractfile(entry), stream, member=True))


def _damaged(name: str, error: Exception) -> CoralQError:
    return CoralQError(f"{name}: the file is truncated or damaged ({error}). Copy it again.")
