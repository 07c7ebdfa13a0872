"""The terms of DCORAL's loss."""

import math

import torch
from torch import Tensor

_RAMP_STEEPNESS = 10


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """‖Cov(source) − Cov(target)‖²_F / (4L²) for two (jobs, L) batches, as in Deep CORAL."""
    width = source.shape[1]
    return (torch.cov(source.T) - torch.cov(target.T)).square().sum() / (4 * width**2)


def ramp(progress: float) -> float:
    """The poster's λ, which brings alignment in as training goes from 0 to 1."""
    return 2 / (1 + math.exp(-_RAMP_STEEPNESS * progress)) - 1
