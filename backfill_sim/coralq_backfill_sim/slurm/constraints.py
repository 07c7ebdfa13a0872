"""Which nodes meet a job's `--constraint`."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"[&|,()\[\]]|[^&|,()\[\]\s]+")
_DEEPEST = 20


def meets(constraint: str, features: frozenset[str]) -> bool:
    """Slurm reads `&` and `|` from left to right, and brackets first.

    Two rules concern a job's nodes together, and are taken to allow any node that could be one of them:
    `[a|b]`, where all nodes must match one choice, and `[a*1&b*2]`, which counts nodes.
    """
    return _expression(iter(_TOKEN.findall(constraint)), features, "*" in constraint, 0)


def _expression(tokens: Iterator[str], features: frozenset[str], counted: bool, depth: int) -> bool:
    met, either, first = True, False, True
    for token in tokens:
        if token in ")]":
            break
        if token in "&,|":
            either = token == "|" or counted
            continue
        if token in "([":
            value = depth < _DEEPEST and _expression(tokens, features, counted, depth + 1)
        else:
            value = token.partition("*")[0] in features
        met, first = value if first else (met or value) if either else (met and value), False
    return met
