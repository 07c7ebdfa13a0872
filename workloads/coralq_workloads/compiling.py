"""Compiling the kernels that read or write a timeline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from coralq_common import compiling

_Function = TypeVar("_Function", bound=Callable[..., Any])


def entry_kernel(function: _Function) -> _Function:
    """An entry kernel whose machine code holds the timeline's constants, and so must not outlive them."""
    return compiling.entry_kernel(function, also=(Path(__file__).with_name("timeline.py"),))
