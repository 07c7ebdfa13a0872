"""A trained policy: a folder with the actor network as ONNX, and a card that describes it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from pydantic import JsonValue

from coralq_common.cards import Document, read_bytes, read_document
from coralq_common.errors import CoralQError
from coralq_emulation.mdrl.encoding import STATE_SIZE, ActionScale, encode_state
from coralq_emulation.policies import SHIPPED
from coralq_emulation.thresholds import THRESHOLDS, Snapshot

NETWORK_FILE = "actor.onnx"
CARD_FILE = "card.json"
INPUT_NAME = "state"

_CURE = "Give a folder that `coralq coflow train` wrote, or copy it again."


class Card(Document):
    network_sha256: str
    action: ActionScale
    trained_on: tuple[str, ...] = ()  # Fingerprints of traces. With none, the traces were synthetic.
    training: dict[str, JsonValue]  # For people: the settings, and the validation result.


class Actor:
    """The threshold source of `mdrl`. It keeps no state, so several threads may call it at once."""

    def __init__(self, network: bytes, card: Card) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Failures come back as exceptions; it need not print them too.
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self.card = card

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        (actions,) = self._session.run(None, {INPUT_NAME: encode_state(snapshot)[np.newaxis]})
        if actions.shape != (1, THRESHOLDS) or not np.isfinite(actions).all():
            raise CoralQError(f"The policy's network did not return {THRESHOLDS} finite values. {_CURE}")
        return self.card.action.thresholds(actions[0], snapshot.step_bytes)


def load_actor(folder: str | Path | None = None) -> Actor:
    """Load the policy in `folder`, or the shipped one. No code in the folder is run."""
    folder = SHIPPED / "mdrl" if folder is None else Path(folder)
    card = read_document(folder / CARD_FILE, Card, _CURE)
    path = folder / NETWORK_FILE
    network = read_bytes(path, _CURE)
    if hashlib.sha256(network).hexdigest() != card.network_sha256:
        raise CoralQError(f"{path}: the file is damaged: its SHA-256 is not the one in {CARD_FILE}. {_CURE}")
    try:
        actor = Actor(network, card)
        actor.thresholds(Snapshot((), ports=1))
    except Exception as error:  # onnxruntime's errors share no narrower base class.
        raise CoralQError(
            f"{path}: it is not an ONNX network from {STATE_SIZE} values to {THRESHOLDS}. {_CURE}"
        ) from error
    return actor
