"""Play a day on a real Slurm under the fast clock, and keep what a daemon and `squeue --start` saw of it.

    python benchmarks/record_queue.py benchmarks/slurm_days/billing.toml OUT

forecasts_on_slurm.py scores the folder. This needs root, and takes about 15 minutes.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

from coralq_backfill_sim.site.export import export_site
from coralq_daemon.scheduler.queued_job import load_jobs
from coralq_deploy.fast_cluster import FastCluster, why_unavailable
from coralq_deploy.scenario import Scenario
from coralq_slurm.commands import run

LOOK_EVERY_S = 300
LOOKS_PER_EXPORT = 6


def watch(cluster: FastCluster, out: Path, over: threading.Event) -> None:
    with (out / "looks.jsonl").open("w") as file:
        for number in range(10_000):
            began_s, site = cluster.now(), f"site-{number // LOOKS_PER_EXPORT}"
            if number % LOOKS_PER_EXPORT == 0:
                export_site(out / site, jobs=False, days=1)
            jobs, now_s = [vars(job) for job in load_jobs()], cluster.now()
            starts = run("squeue", "--start", "--noheader", "--format=%i %S").splitlines()
            look = {"now_s": now_s, "site": site, "jobs": jobs, "slurm": dict(map(str.split, starts))}
            print(json.dumps(look), file=file, flush=True)
            if over.wait(max(began_s + LOOK_EVERY_S - cluster.now(), 0) / cluster.speed):
                return


def main() -> None:
    if reason := why_unavailable():
        sys.exit(f"Skipped: {reason}.")
    scenario, out, over = Scenario.read(Path(sys.argv[1])), Path(sys.argv[2]), threading.Event()
    out.mkdir(parents=True)
    with scenario.cluster() as cluster:
        os.environ.update(cluster.environment, TZ="UTC")
        time.tzset()
        watcher = threading.Thread(target=watch, args=(cluster, out, over))
        watcher.start()
        try:
            lag_s = scenario.play(cluster)
        finally:
            over.set()
            watcher.join()
        export_site(out / "end", days=3)
    print(f"Recorded in {out}. Submissions were at most {lag_s:.0f} s late.")


if __name__ == "__main__":
    main()
