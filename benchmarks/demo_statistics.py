"""The demo's made-up logs beside the eight real ones, by statistics that no scheduler's choice enters.

    python benchmarks/demo_statistics.py

The waits are the exception: those of the real logs are recorded, and the demo's are replayed on its site.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from common import EIGHT, load, markdown
from coralq_backfill_sim import replay
from coralq_backfill_sim.site import read_site
from coralq_cli.output import duration
from coralq_studies.demo_site import SLURM_CONF, demo_log
from coralq_workloads import Workload

SEEDS = range(100, 120)


def statistics(log: Workload) -> dict[str, float]:
    jobs = log.jobs.assign(runtime_s=log.clipped_runtime_s)
    used, brief = jobs["runtime_s"] / jobs["request_s"], jobs["runtime_s"] < 60
    last = jobs.groupby(["user", "request_s", "processors"])[["submit_s", "runtime_s"]].shift()
    in_burst = jobs["submit_s"] - last["submit_s"] <= 60
    work = jobs["runtime_s"] * jobs["processors"]
    by_user = jobs["user"].value_counts(normalize=True)
    by_hour = (jobs["submit_s"] // 3600 % 24).value_counts()
    return {
        "Median runtime": jobs["runtime_s"].median(),
        "90th percentile of runtime": jobs["runtime_s"].quantile(0.9),
        "Jobs under a minute": brief.mean(),
        "Median share of the request used": used.median(),
        "Jobs that run to their limit": (used >= 0.99).mean(),
        "Jobs within a minute of a like job of their user": in_burst.mean(),
        "Of those, under a minute if that one is": brief[in_burst & (last["runtime_s"] < 60)].mean(),
        "Jobs within a factor of 2 of the last like one": (
            np.abs(np.log2(jobs["runtime_s"] / last["runtime_s"])).dropna() < 1
        ).mean(),
        "Jobs of the busiest tenth of users": by_user.head(len(by_user) // 10).sum(),
        "Jobs in the busiest 12 hours of the day": by_hour.head(12).sum() / len(jobs),
        "Load": work.sum() / (log.processors * np.ptp(jobs["submit_s"])),
        "Mean wait": jobs["wait_s"].mean(),
        "99th percentile of wait": jobs["wait_s"].quantile(0.99),
    }


def replayed(log: Workload) -> Workload:
    return replace(log, jobs=log.jobs.assign(wait_s=replay(log, "slurm", site=read_site(SLURM_CONF)).wait_s))


def spread(name: str, values: pd.Series) -> list[str]:
    text = duration if "runtime" in name or "wait" in name else "{:.0%}".format
    return [text(values.median()), f"{text(values.min())} to {text(values.max())}"]


def main() -> None:
    real = pd.DataFrame(statistics(load(name)) for name in EIGHT)
    made_up = pd.DataFrame(statistics(replayed(demo_log(seed=seed))) for seed in SEEDS)
    markdown(
        [
            "Statistic",
            "The demo's median",
            f"Over {len(SEEDS)} seeds",
            "The real logs' median",
            "Over the eight",
        ],
        [[name, *spread(name, made_up[name]), *spread(name, real[name])] for name in real.columns],
    )


if __name__ == "__main__":
    main()
