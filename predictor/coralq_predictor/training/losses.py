"""The terms of DCORAL's loss. An embedding is (jobs, L): the bottleneck's output."""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from coralq_predictor.classes import CLASS_COUNT

_RAMP_STEEPNESS = 10


def covariance(embedding: Tensor) -> Tensor:
    centred = embedding - embedding.mean(0)
    return centred.T @ centred / (len(embedding) - 1)


def coral_loss(source_covariance: Tensor, target_covariance: Tensor) -> Tensor:
    """‖Cs − Ct‖²_F / (4L²), as in Deep CORAL (Sun and Saenko)."""
    return (source_covariance - target_covariance).square().mean() / 4


def centre_loss(embedding: Tensor, classes: Tensor) -> Tensor:
    """The mean squared distance, a feature, from each job to the centre of its class in the batch."""
    members = one_hot(classes, CLASS_COUNT).to(embedding.dtype)
    centres = members.T @ embedding / members.sum(0).clamp(min=1)[:, None]
    return torch.mean((embedding - centres[classes]) ** 2)


def ramp(progress: float) -> float:
    """The poster's λ, which brings alignment in as training goes from 0 to 1."""
    return 2 / (1 + math.exp(-_RAMP_STEEPNESS * progress)) - 1
