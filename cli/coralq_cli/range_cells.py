"""Figures over several replays, as a table's cells."""

from collections.abc import Mapping
from dataclasses import asdict

from coralq_cli.output import change, duration
from coralq_studies import Range

CELL = "{}\n{} to {}"
HEADERS = {
    "mean_bounded_slowdown": "Bounded\nslowdown",
    "mean_wait_s": "Mean\nwait",
    "p99_wait_s": "99th\npercentile",
    "max_wait_s": "Longest\nwait",
    "wide_mean_wait_s": "Wide jobs'\nwait",
    "light_users_mean_wait_s": "Light users'\nwait",
}


def cells(figures: Mapping[str, Range | None], ranges: bool = False) -> list[str]:
    """Each figure's median, and with `ranges` its range on a second line."""

    def cell(figure: str) -> str:
        if (found := figures[figure]) is None:
            return "-"
        text = {key: duration(x) if figure.endswith("_s") else f"{x:.1f}" for key, x in asdict(found).items()}
        low, _, unit = text["low"].partition(" ")
        low = low if text["high"].endswith(f" {unit}") else text["low"]
        return f"{text['median']}\n{low} to {text['high']}" if ranges else text["median"]

    return [cell(figure) for figure in figures]


def spread(ratio: Range | None, form: str = "{} ({} to {})") -> str:
    """A ratio's median and range, as changes."""
    return form.format(*map(change, (ratio.median, ratio.low, ratio.high))) if ratio else "-"
