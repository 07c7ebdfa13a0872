"""Sizes, colours and labels that a report's charts share."""

from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from coralq_studies import Comparison, Variant

TEAL, GREY, COSTLY, RECORDED = "#13777a", "#8793a0", "#c2571a", "#6b4fa3"
WIDE_IN, NARROW_IN = 10.0, 4.6
HALF = (4.8, 3.3)
_LONGEST_LABEL = 40
_TICKS_S = {
    1: "1 s",
    10: "10 s",
    60: "1 min",
    600: "10 min",
    3600: "1 h",
    21600: "6 h",
    86400: "1 d",
    604800: "7 d",
}
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # Finding a title's place by itself is slow.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def durations_on(axis: Axis) -> None:
    axis.set_major_locator(FixedLocator(list(_TICKS_S)))
    axis.set_major_formatter(FuncFormatter(lambda seconds, _: _TICKS_S.get(round(seconds), "")))
    axis.set_minor_locator(NullLocator())


def colour(comparison: Comparison, run: Variant) -> str:
    return GREY if run == comparison.baseline else TEAL


def legend(run: Variant) -> str:
    """A label that fits a chart. It may hold the user's words, which are never taken for markup."""
    return run.label if len(run.label) <= _LONGEST_LABEL else f"{run.label[: _LONGEST_LABEL - 1]}…"
