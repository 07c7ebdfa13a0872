"""Scoring a network on examples, without exporting it."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from coralq_predictor.distribution import FIRST_CLASS, MEDIAN, summaries
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.fit import importance, label_losses
from coralq_predictor.training.network import Network

_CHUNK = 512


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


def logits_of(network: Network, features: NDArray[np.float32]) -> torch.Tensor:
    with torch.no_grad():
        return torch.cat(
            [network(network.select(features[at : at + _CHUNK])) for at in range(0, len(features), _CHUNK)]
        )


def validate(network: Network, examples: Examples) -> Validation:
    logits = logits_of(network, examples.features)
    found = summaries(logits.numpy(), np.log(network.ratio_edges), examples.request_s, 0.5)
    loss = float(np.average(label_losses(network, logits, examples).numpy(), weights=importance(examples)))
    return Validation.of(examples, found[:, FIRST_CLASS:].argmax(1), found[:, MEDIAN], loss)
