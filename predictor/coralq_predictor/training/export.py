"""Writing a trained network as a model folder."""

import hashlib
import logging
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import onnx
import torch

from coralq_predictor.card import CARD_FILE, NETWORK_FILE, Card, TrainingLog, read_card
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.model import INPUT, OUTPUT
from coralq_predictor.training.examples import RATIO_EDGES
from coralq_predictor.training.network import Network
from coralq_predictor.training.settings import Settings
from coralq_workloads.errors import CoralQError
from coralq_workloads.files import atomic_path


def check_folder(folder: Path) -> None:
    """Refuse, before any training, a place that cannot take a model or holds something else's files."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise CoralQError(f"{folder}: {existing} is not a folder that you can write to. Choose another.")
    if (folder / CARD_FILE).exists() or (folder / NETWORK_FILE).exists():
        try:
            read_card(folder)
        except CoralQError as error:
            raise CoralQError(f"{folder}: it holds a model of another kind. Choose a new folder.") from error


def export(network: Network, folder: Path, logs: Sequence[TrainingLog], settings: Settings) -> None:
    serialised = _to_onnx(network)
    card = Card(
        network_sha256=hashlib.sha256(serialised).hexdigest(),
        features=list(FEATURE_NAMES),
        ratio_edges=RATIO_EDGES.tolist(),
        training_logs=list(logs),
        settings=asdict(settings),
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CoralQError(f"{folder}: cannot create it: {error.strerror}.") from error
    # Both files are written in full before either replaces an earlier model's.
    with atomic_path(folder / CARD_FILE) as card_file, atomic_path(folder / NETWORK_FILE) as network_file:
        card_file.write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
        network_file.write_bytes(serialised)


def _to_onnx(network: Network) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists optional packages that are missing.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, len(FEATURE_NAMES)),),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: torch.export.Dim("jobs")},),
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # Stack traces, with the paths of the machine that trained it.
    return bytes(model.SerializeToString())
