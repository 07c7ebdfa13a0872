"""Training and adapting DCORAL. Needs the `train` extra."""

# ruff: noqa: E402
from coralq_common.errors import require_extra

require_extra("train", "torch", "onnx", "onnxscript")

from coralq_predictor.training.adaptation import Adaptation, adapt
from coralq_predictor.training.from_scratch import train
from coralq_predictor.training.settings import Settings

__all__ = ["Adaptation", "Settings", "adapt", "train"]
