"""`coralq tune`."""

from typing import Annotated

import typer

from coralq_cli.fidelity_table import print_judged_json
from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder
from coralq_cli.output import progress_bar


@reads_logs
def tune(
    log: Log,
    reader: LogReader,
    max_wait: Annotated[
        str, typer.Option(metavar="LIMIT", help="The longest wait to accept: 72h, or 1.25x that under EASY.")
    ] = "1.25x",
    mode: Annotated[
        list[str] | None, typer.Option(metavar="M", help="Search only priority or soft-limit. Default: both.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=2, help="How many jittered replays test it.")] = 5,
    estimator: Annotated[
        str, typer.Option(metavar="E", help="As for replay, module:Class included.")
    ] = "dcoral",
    model: ModelFolder = None,
    as_json: Json = False,
) -> None:
    """Find the mode and settings that do best on a log.

    Searches the log's first half for the lowest slowdown within --max-wait, and tests that choice on the
    second half.

    Example: coralq tune site.swf --max-wait 1.5x
    """
    import coralq_studies
    from coralq_cli.tuning_advice import configuration, print_advice
    from coralq_studies.estimators import ESTIMATORS
    from coralq_studies.names import check_names
    from coralq_studies.tuning import MODES, WaitLimit

    check_names("mode", mode or [], MODES)  # These three before the long read.
    check_names("estimator", [estimator], ESTIMATORS, classes=True)
    WaitLimit.parse(max_wait)
    estimators, workload = coralq_studies.Estimators(model), reader.read(log)
    with progress_bar("Tuning") as progress:
        tuning = coralq_studies.tune(
            workload,
            estimator=estimator,
            estimators=estimators,
            modes=mode,
            max_wait=max_wait,
            seeds=seeds,
            progress=progress,
        )
    lines = configuration(tuning, pbs=workload.format == "pbs")
    if as_json:
        print_judged_json(tuning.summary() | lines)
    else:
        print_advice(tuning, lines, workload)
