"""The options that the simulator's kernels are compiled with."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from coralq_common.compiling import entry_kernel

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No kernel allocates, so none needs reference counts (`_nrt`), which would cost more than the arithmetic.
OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def entry_point(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep the result on disk."""
    return entry_kernel(function, also=(Path(__file__).parents[1] / "thresholds.py",), **OPTIONS)


def kernel(function: _Function) -> _Function:
    """Let entry points call a function. Called from Python, it runs as plain Python."""
    return cast(_Function, register_jitable(**OPTIONS)(function))


def view(function: _Function) -> _Function:
    """Mark a function that returns part of an array. A kernel cannot, so this is inlined into them."""
    return cast(_Function, numba.njit(function, inline="always"))
