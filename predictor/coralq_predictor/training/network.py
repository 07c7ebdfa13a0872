"""The network: a backbone, a bottleneck that CORAL aligns, and a head for the runtime's bins and the classes.

`head` explains the gates, and `dense` repeats the `ff` network's arithmetic for serving.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from coralq_predictor.card import Card
from coralq_predictor.classes import CLASS_COUNT
from coralq_predictor.feature_layout import FEATURE_NAMES, LOCAL_FEATURES, TRAINED_FEATURES
from coralq_predictor.head import COPY_WIDTH, HEADS, bin_shapes
from coralq_predictor.training import backbones

BOTTLENECK = 96
# Even in the logarithm for small ratios, even in the ratio above a tenth, and finer next to the limit.
RATIO_EDGES = tuple(
    round(float(edge), 9)
    for edge in (*np.geomspace(1e-5, 0.1, 25)[:-1], *np.linspace(0.1, 0.95, 35), 0.97, 0.985, 0.995, 1.0)
)


class Network(nn.Module):
    """Takes the features named in `features`, in that order. `version`, its card's, chooses the head."""

    source_covariance: Tensor  # Of the bottleneck in training. A later target is aligned with it.
    copied_ratios: Tensor
    copied_classes: Tensor
    copied_log_ratios: Tensor
    bin_shapes: Tensor

    def __init__(
        self,
        backbone: str,
        features: Sequence[str] = TRAINED_FEATURES,
        ratio_edges: Sequence[float] = RATIO_EDGES,
        version: int = Card.NEWEST_VERSION,
    ) -> None:
        super().__init__()
        self.kind, self.version, head = backbone, version, HEADS[version]
        self.features, self.ratio_edges = list(features), np.array(ratio_edges)
        self._columns = np.array([FEATURE_NAMES.index(name) for name in features])
        self.backbone = backbones.backbone(backbone, features)
        self.bottleneck = nn.Sequential(nn.Dropout(0.1), nn.Linear(backbones.HIDDEN, BOTTLENECK), nn.ReLU())
        self._outputs = [len(ratio_edges), CLASS_COUNT, *(len(gated) for gated in head if gated)]
        self.head = nn.Linear(BOTTLENECK, sum(self._outputs))
        self.register_buffer("source_covariance", torch.zeros(BOTTLENECK, BOTTLENECK))
        constants = {
            "copied_ratios": [[features.index(name)] for name in head.ratios],
            "copied_classes": [
                [features.index(f"{name}.{each}") for each in range(CLASS_COUNT)] for name in head.classes
            ],
            "copied_log_ratios": [[features.index(name)] for name in head.log_ratios],
            "bin_shapes": bin_shapes(ratio_edges).tolist(),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def for_one_site(self) -> "Network":
        """A copy to fine-tune. An `ff` network gains the local features, at first with no weight."""
        added = [name for name in LOCAL_FEATURES if self.kind == "ff" and name not in self.features]
        copy = Network(self.kind, [*self.features, *added], self.ratio_edges.tolist(), self.version)
        weights = self.state_dict()
        if added:
            weights["backbone.0.weight"] = nn.functional.pad(weights["backbone.0.weight"], (0, len(added)))
        copy.load_state_dict(weights)
        return copy.eval()

    def local_weights(self) -> Tensor:
        """A view of the weights that `for_one_site` added, which is empty without them."""
        count = len(set(LOCAL_FEATURES).intersection(self.features))
        return self.state_dict()["backbone.0.weight"][:, -count:] if count else torch.empty(0)

    def select(self, all_features: np.typing.NDArray[np.float32]) -> Tensor:
        """This network's input, out of every feature that CoralQ computes."""
        return torch.from_numpy(all_features.take(self._columns, axis=1))

    def embed(self, features: Tensor) -> Tensor:
        """(jobs, features) to (jobs, BOTTLENECK)."""
        embedding: Tensor = self.bottleneck(self.backbone(features))
        return embedding

    def logits(self, embedding: Tensor, features: Tensor) -> Tensor:
        """(jobs, bins + 1 + classes)."""
        bins, classes, *gates = self.head(embedding)[:, None].split(self._outputs, dim=2)
        roots, middles, steepness = self.bin_shapes
        ratios = _columns(features, self.copied_ratios)  # (jobs, ratios, 1); zero where there is no such job
        # In place, because making arrays of this size would take a quarter of a training step.
        bins = bins + gates[0] @ (ratios.sqrt() - roots).abs_().div_(-COPY_WIDTH).add_(ratios.sign()).relu_()
        classes = classes + gates[1] @ _columns(features, self.copied_classes)
        if len(self.copied_log_ratios):
            distances = (_columns(features, self.copied_log_ratios) - middles).abs_()
            bins = bins + gates[2] @ distances.mul_(-steepness).add_(1).relu_()
        return torch.cat([bins, classes], dim=2).squeeze(1)

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(self.embed(features), features)


def _columns(features: Tensor, columns: Tensor) -> Tensor:
    """`features[:, columns]`, in the form that exports to one quick Gather."""
    return torch.unflatten(features.index_select(1, columns.flatten()), 1, columns.shape)
