"""The files that `simulate` and `emulate` write."""

from collections.abc import Iterable
from pathlib import Path

from coralq_workloads.errors import CoralQError
from coralq_workloads.files import atomic_path, check_writable


def check_outputs(trace_file: Path | None, outputs: Iterable[Path | None]) -> None:
    """Refuse, before the runs, a file that cannot be written, or that is named twice."""
    taken = {trace_file.resolve(): "the trace itself"} if trace_file else {}
    for output in filter(None, outputs):
        check_writable(output)
        if other := taken.get(output.resolve()):
            raise CoralQError(f"{output}: this is {other}. Choose another file to write.")
        taken[output.resolve()] = "another output too"


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
