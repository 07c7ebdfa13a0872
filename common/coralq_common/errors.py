"""The errors that users see."""

from importlib.util import find_spec


class CoralQError(Exception):
    """Bad input. The message names the file, the place, the cause and the cure.

    The command line prints it without a traceback and exits with 2.
    """


class MissingExtraError(CoralQError, ModuleNotFoundError):
    """An optional dependency is not installed."""


def option(name: str, value: object = None) -> str:
    """How an error or a warning cites a keyword argument: `` `size='nodes'` ``, or `` `size=` ``.

    The command line prints these as its flags, `--size nodes` and `--size`. `value` must be a literal.
    """
    return f"`{name}={'' if value is None else repr(value)}`"


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command when one of `modules`, which `extra` provides, is missing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MissingExtraError(
            f"This needs {', '.join(missing)}. "
            f"Install the `{extra}` extra: run `pip install '.[{extra}]'` in CoralQ's source folder."
        )
