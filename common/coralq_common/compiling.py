"""How numba kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, typeof

_Function = TypeVar("_Function", bound=Callable[..., Any])


def entry_kernel(function: _Function, also: tuple[Path, ...] = (), **options: object) -> _Function:
    """A kernel that Python calls. Its machine code is cached until a file of its folder or `also` changes.

    numba watches only the function's own file, though the cached code includes all that it calls. It names
    the cache after the function, so the name gets a digest of the folder.
    """
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent, also)}"
    kernel = njit(function, **{"error_model": "numpy", "no_cfunc_wrapper": True, **options})
    with suppress(RuntimeError):  # No cache folder can be written, so each process compiles anew.
        kernel.enable_caching()
    return cast(_Function, kernel)


def inner_kernel(function: _Function) -> _Function:
    """A kernel that only kernels call, and that allocates nothing.

    Counting references to the arrays passed would take half its time, and a wrapper for Python would take
    longer to compile than the kernel.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, njit(function, error_model="numpy", forceinline=True, **options))


def unchecked(kernel: _Function, *example: object) -> _Function:
    """An entry kernel for arguments like these, without numba's look at their types on every call.

    That look costs a microsecond or two. Numbers are converted, but every array must have the example's
    dtype, dimensions and layout.
    """
    return cast(_Function, cast(Any, kernel).compile(tuple(map(typeof, example))))


@cache
def _digest(folder: Path, also: tuple[Path, ...]) -> str:
    sources = b"".join(path.read_bytes() for path in [Path(__file__), *also, *sorted(folder.glob("*.py"))])
    return hashlib.blake2s(sources, digest_size=4).hexdigest()
