"""Optional dependencies."""

import os
from importlib.util import find_spec

from coralq_workloads.errors import CoralQError


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command when one of `modules`, which `extra` provides, is missing."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise CoralQError(
            f"This command needs {', '.join(missing)}. "
            f"Install the `{extra}` extra: run `pip install '.[{extra}]'` in CoralQ's source folder."
        )


def prepare_training(*modules: str) -> None:
    """Call this before torch is imported."""
    require_extra("train", "torch", *modules)
    # The batches are too small to gain from threads, whose spinning is very slow on a busy machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
