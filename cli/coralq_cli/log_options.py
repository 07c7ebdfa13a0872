"""How every command that takes a log reads it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coralq_cli.options import pairs
from coralq_cli.output import warn

if TYPE_CHECKING:
    from coralq_workloads import Workload

Log = Annotated[Path, typer.Argument(metavar="LOG", help="A job log in SWF or CSV, plain or compressed.")]


@dataclass(frozen=True)
class LogReader:
    """Each field is an option of the commands marked with `@reads_logs`."""

    processors: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The machine's size. Default: what the log says.")
    ] = None
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=HEADER", help="Where a CSV keeps a field, as in processors=nodes."),
    ] = None

    def inspect(self, log: Path) -> "Workload":
        """Read a log, whether or not any of its jobs is usable."""
        from coralq_workloads import read_log

        workload = read_log(log, processors=self.processors, columns=pairs(self.column, "--column"))
        for warning in workload.warnings:
            warn(warning)
        return workload

    def read(self, log: Path) -> "Workload":
        """Read a log to work on, and say what was dropped."""
        workload = self.inspect(log)
        workload.require_jobs()
        if workload.dropped:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in workload.dropped.items())
            warn(f"{workload.name}: using {len(workload):,} jobs; dropped {reasons}.")
        return workload


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `reader` with the options of `LogReader`."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reader"]
    shared = inspect.signature(LogReader).parameters

    @wraps(command)
    def run(**values: Any) -> None:
        reader = LogReader(**{name: values.pop(name) for name in shared})
        command(reader=reader, **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
