"""The library's messages cite keyword arguments (`coralq_common.errors.option`), and commands have flags."""

import ast
import re

_CITED = re.compile(r"`([a-z][a-z_]*)=([^`]{0,500})`")
# Any other flag is its keyword with dashes, less a unit of `_s`.
_IRREGULAR = {"columns": "column", "partitions": "partition"}


def with_flags(message: str) -> str:
    """Respell each keyword argument that a message cites as its flag."""
    return _CITED.sub(_flag, message)


def _flag(cited: re.Match[str]) -> str:
    flag = "--" + _IRREGULAR.get(cited[1], cited[1].removesuffix("_s").replace("_", "-"))
    try:
        value = ast.literal_eval(cited[2]) if cited[2] else True
    except (ValueError, SyntaxError, TypeError):
        return cited[0]  # Some other text in backquotes.
    if isinstance(value, bool):
        return flag if value else f"--no-{flag[2:]}"
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    return " ".join(f"{flag} {each}" for each in (value if isinstance(value, list | tuple) else [value]))
