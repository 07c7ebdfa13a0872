"""Slurm's host ranges, such as `rack[1-4]-n[01-32],gpu1`."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet
from ClusterShell.RangeSet import RangeSet, RangeSetException

from coralq_backfill_sim.site.records import Entry

MAX_NODES = 200_000
MAX_NAMES = 5_000_000  # In all of a site's ranges together.

_MOST_FOLDED = 200
_PART = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")
_PATTERN = re.compile(r"(?:[\w.-]|\[\d{1,18}(?:-\d{1,18})?(?:,\d{1,18}(?:-\d{1,18})?)*\])+", re.ASCII)
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_SPAN = re.compile(r"(\d+)(?:-(\d+))?")


class HostRanges:
    """Expands the ranges of one site, and refuses before the work what is past the limits."""

    def __init__(self) -> None:
        self._names = 0

    def expand(self, entry: Entry, sets: Mapping[str, Sequence[str]] | None = None) -> list[str]:
        """The names in `entry`, once each. `sets` are words that stand for several nodes."""
        sets = sets or {}
        parts = _PART.findall(entry.text)
        if not all(_PATTERN.fullmatch(part) for part in parts):
            raise entry.error("this is not a list of hosts. Write it like node[01-16,20],gpu1.")
        sizes = [len(sets[part]) if part in sets else _size(part) for part in parts]
        self._names += sum(sizes)
        if max(sizes, default=0) > MAX_NODES:
            raise entry.error(f"a range may name at most {MAX_NODES:,} nodes.")
        if self._names > MAX_NAMES:
            raise entry.error(f"a site's ranges together may name at most {MAX_NAMES:,} nodes.")
        try:
            groups = [sets[part] if part in sets else _names(part) for part in parts]
        except RangeSetException as error:
            raise entry.error(f"{error}. Write it like node[01-16,20],gpu1.") from error
        return list(dict.fromkeys(name for group in groups for name in group))


def folded(names: Sequence[str]) -> str:
    """For people. Folding many names that hold several numbers takes too long, so those give their ends."""
    if len(names) > _MOST_FOLDED and len(_SPAN.findall(names[0].replace("-", " "))) > 1:
        return f"{names[0]} to {names[-1]}"
    return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))


def natural_order(name: str) -> list[str | int]:
    """The key by which Slurm sorts its nodes: n2 comes before n10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def _size(pattern: str) -> int:
    return math.prod(
        sum(abs(int(last or first) - int(first)) + 1 for first, last in _SPAN.findall(spans))
        for spans in _BRACKETS.findall(pattern)
    )


def _names(pattern: str) -> list[str]:
    """Each bracket by itself, as in Slurm: ClusterShell's NodeSet refuses `n0[8-12]` and `n[1-2][0-9]`."""
    choices = [
        list(RangeSet(_SPAN.sub(_split_by_width, part)).striter()) if odd % 2 else [part]
        for odd, part in enumerate(_BRACKETS.split(pattern))
    ]
    return list(map("".join, itertools.product(*choices)))


def _split_by_width(span: re.Match[str]) -> str:
    """Slurm takes `01-120`, which ClusterShell wants as `01-99,100-120`."""
    first, last = span[1], span[2]
    if last and first.startswith("0") and len(str(int(last))) > len(first):
        return f"{first}-{'9' * len(first)},{10 ** len(first)}-{int(last)}"
    return span[0]
