"""The network: a backbone, a bottleneck that CORAL aligns, and one head for the bins and the classes."""

from torch import Tensor, nn

from coralq_predictor.classes import CLASS_COUNT
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.training.examples import RATIO_EDGES

HIDDEN, BOTTLENECK = 192, 96


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(len(FEATURE_NAMES), HIDDEN), nn.ReLU(), nn.Dropout(0.1))
        self.bottleneck = nn.Sequential(nn.Linear(HIDDEN, BOTTLENECK), nn.ReLU())
        self.head = nn.Linear(BOTTLENECK, len(RATIO_EDGES) + CLASS_COUNT)

    def embed(self, features: Tensor) -> Tensor:
        """(jobs, features) to (jobs, BOTTLENECK)."""
        embedding: Tensor = self.bottleneck(self.backbone(features))
        return embedding

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(features))
        return logits
