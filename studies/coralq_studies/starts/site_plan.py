"""The plan: the queue replayed forward on the site's own rules, with runtimes drawn from DCORAL."""

import time
from collections.abc import Iterable

import numpy as np

from coralq_backfill_sim.slurm.forward import LiveQueue
from coralq_predictor import Dcoral
from coralq_studies.starts.ledger import Floats, scaled
from coralq_workloads.estimator import Job

HORIZON_S = 60 * 86400.0
_LEVELS = np.linspace(0.05, 0.95, 7)
MEDIAN = len(_LEVELS) // 2
_COARSENESS = 0.02


def runtime_quantiles(estimator: Dcoral, jobs: Iterable[tuple[Job, float | None]], now_s: float) -> Floats:
    """(jobs, levels), for jobs with their starts. Jobs that differ only in id and age share an answer."""
    known: dict[tuple[object, ...], Floats] = {}
    rows = []
    for job, start_s in jobs:
        key = (job.user, *job[3:-1], start_s and start_s // 60)
        if key not in known:
            known[key] = estimator.distribution(job, now_s, start_s).quantiles(_LEVELS)
        rows.append(known[key])
    return np.array(rows).reshape(-1, len(_LEVELS))


def planned_waits(
    queue: LiveQueue,
    quantiles_s: Floats,
    now_s: float,
    draws: int,
    *,
    awaited: int | None = None,
    cpu_budget_s: float = np.inf,
) -> Floats:
    """(jobs, 2): the middle and the longest wait of several replays, as `scaled` gives them.

    The first replay takes each job's median runtime, and the others draw. They end before the budget does.
    """
    random, rows, began_s = np.random.default_rng(0), np.arange(len(quantiles_s)), time.process_time()
    waits: list[Floats] = []
    while len(waits) < draws:
        levels = random.integers(len(_LEVELS), size=len(rows)) if waits else MEDIAN
        starts_s = queue.starts_s(
            quantiles_s[rows, levels], until_s=now_s + HORIZON_S, awaited=awaited, coarseness=_COARSENESS
        )
        waits.append(scaled(np.nan_to_num(starts_s - now_s, nan=HORIZON_S)))
        if (time.process_time() - began_s) * (1 + 1 / len(waits)) > cpu_budget_s:
            break
    return np.column_stack([np.median(waits, axis=0), np.max(waits, axis=0)])
