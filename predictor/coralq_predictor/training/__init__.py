"""Training DCORAL. Needs the `train` extra."""

from coralq_predictor.training.settings import Settings
from coralq_predictor.training.train import train

__all__ = ["Settings", "train"]
