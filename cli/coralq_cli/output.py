"""What commands print. Results go to standard output; progress and warnings go to standard error."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from coralq_cli.flag_names import with_flags
from coralq_common.errors import CoralQError


class _StandardError(io.FileIO):
    """A message that cannot be written is dropped, and the work goes on."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class _StandardOutput(io.FileIO):
    """A result that cannot be written ends the command."""

    failed = False

    def write(self, data: Any) -> int:
        if self.failed:  # Python flushes once more as it exits.
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self.failed = True
            if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has what it wanted.
                raise SystemExit(1) from None
            raise CoralQError(f"Cannot write to standard output: {error.strerror}.") from error


def guard_streams() -> None:
    """Make a full or closed stream give no traceback, whoever writes to it: a command, typer or rich."""
    for name, kind in (("stdout", _StandardOutput), ("stderr", _StandardError)):
        stream = getattr(sys, name)
        if stream is None:  # It was closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w", errors="ignore"))  # noqa: PTH123, SIM115
        elif stream is getattr(sys, f"__{name}__"):
            buffer = io.BufferedWriter(kind(stream.fileno(), "w", closefd=False))
            # A terminal that cannot show a name gets its escape.
            setattr(
                sys, name, io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
            )


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(with_flags(text)), file=sys.stderr, flush=True)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False), flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` columns align left, and the others right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if position < text_columns else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=10_000).print(table)  # A narrow terminal may wrap a line, but never cuts a figure.


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that moves a bar. In a pipe, only the finished bar is printed."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(escape(description), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


def duration(seconds: float | None) -> str:
    """Format a duration with three digits or so, in the unit that suits it."""
    if seconds is None:
        return "-"
    for unit, size, below in (("s", 1, 100), ("min", 60, 6000), ("h", 3600, 360_000)):
        if abs(seconds) < below:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 86400:.1f} d"


def change(ratio: float) -> str:
    """A ratio as a signed percentage."""
    return f"{round(100 * (ratio - 1)):+,}%".replace("-", "−").replace("+0%", "0%")
