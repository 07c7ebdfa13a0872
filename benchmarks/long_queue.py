"""The follower's calls and the hook's cost, with 50,000 jobs waiting on a private Slurm 22.05. It needs root.

python benchmarks/long_queue.py [JOBS]
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from common import markdown
from controller_load import calls_so_far
from coralq_cli.private_daemon import private_daemon
from coralq_daemon.settings import Follow
from coralq_deploy.cluster import Cluster, wait_for, why_unavailable
from coralq_proto import Client
from hook_sbatch import hook_by_name, time_pairs

PAIRS, PAUSE_S = 600, 0.1
_TASKS = 250
_USERS = ("daemon", "bin", "sys", "games", "man", "lp", "mail", "nobody")
_SETTINGS = {
    "MaxJobCount": "200000",
    "MessageTimeout": "60",
    "PriorityWeightFairshare": "100000",
    "PriorityWeightAge": "10000",
    "SchedulerParameters": "defer,sched_interval=600,bf_interval=600",
}


def fill_queue(slurm: Cluster, jobs: int) -> None:
    """An update to some of an array's tasks gives each a record of its own, far sooner than sbatch could."""
    slurm.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    for number in range(jobs // _TASKS):
        options = (f"--array=1-{_TASKS}", f"-t{5 + 7 * number % 1400}", f"-n{1 + number % 8}")
        array = slurm.submit(*options, user=_USERS[number % len(_USERS)])
        slurm.run("scontrol", "update", f"JobId={array}_[1-{_TASKS - 1}]", "Comment=apart")


def most_in_any(span_s: float, samples: list[tuple[float, ...]]) -> list[int]:
    """Of running counts, each sample being a time and the counts then."""
    spans = [(a, b) for a in samples for b in samples if 0 <= b[0] - a[0] <= span_s]
    return [int(max(b[at] - a[at] for a, b in spans)) for at in (1, 2)]


def main() -> None:
    if reason := why_unavailable():
        sys.exit(f"Cannot measure: {reason}.")
    follow = Follow()
    with Cluster(hooks=True, accounting=False, settings=_SETTINGS) as slurm:
        hook_by_name(slurm)
        fill_queue(slurm, int(sys.argv[1]) if sys.argv[1:] else 50_000)
        waiting = len(set(slurm.run("squeue", "--noheader", "--format=%A").stdout.split()))
        settings = slurm.folder / "benchmark.toml"
        settings.write_text('version = 2\nscheduler = "slurm"\nmode = "priority"')
        os.environ.update(slurm.environment)
        with (
            private_daemon("--config", str(settings), folder=slurm.folder) as address,
            Client(address, timeout_s=60) as client,
            ThreadPoolExecutor() as pool,
        ):
            wait_for(lambda: client.status().active_jobs >= waiting, "the first pass", 600)
            timing, samples = pool.submit(time_pairs, slurm, PAIRS, PAUSE_S), []
            for _ in range(round(PAIRS * PAUSE_S)):  # The timer's own squeue, at its end, counts as a dump.
                samples.append((time.monotonic(), *calls_so_far(slurm)))
                time.sleep(1)
            times, problems = timing.result(), list(client.status().problems)
    if problems:
        sys.exit(f"The daemon had problems: {problems}")
    dumps, updates = most_in_any(follow.interval, samples)
    rows = [
        ["waiting jobs", f"{waiting:,}", ""],
        [f"most dumps in {follow.interval:g} s", str(dumps), str(follow.dumps_per_interval)],
        [f"most calls on single jobs in {follow.interval:g} s", str(updates), str(follow.updates_per_pass)],
    ]
    for name, average in (("median", np.median), ("mean", np.mean)):
        hooked, plain = average(times["hooked"]), average(times["plain"])
        rows.append([f"sbatch with the hook ÷ without, {name}", f"{hooked / plain:.2f}", ""])
    markdown(["On a long queue", "Measured", "Bound"], rows)


if __name__ == "__main__":
    main()
