"""A seeded, made-up log with the habits of real users.

Each user has a few applications, each with a size, a typical runtime and a round request well above it.
Users work in sessions that repeat one application. Failures come early, and in streaks.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from coralq_common.errors import CoralQError
from coralq_workloads.limits import MAX_PROCESSORS, MAX_TIME_S
from coralq_workloads.table import Workload

MAX_JOBS = 10_000_000
MAX_USERS = 1_000_000

_ROUND_REQUESTS_S = [60 * minutes for minutes in (10, 30, 60, 120, 240, 480, 720, 1440, 2880)]
_SPREADS = (0.03, 0.2, 0.7)
_JOBS_PER_PART = 50_000
_APPLICATIONS_PER_USER = 3
_MEAN_SESSION_JOBS = 5
_MEAN_THINK_S = 1200
_FAILURE_AFTER = {"failed": 0.5, "completed": 0.06, "timeout": 0.06}


@dataclass(frozen=True, slots=True)
class _Application:
    processors: int
    typical_s: float
    spread: float  # The standard deviation of the runtime's logarithm.
    request_s: int


def synthetic_log(
    jobs: int = 5000, *, processors: int = 256, users: int = 40, load: float = 0.6, seed: int = 0
) -> Workload:
    """Make a log whose jobs offer `load` of the machine's capacity. It records no waits."""
    if min(jobs, processors, users) < 1 or seed < 0:
        raise CoralQError("A synthetic log needs positive jobs, processors and users, and a seed >= 0.")
    for what, asked, most in (
        ("jobs", jobs, MAX_JOBS),
        ("users", users, MAX_USERS),
        ("processors", processors, MAX_PROCESSORS),
    ):
        if asked > most:
            raise CoralQError(f"A synthetic log has at most {most:,} {what}, not {asked:,}. Ask for fewer.")
    if not 0 < load < 100:
        raise CoralQError(f"A load of {load:g} is out of range. Give a share of the machine, such as 0.6.")
    random = np.random.default_rng(seed)
    applications = [
        [_application(random, processors) for _ in range(_APPLICATIONS_PER_USER)] for _ in range(users)
    ]
    activity = 1 / np.arange(2, users + 2)
    shares = (activity / activity.sum()).cumsum()
    shares /= shares[-1]
    parts: list[pd.DataFrame] = []  # A table takes far less memory than its rows do as dicts.
    rows: list[dict[str, Any]] = []
    missing = jobs
    while missing > 0:
        user = int(shares.searchsorted(random.random(), side="right"))
        number = int(random.integers(_APPLICATIONS_PER_USER))
        labels = {
            "user": f"user{user + 1}",
            "account": f"lab{user % 7 + 1}",
            "name": f"app{user + 1}-{number}",
        }
        rows += [labels | job for job in _session(random, applications[user][number])]
        if len(rows) >= min(missing, _JOBS_PER_PART):
            parts.append(pd.DataFrame(rows[:missing]))
            missing, rows = missing - len(rows), []
    table = pd.concat(parts, ignore_index=True)
    span_s = float((table["runtime_s"] * table["processors"]).sum()) / (processors * load)
    if span_s > MAX_TIME_S:
        raise CoralQError(
            f"At a load of {load:g}, the log would span thousands of years. Give more load or fewer jobs."
        )
    table["submit_s"] = (table["session_at"] * span_s + table["offset_s"]).round()
    workload = Workload.from_table(table.sort_values("submit_s", kind="stable"), processors, "synthetic log")
    return replace(workload, format="synthetic", synthetic=True)


def _application(random: np.random.Generator, machine: int) -> _Application:
    largest_power = max(machine.bit_length() - 2, 0)  # At most half the machine.
    typical_s = min(max(random.lognormal(np.log(1800), 1.5), 20.0), 86400.0)
    padded_s = typical_s * random.lognormal(np.log(4), 0.7)
    choice = min(bisect_left(_ROUND_REQUESTS_S, padded_s), len(_ROUND_REQUESTS_S) - 1)
    return _Application(
        processors=2 ** int(random.integers(largest_power + 1)),
        typical_s=typical_s,
        spread=_SPREADS[random.integers(len(_SPREADS))],
        request_s=_ROUND_REQUESTS_S[choice],
    )


def _session(random: np.random.Generator, application: _Application) -> list[dict[str, Any]]:
    session_at, offset_s, state = random.random(), 0.0, "completed"
    jobs = []
    for _ in range(random.geometric(1 / _MEAN_SESSION_JOBS)):
        if random.random() < _FAILURE_AFTER[state]:
            state, runtime_s = "failed", random.lognormal(np.log(15), 0.8)
        else:
            runtime_s = application.typical_s * random.lognormal(0, application.spread)
            state = "completed" if runtime_s < application.request_s else "timeout"
        jobs.append(
            {
                "session_at": session_at,
                "offset_s": offset_s,
                "runtime_s": min(np.ceil(runtime_s), application.request_s),
                "request_s": application.request_s,
                "processors": application.processors,
                "state": state,
            }
        )
        offset_s += random.exponential(_MEAN_THINK_S)
    return jobs
