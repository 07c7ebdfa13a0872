"""Scoring a network on examples, without exporting it."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from coralq_predictor.distribution import FIRST_CLASS, MEDIAN, summaries
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.fit import label_loss
from coralq_predictor.training.network import Network

_CHUNK = 4096


@dataclass(frozen=True)
class Validation:
    accuracy: float
    mae_s: float
    loss: float = float("nan")  # The training loss, which only networks have.

    @classmethod
    def of(
        cls,
        examples: Examples,
        classes: NDArray[np.int64],
        estimate_s: NDArray[np.float64],
        loss: float = float("nan"),
    ) -> "Validation":
        accuracy = (classes == examples.classes).mean()
        return cls(float(accuracy), float(np.abs(estimate_s - examples.runtime_s).mean()), loss)


def validate(network: Network, examples: Examples) -> Validation:
    with torch.no_grad():
        logits = torch.cat([network(chunk) for chunk in network.select(examples.features).split(_CHUNK)])
    found = summaries(logits.numpy(), np.log(network.ratio_edges), examples.request_s, 0.5)
    loss = float(label_loss(network, logits, examples))
    return Validation.of(examples, found[:, FIRST_CLASS:].argmax(1), found[:, MEDIAN], loss)
