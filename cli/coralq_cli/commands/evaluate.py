"""`coralq evaluate`."""

from dataclasses import asdict

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder, Quantile
from coralq_cli.output import duration, print_json, print_table, progress_bar, say


@reads_logs
def evaluate(
    log: Log, reader: LogReader, model: ModelFolder = None, quantile: Quantile = 0.9, as_json: Json = False
) -> None:
    """Score the estimators on a log's last 80%.

    Each learns that a job ended when the log says that it did.

    Example: coralq evaluate site.swf --model site-model
    """
    import coralq_predictor
    from coralq_cli.estimators import ESTIMATORS, Estimators
    from coralq_cli.provenance import provenance

    estimators, workload = Estimators(model, quantile), reader.read(log)
    facts, scores = provenance(workload, estimators), {}
    if unknown := int(workload.jobs["wait_s"].isna().sum()):
        facts["notes"].append(f"{unknown:,} jobs have no recorded wait, and are taken to start at once.")
    with progress_bar("Scoring") as progress:
        for name in ESTIMATORS:
            scores[name] = coralq_predictor.evaluate(workload, estimators.local(name, workload))
            progress(len(scores), len(ESTIMATORS))
    if as_json:
        print_json(facts | {"estimators": {name: asdict(score) for name, score in scores.items()}})
        return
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
    for note in facts["notes"]:
        say(note)
