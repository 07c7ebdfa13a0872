"""Runtime estimators: DCORAL, and the rules that it must beat. Only `training` needs torch."""

import os

# onnxruntime reads this as it loads. Without it, its official builds send usage reports to their makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from coralq_predictor.dcoral import Dcoral
from coralq_predictor.distribution import RuntimeDistribution
from coralq_predictor.evaluation import Score, evaluate
from coralq_predictor.model import Model
from coralq_predictor.rules import LastSimilar, LastTwo, MaxRatio, Oracle, Request

__all__ = [
    "Dcoral",
    "LastSimilar",
    "LastTwo",
    "MaxRatio",
    "Model",
    "Oracle",
    "Request",
    "RuntimeDistribution",
    "Score",
    "evaluate",
]
