"""Compiling this package's kernels, with the arithmetic that they share with the plain schedulers."""

from collections.abc import Callable
from inspect import getmembers, isfunction
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

from coralq_backfill_sim import modes, overrun
from coralq_common import compiling
from coralq_workloads import timeline

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SHARED = (modes, overrun)


def share_with_kernels(module: ModuleType) -> None:
    """Let kernels call a module's plain functions."""
    for _, function in getmembers(module, isfunction):
        if function.__module__ == module.__name__:
            register_jitable(error_model="numpy", forceinline=True)(function)


for _module in _SHARED:
    share_with_kernels(_module)


def entry_kernel(function: _Function, also: tuple[Path, ...] = (), **options: object) -> _Function:
    """An entry kernel whose cache also watches the shared arithmetic, and the timeline's constants."""
    watched = [Path(str(module.__file__)) for module in (*_SHARED, timeline)]
    return compiling.entry_kernel(function, (*watched, *also), **options)


def large_kernel(function: _Function) -> _Function:
    """An inner kernel that is called rather than inlined, which keeps compiling short."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, njit(function, error_model="numpy", **options))
