"""The demo's made-up site, and seeded logs of it.

Users come back to a few applications, mostly by day. A session submits one of them again and again: singly,
in bursts or as arrays. The jobs of one submission share their input, so they take alike and fail together.
The constants are set so that the logs' statistics lie among those of real logs, which
benchmarks/demo_statistics.py checks.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, option
from coralq_workloads import Workload

SLURM_CONF = Path(__file__).with_name("demo_slurm.conf")
MOST_JOBS = 1_000_000
_MONDAY_S = 1_736_121_600  # 2025-01-06, in UTC.
_USERS, _ACCOUNTS, _APPLICATIONS = 60, 8, 3
_NODE_CPUS, _CPUS_A_GPU = 32, 8
_WIDE_CPUS = 160  # One visitor takes a quarter of the machine, so that every log has a wide job.
_LOAD = 0.75
_ROUND_REQUESTS_S = [60 * minutes for minutes in (10, 30, 60, 120, 240, 480, 720, 1440, 2880)]
_SPREADS = (0.1, 0.4, 1.2)
_MEAN_SESSION, _MEAN_THINK_S = 2.5, 1800
_BROKEN_AFTER = {False: 0.15, True: 0.45}  # The chance that a submission fails at once, by the last one.
_FAILING_ALONE = 0.04
_NIGHT, _WEEKEND = 0.25, 0.55  # Sessions begin at these shares of the working day's rate.


class _Partition(NamedTuple):
    cpus: int
    typical_s: float  # The median over its applications.
    sizes: dict[int, float]  # The share of applications by their CPUs.


_PARTITIONS = {
    "cpu": _Partition(512, 2400, {1: 0.2, 4: 0.2, 8: 0.15, 16: 0.15, 32: 0.17, 64: 0.09, 128: 0.04}),
    "gpu": _Partition(128, 7200, {8: 0.55, 16: 0.25, 32: 0.2}),
}


@dataclass(frozen=True)
class _Application:
    labels: dict[str, Any]  # The columns that all its jobs share.
    typical_s: float
    spread: float  # Of the logarithm of the runtime, from one submission to the next.
    mean_burst: float
    as_array: bool


def demo_log(jobs: int = 5000, seed: int = 0) -> Workload:
    """More jobs make a longer log, at the same load. It records no waits."""
    if not 1 <= jobs <= MOST_JOBS:
        raise CoralQError(f"{option('jobs', jobs)}: give 1 to {MOST_JOBS:,}.")
    random = np.random.default_rng(seed)
    users = {"cpu": range(_USERS), "gpu": range(2, _USERS, 4)}
    applications = {
        name: [
            [_application(random, name, user, each) for each in range(_APPLICATIONS)] for user in users[name]
        ]
        for name in _PARTITIONS
    }
    busy_s = dict.fromkeys(_PARTITIONS, 0.0)  # For how long its jobs so far would fill each partition.
    rows = _session(random, _application(random, "cpu", _USERS, 0, _WIDE_CPUS), 1)[:jobs]
    while len(rows) < jobs:
        name = min(busy_s, key=busy_s.__getitem__)
        activity = np.arange(2, len(applications[name]) + 2) ** -1.15
        own = applications[name][random.choice(len(activity), p=activity / activity.sum())]
        session = _session(random, own[random.integers(_APPLICATIONS)], len(rows) + 1)[: jobs - len(rows)]
        busy_s[name] += sum(job["runtime_s"] * job["cpus"] for job in session) / _PARTITIONS[name].cpus
        rows += session
    table = pd.DataFrame(rows)
    span_s = max(busy_s.values()) / _LOAD
    begins_s = _in_working_hours(table["session_at"].to_numpy(), span_s)
    table["submit_s"] = np.round((begins_s + table["offset_s"]) % span_s)
    cpus = sum(each.cpus for each in _PARTITIONS.values())
    workload = Workload.from_table(table, cpus, "the demo's log")
    return replace(workload, format="synthetic", synthetic=True, epoch_s=_MONDAY_S, timezone="UTC")


def _application(
    random: np.random.Generator, partition: str, user: int, number: int, cpus: int = 0
) -> _Application:
    _, usual_s, sizes = _PARTITIONS[partition]
    cpus = cpus or int(random.choice(list(sizes), p=list(sizes.values())))
    in_bulk = cpus <= 8 and random.random() < 0.2
    typical_s = float(np.clip(random.lognormal(np.log(usual_s), 1.8), 30, 4 * 3600 if in_bulk else 86400))
    padded_s = typical_s * random.lognormal(np.log(1.15), 1.0)
    choice = bisect_left(_ROUND_REQUESTS_S, max(padded_s, typical_s))
    labels = {
        "user": f"user{user + 1}",
        "account": f"lab{user % _ACCOUNTS + 1}",
        "name": f"{partition}-app{number + 1}",
        "queue": partition,
        "processors": cpus,
        "cpus": cpus,
        "nodes": -(-cpus // _NODE_CPUS),
        "gpus": cpus // _CPUS_A_GPU if partition == "gpu" else 0,
        "request_s": _ROUND_REQUESTS_S[min(choice, len(_ROUND_REQUESTS_S) - 1)],
    }
    spread = _SPREADS[random.integers(len(_SPREADS))]
    return _Application(labels, typical_s, spread, 5 if in_bulk else 1.1, in_bulk and random.random() < 0.5)


def _session(random: np.random.Generator, application: _Application, first_id: int) -> list[dict[str, Any]]:
    request_s, as_array = application.labels["request_s"], application.as_array
    session_at, offset_s, broken = random.random(), 0.0, False
    jobs: list[dict[str, Any]] = []
    for _ in range(random.geometric(1 / _MEAN_SESSION)):
        broken, array_id = random.random() < _BROKEN_AFTER[broken], first_id + len(jobs)
        shared_s = random.lognormal(np.log(20), 1) if broken else _runtime_s(random, application)
        for task in range(random.geometric(1 / application.mean_burst)):
            runtime_s, failed = shared_s * random.lognormal(0, 0.25), broken
            if random.random() < _FAILING_ALONE:
                runtime_s, failed = runtime_s * random.random() ** 3, True
            jobs.append(
                {
                    **application.labels,
                    "job_id": f"{array_id}_{task}" if as_array else str(array_id + task),
                    "array_id": str(array_id) if as_array else "",
                    "session_at": session_at,
                    "offset_s": offset_s + (0 if as_array else 2 * task),
                    "runtime_s": min(np.ceil(runtime_s), request_s),
                    "state": "timeout" if runtime_s > request_s else "failed" if failed else "completed",
                }
            )
        offset_s += random.exponential(_MEAN_THINK_S) + (0 if broken else shared_s)
    return jobs


def _runtime_s(random: np.random.Generator, application: _Application) -> float:
    return application.typical_s * random.lognormal(0, application.spread)


def _in_working_hours(shares: NDArray[np.float64], span_s: float) -> NDArray[np.float64]:
    """The times by which these shares of all sessions have begun."""
    edges_s = np.linspace(0, span_s, int(span_s // 3600) + 2)
    hours = edges_s[:-1] / 3600
    rates = np.where(abs(hours % 24 - 14) < 5.5, 1, _NIGHT) * np.where(hours % 168 < 120, 1, _WEEKEND)
    return np.interp(shares, np.concatenate([[0], rates.cumsum() / rates.sum()]), edges_s)
