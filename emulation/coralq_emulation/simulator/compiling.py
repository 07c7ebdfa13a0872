"""How the simulator's kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No kernel allocates, so none needs reference counts (`_nrt`), which would cost more than the arithmetic.
_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


@cache
def _digest_of_sources() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("*.py")), folder.parent / "thresholds.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def entry_point(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep the result on disk.

    numba watches only the function's own file, and would go on running the old kernels of the others. It
    names its cache after the function, so the name gets a digest of them all.
    """
    function.__qualname__ += f"_{_digest_of_sources()}"
    compiled = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # No cache folder can be written, so each process compiles anew.
        compiled.enable_caching()
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """Let entry points call a function. Called from Python, it runs as plain Python."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def view(function: _Function) -> _Function:
    """Mark a function that returns part of an array. A kernel cannot, so this is inlined into them."""
    return cast(_Function, numba.njit(function, inline="always"))
