"""What `coralq tune` tells an administrator: how far to trust it, the evidence, and the lines to paste."""

import math
from dataclasses import asdict

from coralq_cli.fidelity_table import paragraph, print_fidelity, print_verdict
from coralq_cli.output import duration, print_table, say
from coralq_studies.ranges import FIGURES, SLOWDOWN
from coralq_studies.tuning import LEAST_GAIN, Choice, Ranges, Tuning
from coralq_workloads import Workload

_HEADERS = ["Bounded slowdown", "Mean wait", "Longest wait", "Wide jobs' wait"]
_FAILURES = {
    "no_gain": f"nothing helps: no setting cut the first half's slowdown by {LEAST_GAIN:.0%}.",
    "over_limit": "nothing helps within the limit on the longest wait. Try a higher --max-wait.",
    "gain_did_not_hold": "nothing helps reliably: the first half's gain did not hold on the second.",
    "limit_did_not_hold": "the gain held on the second half, but the longest wait broke the limit. "
    "Raise --max-wait if you can accept that wait.",
}


def configuration(tuning: Tuning, pbs: bool) -> dict[str, list[str]]:
    """The lines for the daemon's settings file and for slurm.conf."""
    choice = tuning.choice
    settings, slurm = [f'scheduler = "{"pbs" if pbs else "slurm"}"', f'mode = "{choice.mode}"'], []
    if choice.window_s is not None:
        settings.append(f'window = "{_exact(choice.window_s)}"')
        # The daemon wants twice the window. Beyond that, jobs must keep ageing for as long as they wait.
        longest = (tuning.second_half.learned or {}).get("max_wait_s")
        days = max(7, math.ceil(max(2 * choice.window_s, longest.high if longest else 0) / 86400))
        slurm = ["PriorityType=priority/multifactor", f"PriorityMaxAge={days}-0"]
        slurm.append(f"PriorityWeightAge={days * 1440}  # If yours is set, keep its ratio to PriorityMaxAge.")
    elif choice.mode == "soft-limit":
        settings += [f"quantile = {choice.quantile}"] * bool(choice.quantile)
        slurm = ["SchedulerType=sched/backfill  # Needs Slurm 23.11 or later."]
        slurm.append("SchedulerParameters=time_min_as_soft_limit  # Add it to those that you have.")
    return {"settings": settings, "slurm_conf": [] if pbs else slurm}


def print_advice(tuning: Tuning, lines: dict[str, list[str]], workload: Workload) -> None:
    print_verdict(tuning.fidelity, tuning.provenance)
    first, second = tuning.first_half, tuning.second_half
    say(f"Search on the first {first.jobs:,} jobs; the longest wait may be {duration(first.limit_s)}.\n")
    print_table(
        ["Setting", *_HEADERS], [[_label(each), *_cells(run)] for each, run in first.candidates.items()]
    )
    if tuning.best:
        say(
            f"\nTest of {_label(tuning.best)} on the other {second.jobs:,}; the longest wait may be "
            f"{duration(second.limit_s)}.\nMedian and range of {second.replays} jittered replays.\n"
        )
        runs = {
            "EASY (baseline)": second.baseline,
            "with requests (control)": second.control,
            f"with {tuning.estimator}": second.learned,
        }
        print_table(["", *_HEADERS], [[name, *_cells(run, ranges=True)] for name, run in runs.items() if run])
    print_fidelity(tuning.fidelity, workload)
    say("\n" + paragraph(_conclusion(tuning)))
    for title, key in (("The daemon's settings", "settings"), ("slurm.conf", "slurm_conf")):
        if lines[key]:
            say("\n    ".join([f"\n{title}:", *lines[key]]))


def _conclusion(tuning: Tuning) -> str:
    where = "On this site" if tuning.fidelity.forecast else "In this model"
    if tuning.verdict != "helps":
        return f"{where}, {_FAILURES[tuning.verdict]} Advisory mode changes no schedule."
    second = tuning.second_half

    def change(run: Ranges | None, figure: str) -> str:
        before, after = second.baseline[figure], (run or {}).get(figure)
        return f"{after.median / before.median - 1:+.0%}" if before and after and before.median else "nothing"

    text = (
        f"{where}, {_label(tuning.choice)} changes slowdown by {change(second.learned, SLOWDOWN)}, and the "
        f"longest wait by {change(second.learned, 'max_wait_s')}."
    )
    if tuning.choice.mode == "priority":
        text += f" Ordering by requests alone changes slowdown by {change(second.control, SLOWDOWN)}."
    if tuning.estimator != "dcoral":
        text += f" The daemon serves DCORAL, not {tuning.estimator}."
    if tuning.fidelity.forecast:
        return f"{text} Use these lines."
    return f"{text} That is no forecast, and so no recommendation. The lines below are what was simulated."


def _label(choice: Choice) -> str:
    if choice.window_s is not None:
        return f"{choice.mode}, window {_exact(choice.window_s)}"
    if choice.quantile:
        return f"{choice.mode}, quantile {choice.quantile}"
    return "advisory (EASY)" if choice.mode == "advisory" else choice.mode


def _exact(seconds: float) -> str:
    return f"{seconds / 60:.0f}m" if seconds % 3600 else f"{seconds / 3600:.0f}h"


def _cells(run: Ranges, ranges: bool = False) -> list[str]:
    def cell(figure: str) -> str:
        if (found := run[figure]) is None:
            return "-"
        text = {key: duration(x) if figure.endswith("_s") else f"{x:.1f}" for key, x in asdict(found).items()}
        return f"{text['median']}\n{text['low']} to {text['high']}" if ranges else text["median"]

    return [cell(figure) for figure in FIGURES]
