"""Names as a user types them: a built-in one, or `module:Class` for a class of their own."""

import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from coralq_common.errors import CoralQError


def check_names(kind: str, given: Iterable[str], known: Sequence[str], *, classes: bool = False) -> None:
    """With `classes`, a name may also be a `module:Class` that loads."""
    for name in given:
        if classes and ":" in name:
            load_class(name)
        elif name not in known:
            own = ", or give module:Class for your own" * classes
            raise CoralQError(f"There is no {kind} named {name!r}. Choose from {', '.join(known)}{own}.")


def load_class(name: str) -> Callable[..., Any]:
    """Import `module:Class`, from the installed packages or the current folder. It may be a function."""
    module, _, attribute = name.partition(":")
    if module.endswith(".py") or not all(map(str.isidentifier, [*module.split("."), *attribute.split(".")])):
        raise CoralQError(
            f"{name}: write it as module:Class, such as mine:Mine for the class Mine in mine.py."
        )
    if (here := os.path.abspath("")) not in sys.path:  # noqa: PTH100
        sys.path.append(here)  # Last, so that a stray file never stands in for an installed module.
    try:
        found = pkgutil.resolve_name(name)
    except ModuleNotFoundError as error:
        raise CoralQError(f"{name}: {error}. Install it, or run this in the folder that holds it.") from error
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise CoralQError(f"{name}: it does not load: {type(error).__name__}: {error}.") from error
    if not callable(found):
        raise CoralQError(f"{name}: it is no class, but {type(found).__name__}. Name the class itself.")
    return found  # type: ignore[no-any-return]


def name_of(maker: str | Callable[..., Any]) -> str:
    """What to call a name, a class, a function or a `functools.partial` in results."""
    if isinstance(maker, str):
        return maker
    if inner := getattr(maker, "func", None):
        given = [f"{key}={value}" for key, value in getattr(maker, "keywords", {}).items()]
        return f"{name_of(inner)}({', '.join([*map(str, getattr(maker, 'args', ())), *given])})"
    return str(getattr(maker, "__name__", type(maker).__name__))


def fresh(maker: str | Callable[[], Any], seam: type) -> Any:
    """A new object from a class or its name, which must be a `seam`."""
    make, name = load_class(maker) if isinstance(maker, str) else maker, name_of(maker)
    if not callable(make):
        raise CoralQError(
            f"Each replay needs a fresh {seam.__name__}. Give the class {name}, not an instance."
        )
    try:
        made = make()
    except TypeError as error:
        raise CoralQError(f"{name}: it cannot be made with no arguments: {error}.") from error
    if not isinstance(made, seam):
        raise CoralQError(
            f"{name}: it is no {seam.__name__}. Subclass {seam.__module__.split('.')[0]}.{seam.__name__}."
        )
    return made
