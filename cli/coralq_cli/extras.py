"""What the commands that train need."""

import os

from coralq_common.errors import require_extra


def prepare_training(*modules: str) -> None:
    """Call this before torch is imported."""
    require_extra("train", "torch", *modules)
    # The batches are too small to gain from threads, whose spinning is very slow on a busy machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
