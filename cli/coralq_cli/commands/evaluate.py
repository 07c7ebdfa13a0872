"""`coralq evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.extras import prepare_training
from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder, Quantile
from coralq_cli.output import duration, print_json, print_table, progress_bar, say
from coralq_cli.site_options import SitePath
from coralq_cli.wait_scores import evaluate_waits
from coralq_common.errors import CoralQError


@reads_logs
def evaluate(
    log: Log,
    reader: LogReader,
    estimator: Annotated[
        list[str] | None, typer.Option(metavar="E", help="Also score this module:Class. Repeatable.")
    ] = None,
    model: ModelFolder = None,
    quantile: Quantile = 0.9,
    learning: Annotated[
        bool,
        typer.Option("--learning", help="Also score DCORAL as the daemon refits it. Needs the train extra."),
    ] = False,
    waits: Annotated[
        bool, typer.Option("--waits", help="Score forecasts of when jobs start, and not of their runtimes.")
    ] = False,
    site: SitePath = None,
    forecasts: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="With --waits, save each job's forecast.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score the estimators on a log's last 80%, or start forecasts on its second half.

    Each learns that a job ended when the log says that it did.

    Example: coralq evaluate site.swf --model site-model
    """
    if waits:
        if estimator or learning or quantile != 0.9:
            raise CoralQError("--estimator, --learning and --quantile are for runtimes. Leave out --waits.")
        evaluate_waits(log, reader, site, model, forecasts, as_json)
        return
    if site or forecasts:
        raise CoralQError("--site and --forecasts are for start forecasts. Add --waits.")
    if learning:
        prepare_training("onnx", "onnxscript")
    from coralq_studies.estimators import ESTIMATORS, Estimators
    from coralq_studies.names import check_names
    from coralq_studies.scoring import score_estimators

    check_names("estimator", estimator or [], ESTIMATORS, classes=True)
    estimators, workload = Estimators(model, quantile), reader.read(log)
    with progress_bar("Scoring") as progress:
        result = score_estimators(workload, estimators, estimator or (), progress, learning=learning)
    if as_json:
        print_json(result.summary())
        return
    scores = result.estimators
    say(f"{workload.name}: the last {scores['dcoral'].jobs:,} of {len(workload):,} jobs\n")
    headers = [
        "Six-class\naccuracy",
        "MAE",
        "Under-\nestimated",
        "Upper bound\ncovers",
        "Upper bound\n÷ request",
    ]
    rows = [
        [
            name,
            f"{score.accuracy:.3f}",
            duration(score.mae_s),
            f"{score.underestimated_share:.0%}",
            f"{score.upper_coverage:.1%}",
            f"{score.upper_to_request:.2f}",
        ]
        for name, score in scores.items()
    ]
    print_table(["Estimator", *headers], rows)
    if learned := result.learning:
        say(f"Refits: {learned.refits} tried, {learned.promotions} served, {learned.rollbacks} rolled back.")
    for note in result.provenance.notes:
        say(note)
