"""The compiled `slurm` policy beside the Python engine, and how its cost grows.

    python benchmarks/slurm_speed.py

Times are CPU seconds, with the log already read. The engine gets only a log's first jobs, which flatters it:
its cost for each job grows with the queue.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from common import DATA, cost_of, cpu_seconds, load, markdown
from coralq_backfill_sim.site import Site, read_site
from coralq_backfill_sim.slurm.replay import replay_site
from coralq_workloads import Workload, read_log

SITES = DATA / "sites"
_PEGASUS_COLUMNS = ("submit_s=SubmitTime", "wait_s=WaitTime", "runtime_s=RunTime", "request_s=Timelimit:min")


def beside_the_engine(name: str, log: Workload, site: Site, first: int) -> list[str]:
    whole_s = cpu_seconds(partial(replay_site, log, site), repeats=2)
    fast_s = cpu_seconds(partial(replay_site, log.head(first), site))
    plain_s = cpu_seconds(partial(replay_site, log.head(first), site, compiled=False), repeats=1)
    speed = [f"{whole_s:.1f}", f"{len(log) / whole_s:,.0f}"]
    return [name, f"{len(log):,}", *speed, f"{plain_s / fast_s:,.0f}× on the first {first:,}"]


def repeated(log: Workload, times: int) -> Workload:
    span_s = np.ptp(log.jobs["submit_s"].to_numpy())
    copies = [log.jobs.assign(submit_s=log.jobs["submit_s"] + number * span_s) for number in range(times)]
    return replace(log, jobs=pd.concat(copies, ignore_index=True))


def with_array(log: Workload, tasks: int) -> Workload:
    array = log.jobs.iloc[[len(log) // 2] * tasks].assign(user="array", array_id="1", processors=1)
    array = array.assign(request_s=3600.0, runtime_s=np.random.default_rng(0).integers(30, 600, tasks))
    return Workload.from_table(pd.concat([log.jobs, array]), log.processors)


def main() -> None:
    fair_share, lonestar6 = read_site(SITES / "fair-share.conf"), read_site(SITES / "lonestar6.conf")
    week = read_log(SITES / "ub-week/jobs.txt.gz"), read_site(SITES / "ub-week/slurm.conf")
    rows = [
        beside_the_engine("UB's week, 217 nodes", *week, 300),
        beside_the_engine("Lonestar6", load("Lonestar6"), lonestar6, 7000),
    ]
    markdown(["Site", "Jobs", "CPU seconds", "Jobs a second", "Against the engine"], rows)

    kth = load("KTH")
    pairs = {
        "KTH, and KTH ten times over": (kth, repeated(kth, 10)),
        "An array of 20,000, and of 200,000": [
            with_array(kth.head(1000), size) for size in (20_000, 200_000)
        ],
    }
    rows = []
    for name, logs in pairs.items():
        small_s, large_s = (cpu_seconds(partial(replay_site, log, fair_share), repeats=2) for log in logs)
        rows.append([name, f"{small_s:.2f} s and {large_s:.2f} s: {large_s / small_s:.1f}×"])
    flags = ["--site", str(SITES / "fair-share.conf"), "--size", "nodes", "--estimator", "request", "--json"]
    flags += [f"--column={column}" for column in _PEGASUS_COLUMNS]
    seconds, megabytes = cost_of("-m", "coralq_cli", "replay", str(DATA / "modern/pegasus"), *flags)
    rows.append(["Pegasus, 541,705 jobs, the whole command", f"{seconds:.0f} s and {megabytes:,.0f} MB"])
    markdown(["Replay at `fair-share.conf`", "Cost"], rows)


if __name__ == "__main__":
    main()
