"""Coflow traces, a flow-level simulator, and M-DRL, which chooses the thresholds of its queues.

The public names are listed in `__init__.pyi`. They load on first use: serving a policy costs no numba, and
only `CoflowEnv` needs the `train` extra.
"""

import os

import lazy_loader

# onnxruntime reads this as it loads. Without it, its official builds send usage reports to their makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
