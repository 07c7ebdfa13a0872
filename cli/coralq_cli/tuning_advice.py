"""What `coralq tune` tells an administrator: the evidence, the verdict, and the lines to paste."""

import math
from typing import Any

from coralq_cli.output import duration, print_table, say
from coralq_cli.tuning import FIGURES, LEAST_GAIN

_HEADERS = ["Bounded slowdown", "Mean wait", "Longest wait", "Wide jobs' wait"]
_STAY = "Stay in advisory mode, which changes no schedule."
_FAILURES = {
    "no_gain": f"Nothing helps: no setting cut the first half's slowdown by {LEAST_GAIN:.0%}. {_STAY}",
    "over_limit": f"Nothing helps within the limit on the longest wait. Try a higher --max-wait. {_STAY}",
    "gain_did_not_hold": f"Nothing helps reliably: the first half's gain did not hold on the second. {_STAY}",
    "limit_did_not_hold": "The gain held on the second half, but the longest wait broke the limit. "
    f"Raise --max-wait if you can accept that wait. {_STAY}",
}


def configuration(result: dict[str, Any], pbs: bool) -> dict[str, list[str]]:
    """The lines for the daemon's settings file and for slurm.conf."""
    settings, slurm = [f'scheduler = "{"pbs" if pbs else "slurm"}"', f'mode = "{result["mode"]}"'], []
    if result["mode"] == "priority":
        window_s = result["window_s"]
        settings.append(f'window = "{_exact(window_s)}"')
        # The daemon wants twice the window. Beyond that, jobs must keep ageing for as long as they wait.
        longest_s = result["second_half"]["runs"]["dcoral"]["max_wait_s"]["high"]
        days = max(7, math.ceil(max(2 * window_s, longest_s) / 86400))
        slurm = ["PriorityType=priority/multifactor", f"PriorityMaxAge={days}-0"]
        slurm.append(f"PriorityWeightAge={days * 1440}  # If yours is set, keep its ratio to PriorityMaxAge.")
    elif result["mode"] == "soft-limit":
        settings.append(f"quantile = {result['quantile']}")
        slurm = ["SchedulerType=sched/backfill  # Needs Slurm 23.11 or later."]
        slurm.append("SchedulerParameters=time_min_as_soft_limit  # Add it to those that you have.")
    return {"settings": settings, "slurm_conf": [] if pbs else slurm}


def print_advice(result: dict[str, Any]) -> None:
    first, second = result["first_half"], result["second_half"]
    say(
        f"Search on the first {first['jobs']:,} jobs; the longest wait may be {duration(first['limit_s'])}.\n"
    )
    print_table(["Setting", *_HEADERS], [[_label(each), *_cells(each)] for each in first["candidates"]])
    if result["best"]:
        say(
            f"\nTest of {_label(result['best'])} on the other {second['jobs']:,}; the longest wait may be "
            f"{duration(second['limit_s'])}.\nMedian and range of {second['replays']} jittered replays.\n"
        )
        names = {"easy": "EASY, as now", "control": "with requests (control)", "dcoral": "with DCORAL"}
        rows = [[names[name], *_cells(run, ranges=True)] for name, run in second["runs"].items()]
        print_table(["", *_HEADERS], rows)
    say("\n" + (_FAILURES.get(result["verdict"]) or _gain(result)))
    for title, key in (("The daemon's settings", "settings"), ("slurm.conf", "slurm_conf")):
        if result[key]:
            say("\n    ".join([f"\n{title}:", *result[key]]))
    for note in result["notes"]:
        say(note)


def _gain(result: dict[str, Any]) -> str:
    runs = result["second_half"]["runs"]

    def change(run: str, figure: str) -> str:
        base = runs["easy"][figure]["median"]
        return f"{runs[run][figure]['median'] / base - 1:+.0%}" if base else "nothing"

    text = (
        f"Use {_label(result['best'])}. Slowdown changes by {change('dcoral', 'mean_bounded_slowdown')}, "
        f"and the longest wait by {change('dcoral', 'max_wait_s')}."
    )
    if result["mode"] == "priority":
        text += (
            f"\nOrdering by requests alone changes slowdown by {change('control', 'mean_bounded_slowdown')}."
        )
    return text


def _label(choice: dict[str, Any]) -> str:
    if choice["mode"] == "priority":
        return f"priority, window {_exact(choice['window_s'])}"
    return (
        f"soft-limit, quantile {choice['quantile']}" if choice["mode"] == "soft-limit" else "advisory (EASY)"
    )


def _exact(seconds: float) -> str:
    return f"{seconds / 60:.0f}m" if seconds % 3600 else f"{seconds / 3600:.0f}h"


def _cells(run: dict[str, Any], ranges: bool = False) -> list[str]:
    def cell(figure: str) -> str:
        if run[figure] is None:
            return "-"
        text = {key: duration(x) if figure.endswith("_s") else f"{x:.1f}" for key, x in run[figure].items()}
        return f"{text['median']}\n{text['low']} to {text['high']}" if ranges else text["median"]

    return [cell(figure) for figure in FIGURES]
