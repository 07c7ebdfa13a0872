"""Made-up arrays and workflows, to train on beside the public logs, which hold few of either.

Each user has one habit: arrays, a pipeline under Snakemake or Nextflow, or numbered scripts. They have the
troubles of real ones, so that the network does not learn to trust a name blindly: inputs change between runs,
some steps are erratic, and a broken step fails on every sample.
"""

import heapq
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from coralq_predictor.training.examples import Examples
from coralq_workloads.table import Workload

_HABITS = ("array", "array", "snakemake", "nextflow", "numbered", "unnamed")
_REQUESTS_S = np.array([5, 10, 20, 30, 60, 90, 120, 180, 240, 360, 480, 720, 1440, 2880, 4320, 10080]) * 60
_JOBS_PER_USER = 250
_UNLIMITED_JOBS = 8000
_PARTITION_LIMITS_S = np.array([2, 3, 7, 14, 30, 60, 125, 365]) * 86400.0
_LETTERS = np.array(list("abcdefghijklmnopqrstuvwxyz"))

Row = dict[str, Any]


@dataclass
class _Step:
    name: str
    typical_s: float
    spread: float  # The standard deviation of the runtime's logarithm.
    failure_share: float
    asks: Row


def made_up_log(jobs: int = 60_000, seed: int = 0) -> Workload:
    random = np.random.default_rng(seed)
    rows: list[Row] = []
    while len(rows) < jobs:
        user = f"user{len(rows)}"
        rows += [row | {"user": user} for row in _users_jobs(random)]
    workload = Workload.from_table(pd.DataFrame(rows[:jobs]), name="made-up arrays and workflows")
    return replace(workload, format="synthetic", synthetic=True)


def unlimited_examples(workload: Workload) -> Examples:
    """A real log's last jobs, as if each user had left the time limit at a partition's long default."""
    jobs = workload.jobs.assign(runtime_s=workload.clipped_runtime_s).tail(_UNLIMITED_JOBS)
    users, names = jobs["user"].factorize()
    limits_s = np.random.default_rng(len(workload)).choice(_PARTITION_LIMITS_S, len(names))
    jobs = jobs.assign(request_s=np.maximum(limits_s[users], jobs["request_s"]))
    return Examples.for_training(Workload.from_table(jobs))


def _users_jobs(random: np.random.Generator) -> list[Row]:
    habit = str(random.choice(_HABITS))
    steps = _steps(random, int(random.integers(1, 4) if habit == "array" else random.integers(3, 9)))
    width = _log_uniform(random, 5, 150) if habit == "array" else _log_uniform(random, 1, 25)
    drift, slots = float(random.choice([0, 0, 0.1, 0.4])), int(_log_uniform(random, 2, 300))
    rows: list[Row] = []
    time_s = random.uniform(0, 3e6)
    while len(rows) < _JOBS_PER_USER:
        for step in steps:
            step.typical_s *= random.lognormal(0, 1.0 if random.random() < drift / 2 else drift / 2)
        count = int(np.ceil(width * random.lognormal(0, 0.4)))
        chosen = [steps[random.integers(len(steps))]] if habit == "array" else steps
        run = list(_run(random, habit, chosen, count, slots, time_s))
        last_end_s = max(row["submit_s"] + row["wait_s"] + row["runtime_s"] for row in run)
        time_s = random.choice([time_s, last_end_s], p=[0.2, 0.8]) + _log_uniform(random, 30, 5e5)
        rows += run
    return rows


def _steps(random: np.random.Generator, count: int) -> list[_Step]:
    """A workflow often asks for the same time and size in all of its steps."""
    centre_s = _log_uniform(random, 2, 20_000) if count < 3 else _log_uniform(random, 60, 6000)
    typical_s = np.clip(centre_s * random.lognormal(0, 1.4, count), 1, 150_000)
    padding = _log_uniform(random, 1.3, 30)
    one_request, one_size, one_memory = random.random(3) < (0.65, 0.6, 0.6)
    shortest_s = random.choice([300, 3600, 14_400, 86_400, 604_800], p=[0.45, 0.25, 0.13, 0.12, 0.05])
    sizes, memories = 2 ** random.integers(6, size=count), 2 ** random.integers(10, 17, size=count)
    steps = []
    for number, each_s in enumerate(typical_s):
        wanted_s = max((typical_s.max() if one_request else each_s) * padding, shortest_s)
        asks = {
            "request_s": _REQUESTS_S[min(np.searchsorted(_REQUESTS_S, wanted_s), len(_REQUESTS_S) - 1)],
            "processors": sizes[0 if one_size else number],
            "memory_mib": memories[0 if one_memory else number],
        }
        name, spread = "".join(random.choice(_LETTERS, 6)), _log_uniform(random, 0.01, 0.9)
        steps.append(_Step(name, float(each_s), spread, float(random.choice([0, 0, 0.02, 0.12])), asks))
    return steps


def _run(
    random: np.random.Generator, habit: str, steps: list[_Step], count: int, slots: int, time_s: float
) -> Iterator[Row]:
    """Each sample goes through the steps in order, and stops at one that fails."""
    run, first = str(uuid.UUID(bytes=random.bytes(16))), int(random.integers(10, 9000))
    broken = steps[random.integers(len(steps))] if random.random() < 0.06 else None
    inputs = random.lognormal(
        0, random.choice([0, 0, 0.3]) * min(each.spread for each in steps) ** 0.3, count
    )
    gap_s, mean_wait_s = random.choice([0, 0.2, 1, 10]), _log_uniform(random, 1, 3000)
    ready, free_at = [(time_s + sample * gap_s, sample, 0) for sample in range(count)], [0.0] * slots
    while ready:
        submit_s, sample, position = heapq.heappop(ready)
        step, state = steps[position], "completed"
        runtime_s = step.typical_s * inputs[sample] * random.lognormal(0, step.spread)
        if step is broken or random.random() < step.failure_share:
            runtime_s, state = min(runtime_s, random.lognormal(np.log(10), 1)), "failed"
        if runtime_s >= step.asks["request_s"]:
            runtime_s, state = step.asks["request_s"], "timeout"
        start_s = max(submit_s + random.exponential(mean_wait_s), free_at[0])
        heapq.heapreplace(free_at, start_s + runtime_s)
        times = {
            "submit_s": submit_s // 1,
            "wait_s": (start_s - submit_s) // 1,
            "runtime_s": np.ceil(runtime_s),
        }
        labels = _labels(habit, step.name, run, first + sample, tasks=gap_s == 0)
        yield {"name": "", "comment": "", "array_id": "", "state": state} | times | step.asks | labels
        if state == "completed" and position + 1 < len(steps):
            heapq.heappush(ready, (start_s + runtime_s + random.uniform(2, 40), sample, position + 1))


def _labels(habit: str, step: str, run: str, sample: int, tasks: bool) -> Row:
    labels: dict[str, Row] = {
        "array": {"name": step, "array_id": run if tasks else ""},
        "snakemake": {"name": run, "comment": f"rule_{step}_wildcards_{sample}"},
        "nextflow": {"name": f"nf-{step.upper()}_({sample})"},
        "numbered": {"name": f"{step}_{sample}"},
    }
    return labels.get(habit, {})


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
