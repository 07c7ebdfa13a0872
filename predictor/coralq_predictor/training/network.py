"""The network: a backbone, a bottleneck that CORAL aligns, and a head for the runtime's bins and the classes.

`head` explains the gates, and `dense` repeats the `ff` network's arithmetic for serving.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from coralq_predictor.classes import CLASS_COUNT
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.head import COPIED_CLASSES, COPIED_RATIOS, COPY_WIDTH, bin_positions
from coralq_predictor.training import backbones

BOTTLENECK = 96
# Even in the logarithm for small ratios, even in the ratio above a tenth, and finer next to the limit.
RATIO_EDGES = tuple(
    round(float(edge), 9)
    for edge in (*np.geomspace(1e-5, 0.1, 25)[:-1], *np.linspace(0.1, 0.95, 35), 0.97, 0.985, 0.995, 1.0)
)


class Network(nn.Module):
    """Takes the features named in `features`, in that order."""

    source_covariance: Tensor  # Of the bottleneck in training. A later target is aligned with it.
    copied_ratios: Tensor
    copied_classes: Tensor
    bin_positions: Tensor

    def __init__(
        self,
        backbone: str,
        features: Sequence[str] = FEATURE_NAMES,
        ratio_edges: Sequence[float] = RATIO_EDGES,
    ) -> None:
        super().__init__()
        self.features, self.ratio_edges = list(features), np.array(ratio_edges)
        self._columns = [FEATURE_NAMES.index(name) for name in features]
        self.backbone = backbones.backbone(backbone, features)
        self.bottleneck = nn.Sequential(nn.Dropout(0.1), nn.Linear(backbones.HIDDEN, BOTTLENECK), nn.ReLU())
        self._outputs = [len(ratio_edges), CLASS_COUNT, len(COPIED_RATIOS), len(COPIED_CLASSES)]
        self.head = nn.Linear(BOTTLENECK, sum(self._outputs))
        self.register_buffer("source_covariance", torch.zeros(BOTTLENECK, BOTTLENECK))
        constants = {
            "copied_ratios": [[features.index(name)] for name in COPIED_RATIOS],
            "copied_classes": [
                [features.index(f"{name}.{each}") for each in range(CLASS_COUNT)] for name in COPIED_CLASSES
            ],
            "bin_positions": bin_positions(ratio_edges).tolist(),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def select(self, all_features: np.typing.NDArray[np.float32]) -> Tensor:
        """This network's input, out of every feature that CoralQ computes."""
        takes_all = tuple(self.features) == FEATURE_NAMES
        return torch.from_numpy(all_features if takes_all else all_features.take(self._columns, axis=1))

    def embed(self, features: Tensor) -> Tensor:
        """(jobs, features) to (jobs, BOTTLENECK)."""
        embedding: Tensor = self.bottleneck(self.backbone(features))
        return embedding

    def logits(self, embedding: Tensor, features: Tensor) -> Tensor:
        """(jobs, bins + 1 + classes)."""
        bins, classes, ratio_gates, class_gates = self.head(embedding)[:, None].split(self._outputs, dim=2)
        ratios = _columns(features, self.copied_ratios)  # (jobs, ratios, 1); zero where there is no such job
        nearness = torch.relu(ratios.sign() - (ratios.sqrt() - self.bin_positions).abs() / COPY_WIDTH)
        bins = bins + ratio_gates @ nearness
        classes = classes + class_gates @ _columns(features, self.copied_classes)
        return torch.cat([bins, classes], dim=2).squeeze(1)

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(self.embed(features), features)


def _columns(features: Tensor, columns: Tensor) -> Tensor:
    """`features[:, columns]`, in the form that exports to one quick Gather."""
    return torch.unflatten(features.index_select(1, columns.flatten()), 1, columns.shape)
