"""Loading and running a trained network. A model is data: loading one runs no code."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime

from coralq_common.cards import TooLargeError
from coralq_common.errors import CoralQError
from coralq_predictor.card import CARD_FILE, NETWORK_FILE, WEIGHTS_FILE, Card, read_card, read_part
from coralq_predictor.classes import CLASS_COUNT
from coralq_predictor.dense import DenseNetwork, Floats
from coralq_predictor.feature_layout import CROWD_FEATURES, FEATURE_NAMES
from coralq_predictor.head import HEADS

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

SHIPPED = Path(__file__).parent / "shipped"
INPUT, OUTPUT = "features", "logits"


class Model:
    """A DCORAL network, safe to share between threads and estimators."""

    def __init__(self, folder: str | Path | None = None) -> None:
        """Load a folder that `coralq train` wrote, or the shipped model."""
        self.folder = Path(SHIPPED if folder is None else folder)
        self.card: Card = read_card(self.folder)
        self.id = f"dcoral-{self.card.network_sha256[:12]}"
        self.log_edges = np.log(self.card.ratio_edges)
        if unknown := set(self.card.features) - set(FEATURE_NAMES):
            raise CoralQError(
                f"{self.folder / CARD_FILE}: this CoralQ lacks the feature {min(unknown)}. Upgrade CoralQ."
            )
        self._columns = np.array([FEATURE_NAMES.index(name) for name in self.card.features], np.int64)
        self.takes_crowd = not CROWD_FEATURES.isdisjoint(self.card.features)
        self._open_network(self.folder / NETWORK_FILE)
        self.warning = ""  # Why it runs more slowly than it should.
        self._dense = self._compile() if self.card.settings.get("backbone") == "ff" else None

    def __reduce__(self) -> tuple[type["Model"], tuple[Path]]:
        """Another process, such as one of joblib's, loads the folder for itself."""
        return type(self), (self.folder.absolute(),)

    def trained_on(self, workload: "Workload") -> bool:
        """Whether the model learned from this log's runtimes, which makes its results there optimistic."""
        return self.card.trained_on(workload)

    def logits(self, features: Floats) -> Floats:
        """(jobs, all features) to (jobs, bins + 1 + classes)."""
        return self._dense.logits(features) if self._dense else self._onnx_logits(features)

    def _onnx_logits(self, features: Floats) -> Floats:
        logits: Floats = self._session.run([OUTPUT], {INPUT: features.take(self._columns, axis=1)})[0]
        return logits

    def _compile(self) -> DenseNetwork | None:
        """The ONNX file decides, so weights that differ from it cost speed and not the model."""
        card, path = self.card, self.folder / WEIGHTS_FILE
        trial = np.abs(np.sin(np.arange(4 * len(FEATURE_NAMES), dtype=np.float32))).reshape(4, -1)
        cause = f"{path}: these are not the weights of {NETWORK_FILE}. Copy the model again."
        try:
            weights = read_part(path, card.weights_sha256)
            dense = DenseNetwork(weights, self._columns, card.ratio_edges, HEADS[card.format_version])
            if np.allclose(dense.logits(trial), self._onnx_logits(trial), rtol=1e-3, atol=1e-3):
                return dense
        except TooLargeError:
            raise
        except CoralQError as error:
            cause = str(error)
        except (KeyError, ValueError):
            pass
        self.warning = (
            f"{cause} Until then onnxruntime runs it, more slowly, and it cannot be trained further."
        )
        warnings.warn(self.warning, stacklevel=3)
        return None

    def _open_network(self, path: Path) -> None:
        network = read_part(path, self.card.network_sha256)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # A pool would spin between calls.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            trial = self._onnx_logits(np.zeros((2, len(FEATURE_NAMES)), np.float32))
        except Exception as error:  # onnxruntime's errors share no base class.
            raise CoralQError(f"{path}: the network does not run ({error}). Train it again.") from error
        if trial.shape != (2, len(self.log_edges) + CLASS_COUNT) or not np.isfinite(trial).all():
            raise CoralQError(f"{path}: the network's output does not fit its card. Train it again.")
