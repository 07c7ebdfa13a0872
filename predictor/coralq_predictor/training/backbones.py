"""The poster's three neural backbones. Each maps (jobs, features) to (jobs, HIDDEN)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from coralq_predictor.feature_layout import RECENT, RECENT_JOBS

HIDDEN = 192
_LSTM_WIDTH = 32


def backbone(name: str, features: Sequence[str]) -> nn.Module:
    if name == "cnn":
        return _alexnet(len(features))
    return _BiLstm(features) if name == "bilstm" else _dense(len(features))


def _dense(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU())


def _alexnet(width: int) -> nn.Module:
    """AlexNet's five convolutions and three poolings, narrowed, in one dimension along the features."""
    layers = nn.Sequential(
        nn.Unflatten(1, (1, width)),
        *(nn.Conv1d(1, 16, 11, stride=4, padding=5), nn.ReLU(), nn.MaxPool1d(3, 2)),
        *(nn.Conv1d(16, 24, 5, padding=2), nn.ReLU(), nn.MaxPool1d(3, 2)),
        *(nn.Conv1d(24, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv1d(32, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv1d(32, 24, 3, padding=1), nn.ReLU(), nn.MaxPool1d(3, 2)),
        nn.Flatten(),
    )
    return nn.Sequential(layers, _dense(layers(torch.zeros(1, width)).shape[1]))


class _BiLstm(nn.Module):
    """Reads the user's recent jobs as a sequence, and joins both final states to the other features."""

    steps: Tensor
    others: Tensor

    def __init__(self, features: Sequence[str]) -> None:
        super().__init__()
        fields = RECENT.names or ()
        steps = [[features.index(f"recent.{age}.{name}") for name in fields] for age in range(RECENT_JOBS)]
        others = [column for column, name in enumerate(features) if not name.startswith("recent.")]
        self.register_buffer("steps", torch.tensor(steps[::-1]), persistent=False)
        self.register_buffer("others", torch.tensor(others), persistent=False)
        self.lstm = nn.LSTM(len(fields), _LSTM_WIDTH, batch_first=True, bidirectional=True)
        self.dense = _dense(len(others) + 2 * _LSTM_WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        _, (final, _) = self.lstm(features[:, self.steps])
        hidden: Tensor = self.dense(torch.cat([final[0], final[1], features[:, self.others]], dim=1))
        return hidden
