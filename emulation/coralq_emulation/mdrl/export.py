"""Writing a trained actor as ONNX, with its card."""

import hashlib
import logging
import warnings
from dataclasses import asdict
from pathlib import Path

import torch

from coralq_common.cards import write_document
from coralq_common.files import write_bytes
from coralq_emulation.mdrl.actor import CARD_FILE, INPUT_NAME, NETWORK_FILE, Card
from coralq_emulation.mdrl.checkpoint import Record
from coralq_emulation.mdrl.encoding import STATE_SIZE, ActionScale
from coralq_emulation.mdrl.summary import SUMMARY_SIZE


def export_actor(
    network: torch.nn.Module, scale: ActionScale | None, record: Record, synthetic: bool, folder: Path
) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists optional packages that are missing.
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(1, STATE_SIZE if scale else SUMMARY_SIZE),)
        program = torch.onnx.export(
            network.eval(), example, input_names=[INPUT_NAME], output_names=["action"], verbose=False
        )
    assert program is not None
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.value_info):
        part.ClearField("metadata_props")  # Stack traces, which name folders of the training machine.
    content = model.SerializeToString()
    card = Card(
        format_version=1 if scale else Card.NEWEST_VERSION,  # So that earlier releases open what they can.
        network_sha256=hashlib.sha256(content).hexdigest(),
        action=scale,
        trained_on=record.trained_on,
        training={
            "synthetic": synthetic,
            "perturbed": record.perturb,
            "fabric": asdict(record.fabric),
            "settings": record.settings.model_dump(mode="json"),
            "chosen_at_step": record.best.steps,
            "validation_speedup_over_aalo": record.best.speedup_over_aalo,
            "static_validation_speedup_over_aalo": record.static_speedup_over_aalo,
        },
    )
    write_bytes(folder / NETWORK_FILE, content)
    write_document(folder / CARD_FILE, card)
