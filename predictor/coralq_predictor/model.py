"""Loading and running a trained network. A model is data: loading one runs no code."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from coralq_predictor.card import CARD_FILE, NETWORK_FILE, Card, read_card, read_part
from coralq_predictor.classes import CLASS_COUNT
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_workloads.errors import CoralQError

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
        self._takes_all = tuple(self.card.features) == FEATURE_NAMES
        self._open_network(self.folder / NETWORK_FILE)

    def trained_on(self, workload: "Workload") -> bool:
        """Whether the model learned from this log's runtimes, which makes its results there optimistic."""
        return self.card.trained_on(workload)

    def logits(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """(jobs, all features) to (jobs, bins + 1 + classes)."""
        chosen = features if self._takes_all else features.take(self._columns, axis=1)
        logits: NDArray[np.float32] = self._session.run([OUTPUT], {INPUT: chosen})[0]
        return logits

    def _open_network(self, path: Path) -> None:
        network = read_part(path, self.card.network_sha256)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # A pool would spin between calls.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            trial = self.logits(np.zeros((2, len(FEATURE_NAMES)), np.float32))
        except Exception as error:  # onnxruntime's errors share no base class.
            raise CoralQError(f"{path}: the network does not run ({error}). Train it again.") from error
        if trial.shape != (2, len(self.log_edges) + CLASS_COUNT) or not np.isfinite(trial).all():
            raise CoralQError(f"{path}: the network's output does not fit its card. Train it again.")
