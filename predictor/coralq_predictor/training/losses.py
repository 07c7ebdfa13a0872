"""The terms of DCORAL's loss. An embedding is (jobs, L): the bottleneck's output."""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from coralq_predictor.classes import CLASS_COUNT

_RAMP_STEEPNESS = 10
_FEWEST_IN_CLASS = 8  # With fewer, a covariance is mostly noise.


def covariance(embedding: Tensor) -> Tensor:
    centred = embedding - embedding.mean(0)
    return centred.T @ centred / (len(embedding) - 1)


def coral_loss(source_covariance: Tensor, target_covariance: Tensor) -> Tensor:
    """‖Cs − Ct‖²_F / (4L²), as in Deep CORAL (Sun and Saenko)."""
    return (source_covariance - target_covariance).square().mean() / 4


def class_coral_loss(
    source: Tensor, source_classes: Tensor, target: Tensor, target_classes: Tensor
) -> Tensor:
    """CORAL within each class, weighted by the target's classes. Sites may then differ in their mix."""
    total = torch.zeros(())
    for each in range(CLASS_COUNT):
        ours, theirs = source[source_classes == each], target[target_classes == each]
        if min(len(ours), len(theirs)) >= _FEWEST_IN_CLASS:
            total = total + coral_loss(covariance(ours), covariance(theirs)) * len(theirs) / len(target)
    return total


def ranked_probability_loss(log_masses: Tensor, bins: Tensor, widths: Tensor) -> Tensor:
    """For each job, the squared gap between the predicted and the true cumulative distribution of its ratio.

    Cross-entropy takes every wrong bin for equally wrong. This one grows with the distance, as the MAE does.
    """
    ended = torch.arange(len(widths)) >= bins[:, None]
    return (log_masses[:, :-1].exp().cumsum(1) - ended.to(widths.dtype)).square() @ widths


def centre_loss(embedding: Tensor, classes: Tensor) -> Tensor:
    """The mean squared distance, a feature, from each job to the centre of its class in the batch."""
    members = one_hot(classes, CLASS_COUNT).to(embedding.dtype)
    centres = members.T @ embedding / members.sum(0).clamp(min=1)[:, None]
    return torch.mean((embedding - centres[classes]) ** 2)


def ramp(progress: float) -> float:
    """The poster's λ, which brings alignment in as training goes from 0 to 1."""
    return 2 / (1 + math.exp(-_RAMP_STEEPNESS * progress)) - 1
