"""`coralq replay`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder, Quantile
from coralq_cli.output import print_json, say
from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs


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
    jitter: Annotated[
        int, typer.Option(metavar="SEED", min=0, help="Delay submissions by up to 60 s. 0 leaves them.")
    ] = 0,
    model: ModelFolder = None,
    server: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take dcoral's estimates from this daemon.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every job's start in every run.")
    ] = None,
    schedule_format: Annotated[
        str, typer.Option(metavar="FORMAT", help="csv, or evalys, which writes one file for each run.")
    ] = "csv",
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page on what would be gained and lost.")
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Replays behind the report's ranges. Default: 5; 3 past 100,000 jobs."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay a log under scheduling policies and runtime estimators.

    Runs each pair of --policy (default: easy) and --estimator (default: request). With neither, runs the
    standard comparison.

    Example: coralq replay jobs.txt --report report.html
    """
    from coralq_backfill_sim import OVERRUN_RULES, POLICIES
    from coralq_cli.comparison import Run, compare, print_comparison, standard_runs
    from coralq_cli.estimators import ESTIMATORS, Estimators, check_names

    check_names("policy", policy or [], POLICIES)
    check_names("estimator", estimator or [], ESTIMATORS)
    check_names("overrun rule", [overrun], OVERRUN_RULES)
    window_s = None if window is None else parse_duration(window, bare_unit_s=1)
    check_names("schedule format", [schedule_format], ["csv", "evalys"])
    if jitter and report:
        raise CoralQError("--report jitters its own repeats. Leave out --jitter.")
    named = [Run(p, e, overrun) for p in policy or ["easy"] for e in estimator or ["request"]]
    runs = list(dict.fromkeys(named)) if policy or estimator else standard_runs(overrun)
    schedules = [schedule] if schedule else []
    if schedule and schedule_format == "evalys" and len(runs) > 1:
        schedules = [
            schedule.parent / f"{schedule.stem}-{run.policy}-{run.estimator}{schedule.suffix}" for run in runs
        ]
    check_outputs([*schedules, report], log)
    estimators = Estimators(model, quantile, server)
    comparison = compare(reader.read(log), runs, estimators, window_s, jitter)
    if schedule and schedule_format == "evalys":
        comparison.write_evalys(schedules)
    elif schedule:
        comparison.write_schedules(schedule)
    if not as_json:
        print_comparison(comparison)
    answer = None
    if report:
        from coralq_cli.reports.replay import write_report

        answer = write_report(comparison, report, repeats)
    written = [str(path) for path in filter(None, [*schedules, report])]
    if as_json:
        print_json(comparison.summary() | {"written": written} | ({"answer": answer} if answer else {}))
    elif written:
        say("\n".join(["", *([answer, ""] if answer else []), f"Wrote {', '.join(written)}"]))
