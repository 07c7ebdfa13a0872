"""How every command that takes a log reads it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coralq_cli.flag_names import with_flags
from coralq_cli.options import pairs
from coralq_cli.output import warn
from coralq_common.durations import parse_duration

if TYPE_CHECKING:
    from coralq_workloads import Workload

_SKIPPED_JOBS = ("unfinished", "requeued", "duplicate")
Log = Annotated[
    list[Path],
    typer.Argument(
        metavar="LOG",
        readable=False,  # The reader has better words for that than the parser.
        help="sacct, jobcomp, PBS, SWF, CSV or Parquet: files, a folder, or - for standard input.",
    ),
]


def _option(metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False, **settings)


@dataclass(frozen=True)
class LogReader:
    """Each field is an option of the commands marked with `@reads_logs`."""

    processors: Annotated[
        int | None, _option("N", "The machine's size. Default: what the log says, or the peak in use.", min=1)
    ] = None
    size: Annotated[
        str | None, _option("UNIT", "Count requested cpus (the default), allocated ones, nodes or gpus.")
    ] = None
    since: Annotated[str | None, _option("DATE", "Keep jobs that arrived from then on: 2024-01-31.")] = None
    until: Annotated[str | None, _option("DATE", "Keep jobs that arrived before then.")] = None
    partition: Annotated[list[str] | None, _option("NAME", "Keep this partition or queue. Repeatable.")] = (
        None
    )
    arrival: Annotated[
        str, _option("WHEN", "A held job joins the queue when eligible (the default), or at submit.")
    ] = "eligible"
    default_request: Annotated[
        str | None, _option("TIME", "The request of jobs that record none, such as 48h.")
    ] = None
    timezone: Annotated[
        str | None, _option("ZONE", "The cluster's, such as Europe/Oslo. Default: this machine's.")
    ] = None
    fields: Annotated[str | None, _option("LIST", "The columns of a log with no header: sacct's -o.")] = None
    column: Annotated[
        list[str] | None,
        _option("FIELD=HEADER", "Where a table keeps a field, as in request_s=limit:min. Repeatable."),
    ] = None
    dates: Annotated[str | None, _option("FORM", "day-first, month-first or serial, where unclear.")] = None
    decimal: Annotated[str | None, _option("MARK", "point or comma, where unclear.")] = None

    def inspect(self, log: Path | Sequence[Path]) -> "Workload":
        """Read a log, whether or not any of its jobs is usable."""
        from coralq_workloads import read_log

        workload = read_log(
            log,
            processors=self.processors,
            columns=pairs(self.column, "--column"),
            fields=self.fields,
            size=self.size and self.size.lower(),
            since=self.since,
            until=self.until,
            partitions=self.partition or (),
            timezone=self.timezone,
            dates=self.dates,
            decimal=self.decimal,
            arrival=self.arrival,
            default_request_s=parse_duration(self.default_request) if self.default_request else None,
        )
        for warning in workload.warnings:
            warn(warning)
        return replace(workload, warnings=tuple(map(with_flags, workload.warnings)))

    def read(self, log: Path | Sequence[Path]) -> "Workload":
        """Read a log to work on, and say what was left out."""
        workload = self.inspect(log)
        workload.require_jobs()
        jobs = {reason: count for reason, count in workload.skipped.items() if reason in _SKIPPED_JOBS}
        if left_out := {**workload.dropped, **jobs}:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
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
