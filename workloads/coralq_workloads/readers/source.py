"""From a file's bytes to its text."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path

from coralq_workloads.errors import CoralQError

_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ\x00": lzma.decompress,
}


def read_text(path: Path) -> str:
    """Return the file's text with Unix line ends. Compression is told from the content."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror}. Check the path.") from error
    for magic, decompress in _DECOMPRESSORS.items():
        if content.startswith(magic):
            try:
                content = decompress(content)
            except (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError) as error:
                raise CoralQError(
                    f"{path}: the compressed file is truncated or damaged ({error}). Copy it again."
                ) from error
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise CoralQError(f"{path}: this is a binary file, not a job log. Give an SWF or CSV log.")
    if not text or text.isspace():
        raise CoralQError(f"{path}: the file is empty. Give an SWF or CSV log.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
