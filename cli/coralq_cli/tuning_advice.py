"""What `coralq tune` tells an administrator: how far to trust it, the evidence, and the lines to paste."""

import math

from coralq_backfill_sim import SiteFactor
from coralq_cli.fidelity_table import paragraph, print_fidelity, print_verdict, site_remarks
from coralq_cli.output import duration, print_table, say
from coralq_cli.range_cells import HEADERS, cells
from coralq_studies.choices import LEAST_GAIN, LIGHT, Choice
from coralq_studies.ranges import SLOWDOWN
from coralq_studies.tuning import FirstHalf, SecondHalf, Tested, Tuning
from coralq_workloads import Workload

_FAILURES = {
    "no_gain": f"nothing helps: no setting cut the first half's slowdown by {LEAST_GAIN:.0%}.",
    "over_limit": "nothing helps within the limit on {waits}. Try a higher {flags}.",
    "gain_did_not_hold": "nothing helps reliably: the first half's gain did not hold on the second.",
    "limit_did_not_hold": "the gain held on the second half, but {waits} broke the limit. "
    "Raise {flags} if you can accept that wait.",
}
_OUTCOMES = {"helps": "helps", "gain_did_not_hold": "no sure gain", "limit_did_not_hold": "over a limit"}
_FACTOR_KEYS = {"power": "shortness_power", "patience_s": "patience"}  # Where the daemon's names differ.


def configuration(tuning: Tuning, pbs: bool) -> dict[str, list[str]]:
    """The lines for the daemon's settings file and for slurm.conf."""
    choice = tuning.choice
    settings, slurm = [f'scheduler = "{"pbs" if pbs else "slurm"}"', f'mode = "{choice.mode}"'], []
    if choice.window_s is not None:
        settings.append(f'window = "{_exact(choice.window_s)}"')
        # The daemon wants twice the window. Beyond that, jobs must keep ageing for as long as they wait.
        longest = tuning.second_half.learned and tuning.second_half.learned.ranges["max_wait_s"]
        days = max(7, math.ceil(max(2 * choice.window_s, longest.high if longest else 0) / 86400))
        slurm = ["PriorityType=priority/multifactor", f"PriorityMaxAge={days}-0"]
        slurm.append(f"PriorityWeightAge={days * 1440}  # If yours is set, keep its ratio to PriorityMaxAge.")
    elif choice.factor:
        settings += [f"{key} = {value}" for key, value in _factor_settings(choice.factor).items()]
        settings += ['rank_by = "request"'] * choice.from_requests
    elif choice.mode == "soft-limit":
        settings += [f"quantile = {choice.quantile}"] * bool(choice.quantile)
        slurm = ["SchedulerType=sched/backfill  # Needs Slurm 23.11 or later."]
    options = [each for each in choice.changes if each.startswith("bf_")]
    for change in choice.changes:
        if change not in options:
            slurm.append(change + "  # Keep any other flags that you have." * ("Flags" in change))
    if options := options + ["time_min_as_soft_limit"] * (choice.mode == "soft-limit"):
        them = "it" if len(options) == 1 else "them"
        slurm.append(f"SchedulerParameters={','.join(options)}  # Add {them} to those that you have.")
    return {"settings": settings, "slurm_conf": [] if pbs else slurm}


def print_advice(tuning: Tuning, lines: dict[str, list[str]], workload: Workload) -> None:
    print_verdict(tuning.fidelity, tuning.provenance)
    first, second = tuning.first_half, tuning.second_half
    headers = [HEADERS[figure] for figure in second.baseline]
    say(paragraph(f"Search on the first {first.jobs:,} jobs; {_limits(first)}") + "\n")
    rows = [[_label(each, tuning, "\n  "), *cells(run)] for each, run in first.candidates.items()]
    print_table(["Setting", *headers], rows)
    if tests := _tests(tuning):
        subject = "Test" if tuning.sites or not tuning.best else f"Test of {_label(tuning.best, tuning)}"
        say("\n" + paragraph(f"{subject} on the other {second.jobs:,}; {_limits(second)}"))
        say(f"Median and range of {second.replays} jittered replays.\n")
        baseline = "the site as it is" if tuning.sites else "EASY (baseline)"
        rows = [[baseline, *cells(second.baseline, ranges=True)]]
        rows += [[name, *cells(each.ranges, ranges=True)] for name, each in tests.items()]
        print_table(["", *headers], rows)
    print_fidelity(tuning.fidelity, workload)
    if tuning.sites:
        say("\n".join(["", *map(paragraph, site_remarks(tuning.sites, tuning.fidelity))]))
    say("\n" + paragraph(_conclusion(tuning)))
    for title, key in (("The daemon's settings", "settings"), ("slurm.conf", "slurm_conf")):
        if lines[key]:
            say("\n    ".join([f"\n{title}:", *lines[key]]))


def _limits(half: FirstHalf | SecondHalf) -> str:
    light = f", and light users' {duration(half.light_limit_s)}" * (half.light_limit_s is not None)
    return f"the longest wait may be {duration(half.limit_s)}{light}."


def _tests(tuning: Tuning) -> dict[str, Tested]:
    second = tuning.second_half
    named = {
        "slurm.conf alone (control)": second.slurm_conf,
        "with requests (control)": second.control,
        f"with {tuning.estimator}": second.learned,
    }
    tests = {name: each for name, each in named.items() if each}
    if not tuning.sites:
        return tests
    lines = {name: _label(each.choice, tuning, ", ").split(", ") for name, each in tests.items()}
    return {
        "\n  ".join([name, f"({_OUTCOMES[each.verdict]})", *lines[name]]): each
        for name, each in tests.items()
    }


def _conclusion(tuning: Tuning) -> str:
    where, second = "On this site" if tuning.fidelity.forecast else "In this model", tuning.second_half
    if tuning.verdict in _FAILURES:
        waits, flags = "the longest wait", "--max-wait"
        if second.light_limit_s is not None:
            waits, flags = f"{waits} or light users' wait", f"{flags} or --max-light-wait"
        failure = _FAILURES[tuning.verdict].format(waits=waits, flags=flags)
        return f"{where}, {failure} Advisory mode changes no schedule."

    def change(test: Tested | None, figure: str) -> str:
        before, after = second.baseline[figure], test and test.ranges[figure]
        return f"{after.median / before.median - 1:+.0%}" if before and after and before.median else "nothing"

    chosen = next(each for each in _tests(tuning).values() if each.choice == tuning.choice)
    text = (
        f"{where}, {_label(tuning.choice, tuning)} changes slowdown by {change(chosen, SLOWDOWN)}, and the "
        f"longest wait by {change(chosen, 'max_wait_s')}."
    )
    if second.light_limit_s is not None:
        text += f" Light users' wait changes by {change(chosen, LIGHT)}."
    if tuning.verdict == "control_helps":
        text += " It needs no learned estimates"
        if learned := second.learned:
            flaw = "break a limit" if learned.verdict == "limit_did_not_hold" else "are not surely better"
            text += f", which change slowdown by {change(learned, SLOWDOWN)} and {flaw}"
        text += "."
    else:
        if tuning.choice.mode == "priority":
            text += f" Ordering by requests alone changes slowdown by {change(second.control, SLOWDOWN)}."
        if second.slurm_conf:
            text += f" The best change to slurm.conf alone gives {change(second.slurm_conf, SLOWDOWN)}."
        elif tuning.sites:
            text += " No change to slurm.conf alone helped."
        if tuning.estimator != "dcoral":
            text += f" The daemon serves DCORAL, not {tuning.estimator}."
    if tuning.fidelity.forecast:
        return f"{text} Use these lines."
    return f"{text} That is no forecast, and so no recommendation. The lines below are what was simulated."


def _label(choice: Choice, tuning: Tuning, before_change: str = " ") -> str:
    if choice == Choice():
        return "the site as it is" if tuning.sites else "advisory (EASY)"
    words = [] if choice.mode == "advisory" else [choice.mode + " by requests" * choice.from_requests]
    if choice.window_s is not None:
        words.append(f"window {_exact(choice.window_s)}")
    if choice.quantile:
        words.append(f"quantile {choice.quantile}")
    if choice.factor:
        usual = _factor_settings(SiteFactor())
        words += [
            f"{key} {value}".replace('"', "")
            for key, value in _factor_settings(choice.factor).items()
            if key == "strength" or value != usual[key]
        ]
    return before_change.join([", ".join(words)] * bool(words) + list(choice.changes))


def _factor_settings(factor: SiteFactor) -> dict[str, str]:
    return {
        _FACTOR_KEYS.get(name, name): f'"{_exact(value)}"' if name.endswith("_s") else f"{value:g}"
        for name, value in factor._asdict().items()
    }


def _exact(seconds: float) -> str:
    return f"{seconds / 60:.0f}m" if seconds % 3600 else f"{seconds / 3600:.0f}h"
