"""`coralq tune`."""

from typing import Annotated

import typer

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder
from coralq_cli.output import print_json, progress_bar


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
    model: ModelFolder = None,
    as_json: Json = False,
) -> None:
    """Recommend a mode and its settings for a site.

    Searches the log's first half for the lowest slowdown within --max-wait, and tests that choice on the
    second half.

    Example: coralq tune site.swf --max-wait 1.5x
    """
    from coralq_cli import tuning
    from coralq_cli.estimators import Estimators, check_names
    from coralq_cli.provenance import provenance
    from coralq_cli.tuning_advice import configuration, print_advice

    check_names("mode", mode or [], tuning.MODES)
    limit, estimators = tuning.WaitLimit.parse(max_wait), Estimators(model)
    workload = reader.read(log)
    pbs = workload.format == "pbs"
    modes = mode or (["soft-limit"] if pbs else tuning.MODES)  # PBS has no site factor.
    with progress_bar("Tuning") as progress:
        result = tuning.tune(workload, estimators.model, modes, limit, seeds, progress)
    result = provenance(workload, estimators) | result | configuration(result, pbs)
    if as_json:
        print_json(result)
    else:
        print_advice(result)
