"""A trained policy: a folder with the actor network as ONNX, and a card that describes it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from coralq_common.cards import Document, read_bytes, read_document
from coralq_common.errors import CoralQError
from coralq_emulation.mdrl.encoding import STATE_SIZE, ActionScale, encode_state
from coralq_emulation.mdrl.summary import SHAPE_SIZE, SUMMARY_SIZE, Summary
from coralq_emulation.shipped import SHIPPED
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import THRESHOLDS, aalo_thresholds

NETWORK_FILE = "actor.onnx"
CARD_FILE = "card.json"
INPUT_NAME = "state"

# The first coflows to finish are the small ones, and thresholds laid over those make large ones take turns.
_TRUSTED_HISTORY = 32
_CURE = "Give a folder that `coralq coflow train` wrote, or copy it again."


class Card(Document):
    """Version 2 adds the adaptive actor, which has no `action`: it acts on a `Summary`."""

    NEWEST_VERSION: ClassVar[int] = 2

    network_sha256: str
    action: ActionScale | None
    trained_on: tuple[str, ...] = ()  # Fingerprints of traces. With none, the traces were synthetic.
    training: dict[str, JsonValue]  # For people: the settings, and the validation result.


class Actor:
    """The threshold source of `mdrl`. It keeps no state, so several threads may call it at once."""

    needs_flows = False

    def __init__(self, network: bytes, card: Card) -> None:
        import onnxruntime  # No other policy needs it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Failures come back as exceptions; it need not print them too.
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self.card = card
        self.at_arrivals = card.action is None
        self._inputs, self._outputs = _sizes(card)
        self._act(np.zeros(self._inputs, dtype=np.float32))

    def thresholds(self, snapshot: Snapshot, /) -> Sequence[float]:
        if self.card.action:
            return self.card.action.thresholds(self._act(encode_state(snapshot)), snapshot.step_bytes)
        if len(snapshot.history) < _TRUSTED_HISTORY:
            return aalo_thresholds(snapshot.step_bytes)
        summary = Summary(snapshot)
        return summary.thresholds(self._act(summary.state()))

    def _act(self, state: NDArray[np.float32]) -> NDArray[np.float32]:
        (actions,) = self._session.run(None, {INPUT_NAME: state[np.newaxis]})
        if actions.shape != (1, self._outputs) or not np.isfinite(actions).all():
            raise CoralQError(f"The policy's network did not return {self._outputs} finite values. {_CURE}")
        action: NDArray[np.float32] = actions[0]
        return action


def load_actor(folder: str | Path | None = None) -> Actor:
    """Load the policy in `folder`, or the shipped one. No code in the folder is run."""
    folder = SHIPPED / "mdrl" if folder is None else Path(folder)
    card = read_document(folder / CARD_FILE, Card, _CURE)
    path = folder / NETWORK_FILE
    network = read_bytes(path, _CURE)
    if hashlib.sha256(network).hexdigest() != card.network_sha256:
        raise CoralQError(f"{path}: the file is damaged: its SHA-256 is not the one in {CARD_FILE}. {_CURE}")
    try:
        return Actor(network, card)
    except Exception as error:  # onnxruntime's errors share no narrower base class.
        inputs, outputs = _sizes(card)
        raise CoralQError(
            f"{path}: it is not an ONNX network from {inputs} values to {outputs}. {_CURE}"
        ) from error


def _sizes(card: Card) -> tuple[int, int]:
    return (STATE_SIZE, THRESHOLDS) if card.action else (SUMMARY_SIZE, SHAPE_SIZE)
