"""A trained network to a model folder, and back."""

import hashlib
import io
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path
from coralq_predictor.card import (
    CARD_FILE,
    FORMAT,
    NETWORK_FILE,
    WEIGHTS_FILE,
    Card,
    TrainingLog,
    read_card,
    read_part,
)
from coralq_predictor.model import INPUT, OUTPUT, Model
from coralq_predictor.training.network import Network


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


def save(network: Network, folder: Path, logs: Sequence[TrainingLog], settings: Mapping[str, Any]) -> Model:
    weights = io.BytesIO()
    np.savez(weights, **{name: value.numpy() for name, value in network.state_dict().items()})
    parts = {NETWORK_FILE: _to_onnx(network), WEIGHTS_FILE: weights.getvalue()}
    card = Card(
        format=FORMAT,
        format_version=network.version,
        network_sha256=hashlib.sha256(parts[NETWORK_FILE]).hexdigest(),
        weights_sha256=hashlib.sha256(parts[WEIGHTS_FILE]).hexdigest(),
        features=network.features,
        ratio_edges=network.ratio_edges.tolist(),
        training_logs=list(logs),
        settings=dict(settings),
    )
    return _write(folder, {CARD_FILE: (card.model_dump_json(indent=1) + "\n").encode(), **parts})


def keep_or_copy(model: Model, folder: Path) -> Model:
    """A model that the folder already holds may be a site's own, and better, so it stays."""
    with suppress(CoralQError):
        return Model(folder)
    names = (CARD_FILE, NETWORK_FILE, WEIGHTS_FILE)
    return _write(folder, {name: (model.folder / name).read_bytes() for name in names})


def load_network(model: Model) -> Network:
    """The model as a network that can be trained further."""
    card, path = model.card, model.folder / WEIGHTS_FILE
    content = read_part(path, card.weights_sha256)
    try:
        network = Network(card.settings["backbone"], card.features, card.ratio_edges, card.format_version)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except (KeyError, ValueError, RuntimeError) as error:
        raise CoralQError(f"{path}: the weights do not fit the card ({error}). Train it again.") from error
    return network.eval()


def _write(folder: Path, files: Mapping[str, bytes]) -> Model:
    """Every file is written in full before any replaces an earlier model's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CoralQError(f"{folder}: cannot create it: {error.strerror}.") from error
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(atomic_path(folder / name)).write_bytes(content)
    return Model(folder)


def _to_onnx(network: Network) -> bytes:
    if not all(value.isfinite().all() for value in network.parameters()):
        raise CoralQError("Training diverged, and nothing was written. Lower the loss weights.")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists optional packages that are missing.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, len(network.features)),),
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
