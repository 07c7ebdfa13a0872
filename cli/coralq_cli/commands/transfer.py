"""`coralq transfer`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.extras import prepare_training
from coralq_cli.log_options import LogReader, reads_logs
from coralq_cli.options import CentreWeight, CoralWeight, Json, Steps, given
from coralq_cli.output import print_json, progress_bar, warn
from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, check_outputs


@reads_logs
def transfer(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Two or more logs, one a site.")],
    reader: LogReader,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M",
            help="A rule, random-forest, xgboost, ff, cnn, bilstm, dcoral-ff, dcoral-cnn or dcoral-bilstm. "
            "Repeatable. Default: all.",
        ),
    ] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="Train on all the other logs, instead of on each one.")
    ] = False,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="Average over so many trainings.")
    ] = 1,
    steps: Steps = None,
    coral_weight: CoralWeight = None,
    centre_weight: CentreWeight = None,
    tsne: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Picture the first row's bottleneck.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare the DCORAL poster's methods across sites.

    Trains on one log and scores on the last 80% of another, for every pair. All methods on three large logs
    take about an hour.

    Example: coralq transfer one.swf two.swf --method ff --method dcoral-ff --tsne bottleneck.png
    """
    if len(logs) < 2:
        raise CoralQError("Give at least two logs: one to train on, and one to score on.")
    check_outputs([tsne], logs)
    prepare_training("sklearn", "xgboost")
    from coralq_cli.transfer_table import print_transfer
    from coralq_predictor.training import Settings
    from coralq_predictor.training.transfer import METHODS, Study
    from coralq_predictor.training.tsne import tsne_figure
    from coralq_studies.names import check_names
    from coralq_studies.transfer import transfer_table

    check_names("method", method or [], METHODS)
    methods = list(dict.fromkeys(method or METHODS))
    settings = Settings(**given(steps=steps, coral_weight=coral_weight, centre_weight=centre_weight))
    study = Study([reader.read(log) for log in logs], settings)
    tasks = study.leave_one_out() if leave_one_out else study.pairs()
    with progress_bar("Comparing") as progress:
        table = transfer_table(study, tasks, methods, seeds, progress)
    if as_json:
        print_json(asdict(table))
    else:
        print_transfer(table)
    if tsne:
        aligned = [name.removeprefix("dcoral-") for name in methods if name.startswith("dcoral-")]
        first = table.tasks[0]
        names = ", ".join(first.sources), first.target
        figure = tsne_figure(study, tasks[0], aligned[0] if aligned else "ff", 0, names)
        with atomic_path(tsne) as scratch:
            figure.savefig(scratch, format="png", dpi=100, metadata={"Software": None})
        warn(f"Wrote {tsne}")
