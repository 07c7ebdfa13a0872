"""Writing files so that a failure loses nothing, and so that text stays text."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which replaces `path` when the block ends without an error.

    The scratch name ends like `path`, so writers that choose a format by suffix work on it.
    """
    try:
        if Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir():
            yield Path(path)  # A pipe or a device such as /dev/stdout must not be replaced.
            return
        target = Path(path).resolve()
        scratch = target.parent / f".{secrets.token_hex(4)}.{target.name}"
        try:
            yield scratch
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
            if target.is_file():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise CoralQError(f"{path}: cannot write it: {error.strerror or error}.") from error


def check_writable(path: str | Path) -> None:
    """Refuse an output file before the long work that would fill it."""
    target = Path(path)
    if str(path) == "-":
        raise CoralQError("`-` is not a place to write to. Give a file name.")
    try:
        if target.is_dir():
            raise CoralQError(f"{path}: this is a folder. Give a file name.")
        if not target.parent.is_dir():
            raise CoralQError(f"{path}: the folder {target.parent} does not exist. Create it first.")
        places = [target] if target.exists() else []
        if target.is_file() or not places:  # `atomic_path` writes its scratch file beside it.
            places.append(target.resolve().parent)
    except (OSError, RuntimeError) as error:  # The second is a loop of links.
        cause = getattr(error, "strerror", None) or error
        raise CoralQError(f"{path}: cannot write there: {cause}. Choose another place.") from error
    if not all(os.access(place, os.W_OK) for place in places):
        raise CoralQError(f"{path}: you may not write there. Choose another place.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before the work, an output that cannot be written, is named twice, or would replace an input.

    An input may be a folder, which stands for the files in it.
    """
    read = [each for each in inputs if each and os.path.exists(each)]  # noqa: PTH110 - It never raises.
    taken: set[Path] = set()
    for output in filter(None, outputs):
        check_writable(output)
        place = output.resolve()
        if output.is_file() and any(
            output.samefile(each) or each.resolve() in place.parents for each in read
        ):
            raise CoralQError(f"{output}: this is one of the files being read. Choose another name.")
        if place in taken:
            raise CoralQError(f"{output}: this is another output too. Choose another name.")
        taken.add(place)


def write_text(path: str | Path, text: str) -> None:
    """Write atomically, as UTF-8."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def write_bytes(path: str | Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def spreadsheet_text(text: str) -> str:
    """Return `text` so that a spreadsheet shows it instead of running it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def write_csv(table: "pd.DataFrame", path: str | Path) -> None:
    """Write atomically, with users' text guarded against a spreadsheet's formulas."""
    texts = {
        column: table[column].map(spreadsheet_text, na_action="ignore")
        for column in table.columns
        if table[column].dtype == "str"
    }
    with atomic_path(path) as scratch:
        table.assign(**texts).to_csv(scratch, index=False, float_format="%.15g")
