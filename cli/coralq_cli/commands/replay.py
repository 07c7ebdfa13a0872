"""`coralq replay`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder, Quantile
from coralq_cli.output import print_json
from coralq_workloads.durations import parse_duration
from coralq_workloads.files import check_writable


@reads_logs
def replay(
    log: Log,
    reader: LogReader,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="P", help="fcfs, easy, sjbf, conservative or boost. Repeatable."),
    ] = None,
    estimator: Annotated[
        list[str] | None,
        typer.Option(
            metavar="E", help="request, oracle, last-two, last-similar, max-ratio or dcoral. Repeatable."
        ),
    ] = None,
    overrun: Annotated[
        str, typer.Option(metavar="RULE", help="For a job that outlives its plan: jump, steps, slurm or pbs.")
    ] = "jump",
    quantile: Quantile = 0.9,
    window: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="boost's window, such as 48h. Default: EASY's longest wait."),
    ] = None,
    model: ModelFolder = None,
    server: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take dcoral's estimates from this daemon.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every job's start in every run.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay a log under scheduling policies and runtime estimators.

    Runs each pair of --policy (default: easy) and --estimator (default: request). With neither, runs the
    standard comparison.

    Example: coralq replay site.swf --policy boost --estimator request --estimator dcoral
    """
    from coralq_backfill_sim import OVERRUN_RULES, POLICIES
    from coralq_cli.comparison import Run, compare, print_comparison, standard_runs
    from coralq_cli.estimators import ESTIMATORS, Estimators, check_names

    check_names("policy", policy or [], POLICIES)
    check_names("estimator", estimator or [], ESTIMATORS)
    check_names("overrun rule", [overrun], OVERRUN_RULES)
    window_s = None if window is None else parse_duration(window, bare_unit_s=1)
    if schedule:
        check_writable(schedule)
    named = [Run(p, e, overrun) for p in policy or ["easy"] for e in estimator or ["request"]]
    runs = list(dict.fromkeys(named)) if policy or estimator else standard_runs(overrun)
    estimators = Estimators(model, quantile, server)
    comparison = compare(reader.read(log), runs, estimators, window_s)
    if schedule:
        comparison.write_schedules(schedule)
    if as_json:
        print_json(comparison.summary())
    else:
        print_comparison(comparison)
