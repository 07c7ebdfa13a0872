"""`coralq tune`."""

from typing import Annotated

import typer

from coralq_cli.fidelity_table import print_judged_json
from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder
from coralq_cli.output import progress_bar
from coralq_cli.site_options import Infer, SitePath, checked_site, read_for_site, require_site


@reads_logs
def tune(
    log: Log,
    reader: LogReader,
    site: SitePath = None,
    infer: Infer = False,
    max_wait: Annotated[
        str, typer.Option(metavar="LIMIT", help="The longest wait to accept: 72h, or 1.25x the baseline's.")
    ] = "1.25x",
    max_light_wait: Annotated[
        str | None,
        typer.Option(metavar="LIMIT", help="The same for light users' mean wait. Default with --site: 1.1x."),
    ] = None,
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

    Searches the log's first half for the lowest slowdown within the limits, and tests that choice on the
    second half. With --site it tunes against your own Slurm, tries plain changes to slurm.conf too, and
    recommends those if they do as well. Without, it gives no forecast.

    Example: coralq tune site/jobs.txt --site site --max-wait 72h
    """
    import coralq_studies
    from coralq_cli.compile_notice import compile_notice
    from coralq_cli.tuning_advice import configuration, print_advice
    from coralq_studies.estimators import ESTIMATORS
    from coralq_studies.names import check_names
    from coralq_studies.tuning import MODES, checked_limits

    require_site(site, infer=infer)  # These before the long read.
    check_names("mode", mode or [], MODES)
    check_names("estimator", [estimator], ESTIMATORS, classes=True)
    checked_limits(max_wait, max_light_wait)
    estimators, workload = coralq_studies.Estimators(model), read_for_site(reader, log, checked_site(site))
    with compile_notice(), progress_bar("Tuning") as progress:
        tuning = coralq_studies.tune(
            workload,
            site=site,
            infer=infer,
            estimator=estimator,
            estimators=estimators,
            modes=mode,
            max_wait=max_wait,
            max_light_wait=max_light_wait,
            seeds=seeds,
            progress=progress,
        )
    lines = configuration(tuning, pbs=tuning.overrun == "pbs")
    if as_json:
        print_judged_json(tuning.summary() | lines)
    else:
        print_advice(tuning, lines, workload)
