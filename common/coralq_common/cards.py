"""Versioned JSON files: the cards that describe models and policies, and their like."""

import codecs
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coralq_common.errors import CoralQError
from coralq_common.files import write_bytes

FORMAT_VERSION = 1

Positive = Annotated[float, Field(gt=1e-30, lt=1e30)]


class Document(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = Field(ge=1)


_Document = TypeVar("_Document", bound=Document)


def read_bytes(path: Path, cure: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror}. {cure}") from error


def read_document(path: Path, kind: type[_Document], cure: str) -> _Document:
    return parse_document(read_bytes(path, cure).removeprefix(codecs.BOM_UTF8), path, kind, cure)


def parse_document(content: bytes, path: Path, kind: type[_Document], cure: str) -> _Document:
    try:
        version = Document.model_validate_json(content).format_version
        if version > FORMAT_VERSION:
            raise CoralQError(
                f"{path}: it has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade CoralQ."
            )
        return kind.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise CoralQError(f"{path}: {place + ': ' if place else ''}{problem['msg']}. {cure}") from None


def write_document(path: Path, document: Document) -> None:
    write_bytes(path, document.model_dump_json(indent=2).encode() + b"\n")
