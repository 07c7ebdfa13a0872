"""`coralq train`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.extras import prepare_training
from coralq_cli.log_options import LogReader, reads_logs
from coralq_cli.options import CentreWeight, CoralWeight, Json, Steps, given, pairs
from coralq_cli.output import duration, print_json, print_table, progress_bar, say
from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    from coralq_predictor.training import Adaptation
    from coralq_workloads import Workload


@reads_logs
def train(
    reader: LogReader,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")],
    logs: Annotated[list[Path] | None, typer.Argument(metavar="[LOG]...", help="One log a site.")] = None,
    target: Annotated[
        Path | None, typer.Option(metavar="LOG", help="The site that the model is for.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model to adapt. Default: the shipped one.")
    ] = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="ff (default), cnn or bilstm.")] = None,
    steps: Steps = None,
    coral_weight: CoralWeight = None,
    centre_weight: CentreWeight = None,
    alignment: Annotated[
        str | None,
        typer.Option(metavar="WHAT", help="Align the whole bottleneck (default), classes or part."),
    ] = None,
    made_up: Annotated[
        bool,
        typer.Option("--made-up", help="Mix in made-up arrays and workflows, as the shipped model does."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    credit: Annotated[
        list[str] | None, typer.Option(metavar="FILE=TEXT", help="Whom the card credits for a log.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Adapt the DCORAL model to a site, or train a new one.

    With --target alone, fine-tunes the shipped model on that log, and keeps the result if it does better on
    the log's last fifth. With LOGs, trains a new model on them, aligned with the target's jobs without
    learning from their runtimes.

    Example: coralq train --target site.swf --out site-model
    """
    recipe = given(
        backbone=backbone, coral_weight=coral_weight, centre_weight=centre_weight, alignment=alignment
    )
    if not logs and not target:
        raise CoralQError("Give --target LOG to adapt the shipped model, or LOGs to train a new one.")
    if logs and model:
        raise CoralQError("--model is adapted to --target alone. Leave out the other LOGs.")
    if (recipe or made_up) and not logs:
        flag = next(iter(recipe), "made-up").replace("_", "-")
        raise CoralQError(f"--{flag} is for a new model. Give LOGs to train on.")
    prepare_training("onnx", "onnxscript")
    from coralq_predictor import Model, training

    def credited(log: "Workload") -> "Workload":
        return replace(log, credit=pairs(credit, "--credit").get(Path(log.name).name, log.credit))

    settings = training.Settings(**recipe, **given(steps=steps), seed=seed)
    sources = [credited(reader.read(log)) for log in logs or []]
    site = credited(reader.inspect(target)) if target else None
    if site is not None and not sources:
        start = Model(model)
        with progress_bar("Adapting") as progress:
            result = training.adapt(site, out, start=start, steps=steps, seed=seed, progress=progress)
        notes = ["The starting model was trained on this log, which favours it."] * start.trained_on(site)
        _show_adaptation(result, start.id, out, notes + ["This log is synthetic."] * site.synthetic, as_json)
        return
    with progress_bar("Training") as progress:
        trained = training.train(
            sources, out, target=site, settings=settings, progress=progress, made_up=made_up
        )
    if as_json:
        print_json({"model": str(out), "model_id": trained.id})
    else:
        say(f"Wrote {trained.id} to {out}")


def _show_adaptation(result: "Adaptation", start_id: str, out: Path, notes: list[str], as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "model": str(out),
                "model_id": result.model.id,
                "kept": result.kept,
                "training_jobs": result.training_jobs,
                "validation_jobs": result.validation_jobs,
                "coral_weight": result.coral_weight,
                "before": result.before and asdict(result.before),
                "candidates": [{"coral_weight": w, **asdict(each)} for w, each in result.candidates.items()],
                "notes": notes,
            }
        )
        return
    if result.before is None:
        say("No job of this log has finished, so there is nothing to fine-tune on or to validate with.")
    else:
        say(
            f"Trained on {result.training_jobs:,} jobs; validated on {result.validation_jobs:,} later ones.\n"
        )
        scores = {"as it was": result.before}
        scores |= {f"adapted, CORAL weight {weight:g}": each for weight, each in result.candidates.items()}
        rows = [[name, f"{s.accuracy:.3f}", duration(s.mae_s), f"{s.loss:.3f}"] for name, s in scores.items()]
        print_table(["Model", "Accuracy", "MAE", "Loss"], rows)
    if result.kept:
        verdict = f"Weight {result.coral_weight:g} won. Wrote {result.model.id} to {out}"
    else:
        held = "the starting model" if result.model.id == start_id else "its earlier model"
        verdict = f"Adapting did not win, so {out} holds {held}, {result.model.id}, unchanged."
    say("\n".join(["", *notes, verdict]))
