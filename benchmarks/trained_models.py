"""Training the shipped runtime model, and by the same recipe one model without each of the eight logs.

    python benchmarks/trained_models.py

rebuilds the shipped one. Other benchmarks take the others from here, and keep them in their `--work` folder.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import torch

from common import EIGHT, load
from coralq_predictor import Model
from coralq_predictor.card import CARD_FILE, TrainingLog
from coralq_predictor.model import SHIPPED
from coralq_predictor.training import Settings, model_files
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.fit import fit
from coralq_predictor.training.made_up import made_up_log, unlimited_examples
from coralq_workloads import Workload

MADE_UP = "made-up"
RECIPE = Settings(steps=2500, coral_weight=0)
torch.set_num_threads(1)  # As `coralq train` does.


@cache
def log_named(name: str) -> Workload:
    return made_up_log() if name == MADE_UP else load(name)


@cache
def examples_of(name: str) -> Examples:
    return Examples.for_training(log_named(name))


@cache
def _unlimited_of(name: str) -> Examples:
    return unlimited_examples(log_named(name))


def trained(names: Sequence[str], folder: Path, settings: Settings = RECIPE) -> Model:
    """`train(..., made_up=True)`, with each log's examples computed once for all models."""
    sources = [*map(examples_of, [*names, MADE_UP]), Examples.joined(list(map(_unlimited_of, names)))]
    logs = [TrainingLog.of(log_named(name)) for name in [*names, MADE_UP]]
    return model_files.save(fit(sources, None, settings), folder, logs, asdict(settings))


def model_without(name: str, work: Path) -> Model:
    """The model that never saw this log. It is trained once, and kept in `work` under the log's name."""
    folder = work / name
    if (folder / CARD_FILE).exists():
        return Model(folder)
    return trained([each for each in EIGHT if each != name], folder)


@contextmanager
def work_folder(description: str | None) -> Iterator[Path]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--work",
        type=Path,
        default=os.environ.get("CORALQ_WORK"),
        help="keep models and finished parts here, and resume from them (default: $CORALQ_WORK)",
    )
    with tempfile.TemporaryDirectory() as scratch:
        work = parser.parse_args().work or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        yield work


def remembered(path: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if not path.exists():
        path.write_text(json.dumps(measure()))
        print(path.stem, path.read_text(), file=sys.stderr, flush=True)
    return dict(json.loads(path.read_text()))


if __name__ == "__main__":
    print(f"Wrote {trained(EIGHT, SHIPPED).id} to {SHIPPED}")
