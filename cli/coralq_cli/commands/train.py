"""`coralq train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.extras import require_extra
from coralq_cli.log_options import LogReader, reads_logs
from coralq_cli.options import Json, pairs
from coralq_cli.output import print_json, progress_bar, say


@reads_logs
def train(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="The logs to learn from.")],
    reader: LogReader,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")],
    target: Annotated[Path | None, typer.Option(metavar="LOG", help="The site to align with.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="How many batches to train on.")] = 6000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    credit: Annotated[
        list[str] | None, typer.Option(metavar="FILE=TEXT", help="Whom the card credits for a log.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a DCORAL model.

    Example: coralq train one.swf two.swf --target site.swf --out site-model
    """
    require_extra("train", "torch", "onnx", "onnxscript")
    from coralq_predictor import training

    credits = pairs(credit, "--credit")
    sources = [reader.read(log) for log in logs]
    sources = [replace(log, credit=credits.get(Path(log.name).name, log.credit)) for log in sources]
    site = reader.read(target) if target else None
    with progress_bar("Training") as progress:
        settings = training.Settings(steps=steps, seed=seed)
        model = training.train(sources, out, target=site, settings=settings, progress=progress)
    if as_json:
        print_json({"model": str(out), "model_id": model.id})
    else:
        say(f"Wrote {model.id} to {out}")
