"""What a scheduler plans with, and how it corrects that when a job outlives its plan.

The functions are plain arithmetic, which the kernels compile as it stands.
"""

import math

from coralq_common.errors import CoralQError

OVERRUN_RULES = ("jump", "steps", "slurm", "pbs")
JUMP, STEPS, SLURM, PBS = range(len(OVERRUN_RULES))

# Tsafrir, Etsion and Feitelson's corrections, each added to the first estimate.
_STEPS_S = tuple(60.0 * minutes for minutes in (1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000))


def rule_named(name: str) -> int:
    if name not in OVERRUN_RULES:
        raise CoralQError(f"There is no overrun rule named {name!r}. Choose from {', '.join(OVERRUN_RULES)}.")
    return OVERRUN_RULES.index(name)


def usable_s(estimate_s: float, request_s: float) -> float:
    """At least a second, also in place of a NaN, and at most the request."""
    return min(estimate_s if estimate_s > 1.0 else 1.0, request_s)


def planned_end_s(rule: int, estimate_s: float, request_s: float, start_s: float, now_s: float) -> float:
    """When a job that still runs is planned to end."""
    planned, overruns = estimate_s, 0
    if rule == PBS:  # Skip the many steps that a tiny estimate would take.
        overruns = max(int((now_s - start_s) / estimate_s) - 2, 0)
        planned = estimate_s * (overruns + 1)
    while start_s + planned <= now_s and planned < request_s:
        longer = request_s
        if rule == STEPS and overruns < len(_STEPS_S):
            longer = estimate_s + _STEPS_S[overruns]
        elif rule == SLURM:
            longer = planned + math.ceil((request_s - planned) / 2)
        elif rule == PBS:
            longer = estimate_s * (overruns + 2)
        planned, overruns = min(longer, request_s), overruns + 1
    return start_s + planned
