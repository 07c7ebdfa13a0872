"""Versioned JSON files: the cards that describe models and policies, and the parts that they name."""

import codecs
import hashlib
import io
import stat
import zipfile
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coralq_common.errors import CoralQError
from coralq_common.files import write_bytes

MOST_DOCUMENT_BYTES = 4 * 2**20
MOST_PART_BYTES = 64 * 2**20

Positive = Annotated[float, Field(gt=1e-30, lt=1e30)]


class TooLargeError(CoralQError):
    """A file is past its limit."""


class Document(BaseModel):
    """A kind of document raises its own `NEWEST_VERSION` when its format changes, and reads all before it."""

    model_config = ConfigDict(allow_inf_nan=False)
    NEWEST_VERSION: ClassVar[int] = 1

    format_version: int = Field(ge=1)


_Document = TypeVar("_Document", bound=Document)


def read_bytes(path: Path, cure: str, most_bytes: int = MOST_PART_BYTES) -> bytes:
    """A file that is larger than `most_bytes` is refused unread, and a pipe is read no further."""
    try:
        facts = path.stat()
        if not (stat.S_ISREG(facts.st_mode) and facts.st_size > most_bytes):
            with path.open("rb") as file:
                if len(content := file.read(most_bytes + 1)) <= most_bytes:
                    return content
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror}. {cure}") from error
    raise _too_large(path, most_bytes, cure)


def read_part(path: Path, sha256: str, cure: str) -> bytes:
    """A file that a card names, checked against the card's digest."""
    content = read_bytes(path, cure)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise CoralQError(f"{path}: it is damaged, or belongs to another card: its SHA-256 differs. {cure}")
    if path.suffix == ".npz":
        check_archive(content, path, cure)
    return content


def check_archive(content: bytes, path: Path, cure: str, most_bytes: int = MOST_PART_BYTES) -> None:
    """Refuse an archive of arrays that would unpack to more than `most_bytes`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise CoralQError(f"{path}: it is damaged: {error}. {cure}") from error
    if unpacked > most_bytes:
        raise _too_large(path, most_bytes, cure)


def read_document(path: Path, kind: type[_Document], cure: str) -> _Document:
    content = read_bytes(path, cure, MOST_DOCUMENT_BYTES)
    return parse_document(content.removeprefix(codecs.BOM_UTF8), path, kind, cure)


def parse_document(content: bytes, path: Path, kind: type[_Document], cure: str) -> _Document:
    try:
        version = Document.model_validate_json(content).format_version
        if version > kind.NEWEST_VERSION:
            raise CoralQError(
                f"{path}: it has format version {version}, and this release reads up to "
                f"{kind.NEWEST_VERSION}. Upgrade CoralQ."
            )
        return kind.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        raise CoralQError(f"{path}: {place + ': ' if place else ''}{cause}. {cure}") from None


def write_document(path: Path, document: Document) -> None:
    write_bytes(path, document.model_dump_json(indent=2).encode() + b"\n")


def _too_large(path: Path, most_bytes: int, cure: str) -> TooLargeError:
    return TooLargeError(f"{path}: it holds more than {most_bytes / 2**20:g} MiB, which is the limit. {cure}")
