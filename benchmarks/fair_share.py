"""Priority mode at a fair-share site, and what decoy jobs gain there, with models that never saw the log.

    python benchmarks/fair_share.py [--work DIR]

Needs the `train` extra. With --work, finished parts are kept in that folder, so a stopped run resumes.
"""

import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from common import EIGHT, load, markdown
from coralq_backfill_sim import Schedule, jittered, replay
from coralq_backfill_sim.debts import Debts
from coralq_backfill_sim.site import Site, read_site
from coralq_predictor import Dcoral, Model
from coralq_workloads import Workload
from trained_models import model_without, remembered, work_folder

JOBS, SEEDS = 20_000, (1, 2, 3)
SLURM_CONF = """
SchedulerType=sched/backfill
SchedulerParameters=bf_window=10080,bf_max_job_test=500,bf_continue
PriorityType=priority/multifactor
PriorityWeightFairshare=100000
PriorityWeightAge=10000
PriorityMaxAge=7-0
PriorityDecayHalfLife=7-0
"""
FIGURES = {
    "Slowdown": "mean_bounded_slowdown",
    "Mean wait": "mean_wait_s",
    "99th percentile": "p99_wait_s",
    "Longest wait": "max_wait_s",
    "Light users' wait": "light_users_mean_wait_s",
    "Wide jobs' wait": "wide_mean_wait_s",
}
# How a decoy differs from its real job, beside running for a second, and how much earlier it comes.
DECOYS = {"Identical": ({}, 60), "One processor": ({"processors": 1, "nodes": 0, "cpus": 0}, 600)}
_DECOYS_PER_JOB, _LEAST_JOBS, _ONE_GAMER_IN = 3, 50, 8


@cache
def site() -> Site:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "slurm.conf")).write_text(SLURM_CONF)
        return read_site(file)


@cache
def first_jobs(name: str) -> Workload:
    return load(name).head(JOBS)


@cache
def with_dcoral(name: str, seed: int, work: Path) -> Schedule:
    return prioritised(jittered(first_jobs(name), seed), model_without(name, work))


def prioritised(log: Workload, model: Model) -> Schedule:
    return replay(log, "slurm", Dcoral(model), site=site(), mode="priority")


def geometric_mean(values: object) -> float:
    return float(np.exp(np.nanmean(np.log(np.asarray(values, float)))))


def gains(name: str, work: Path) -> dict[str, float]:
    """Each ratio to the site without CoralQ, as its geometric mean over the seeds."""
    ratios = []
    for seed in SEEDS:
        log = jittered(first_jobs(name), seed)
        on_site = partial(replay, log, "slurm", site=site())
        runs = {
            "dcoral": with_dcoral(name, seed, work),
            "request": on_site(mode="priority"),
            "oracle": on_site(log.clipped_runtime_s, mode="priority"),
        }
        plain, metrics = on_site().metrics(), {estimator: run.metrics() for estimator, run in runs.items()}
        ratios.append(
            {
                f"{estimator} {figure}": getattr(found, field) / getattr(plain, field)
                for estimator, found in metrics.items()
                for figure, field in FIGURES.items()
                if getattr(plain, field)
            }
        )
    return dict(pd.DataFrame(ratios).apply(geometric_mean))


def with_decoys(log: Workload, gamers: list[str], changes: dict[str, int], lead_s: float) -> Workload:
    real = log.jobs[log.jobs["user"].isin(gamers)]
    submit_s = (real["submit_s"] - lead_s).clip(lower=log.jobs["submit_s"].min())
    decoys = [
        real.assign(
            job_id=f"decoy{n}-" + real["job_id"], submit_s=submit_s, runtime_s=1.0, wait_s=np.nan, **changes
        )
        for n in range(_DECOYS_PER_JOB)
    ]
    jobs = pd.concat([*decoys, log.jobs]).sort_values("submit_s", kind="stable", ignore_index=True)
    return replace(log, jobs=jobs)


def real_waits_s(schedule: Schedule, gamers: list[str]) -> pd.Series:
    """Each gamer's mean. One under a minute counts as a minute, or it would decide the ratio."""
    jobs = schedule.workload.jobs.assign(wait_s=schedule.wait_s)
    real = jobs[~jobs["job_id"].str.startswith("decoy")]
    return real.groupby("user")["wait_s"].mean()[gamers].clip(lower=60)


def gaming(name: str, work: Path) -> dict[str, float]:
    """The gamers' waits with decoys over their waits without, with the loss of the boost and with none."""
    log, model = jittered(first_jobs(name), SEEDS[0]), model_without(name, work)
    counts = log.jobs["user"].value_counts()
    gamers = list(counts.index[counts >= _LEAST_JOBS][_ONE_GAMER_IN // 2 :: _ONE_GAMER_IN])
    honest_s = real_waits_s(with_dcoral(name, SEEDS[0], work), gamers)
    found: dict[str, float] = {"gamers": len(gamers)}
    for kind, (changes, lead_s) in DECOYS.items():
        gamed = with_decoys(log, gamers, changes, lead_s)
        found[kind] = geometric_mean(real_waits_s(prioritised(gamed, model), gamers) / honest_s)
        with patch.object(Debts, "loss_percent", lambda *_: 0):
            waits_s = real_waits_s(prioritised(gamed, model), gamers)
        found[f"{kind}, with no loss"] = geometric_mean(waits_s / honest_s)
    return found


def cells(values: pd.Series) -> list[str]:
    return [f"{value:.2f}" if value == value else "" for value in values]


def main() -> None:
    with work_folder(__doc__) as work:
        gained, gamed = (
            pd.DataFrame(
                {
                    name: remembered(
                        work / f"{name}-fair-share-{part.__name__}.json", partial(part, name, work)
                    )
                    for name in EIGHT
                }
            ).T
            for part in (gains, gaming)
        )
    gained.loc["Geometric mean"] = means = gained.apply(geometric_mean)
    columns = [*(f"dcoral {figure}" for figure in FIGURES), "request Slowdown"]
    rows = [[str(name), *cells(row)] for name, row in gained[columns].iterrows()]
    markdown(["Priority mode ÷ the site", *FIGURES, "The control's slowdown"], rows)
    rows = [
        [f"`{estimator}`", *cells(means[[f"{estimator} {figure}" for figure in FIGURES]])]
        for estimator in ("request", "dcoral", "oracle")
    ]
    markdown(["Site factor from", *FIGURES], rows)
    gamers = gamed.pop("gamers")
    rows = [[name, f"{gamers[name]:.0f}", *cells(gamed.T[name])] for name in EIGHT]
    rows.append(["Geometric mean", "", *cells(gamed.apply(geometric_mean))])
    markdown(["Wait with decoys ÷ honest", "Gamers", *gamed.columns], rows)


if __name__ == "__main__":
    main()
