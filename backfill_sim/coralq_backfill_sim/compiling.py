"""Compiling this package's kernels, with the arithmetic that they share with the plain schedulers."""

from collections.abc import Callable
from inspect import getmembers, isfunction
from pathlib import Path
from typing import Any, TypeVar

from numba.extending import register_jitable

from coralq_backfill_sim import modes, overrun
from coralq_common import compiling
from coralq_workloads import timeline

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SHARED = (modes, overrun)

for _module in _SHARED:
    for _, _function in getmembers(_module, isfunction):
        if _function.__module__ == _module.__name__:
            register_jitable(error_model="numpy", forceinline=True)(_function)


def entry_kernel(function: _Function, *also: Path) -> _Function:
    """An entry kernel whose cache also watches the shared arithmetic, and the timeline's constants."""
    return compiling.entry_kernel(function, (*(Path(str(m.__file__)) for m in (*_SHARED, timeline)), *also))
