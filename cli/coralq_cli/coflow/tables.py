"""Tables that both the terminal and the HTML reports show."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from coralq_cli.output import print_table, say

if TYPE_CHECKING:
    from coralq_studies.coflow.facts import TraceFacts

_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def print_tables(tables: Iterable[Table]) -> None:
    """Print those that have rows, each followed by an empty line."""
    for table in tables:
        if table.rows:
            print_table(*table)
            say("")


def format_size(size_bytes: float) -> str:
    power = next((power for power in range(len(_UNITS)) if size_bytes < 999.5 * 1024**power), len(_UNITS) - 1)
    return f"{size_bytes / 1024**power:.3g} {_UNITS[power]}"


def bins_table(facts: "TraceFacts") -> Table:
    names = {"SN": "short, narrow", "LN": "long, narrow", "SW": "short, wide", "LW": "long, wide"}
    rows = [
        [
            f"{label} ({names[label]})",
            f"{share.coflows:,}",
            f"{share.coflow_share:.0%}",
            f"{share.byte_share:.2%}",
        ]
        for label, share in facts.bins.items()
    ]
    return Table(["Bin", "Coflows", "Of coflows", "Of bytes"], rows)
