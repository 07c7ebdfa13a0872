"""Sizes and colours that a report's charts share."""

from typing import Any

from coralq_cli.comparison import BASELINE, Run

TEAL, GREY, COSTLY, RECORDED = "#13777a", "#8793a0", "#c2571a", "#6b4fa3"
WIDE_IN, NARROW_IN = 10.0, 4.6
HALF = (4.8, 3.3)
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # Finding a title's place by itself is slow.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def colour(run: Run) -> str:
    return GREY if run == BASELINE else TEAL
