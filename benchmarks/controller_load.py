"""What the follower asks of a private Slurm 24.11 at one submission a second. It needs root.

python benchmarks/controller_load.py
"""

import os
import re
import sys
import time

from common import markdown
from coralq_cli.private_daemon import private_daemon
from coralq_deploy.cluster import SCHEDULER_PARAMETERS, Cluster, wait_for, why_unavailable
from coralq_proto import Client

SECONDS = 30
_DUMPS = ("JOB_INFO", "JOB_USER_INFO", "PRIORITY_FACTORS")
_SINGLE = ("UPDATE_JOB", "JOB_INFO_SINGLE")


def calls_so_far(slurm: Cluster) -> list[int]:
    """The dumps, and the calls on single jobs, by the controller's own count."""
    counts = dict(re.findall(r"REQUEST_(\w+) .* count:(\d+)", slurm.run("sdiag").stdout))
    return [sum(int(counts.get(kind, 0)) for kind in kinds) for kinds in (_DUMPS, _SINGLE)]


def count_calls(slurm: Cluster, mode: str) -> list[str]:
    settings = slurm.folder / "benchmark.toml"
    settings.write_text(f'version = 2\nscheduler = "slurm"\nmode = "{mode}"')
    with private_daemon("--config", str(settings), folder=slurm.folder) as address, Client(address) as client:
        wait_for(lambda: client.status().HasField("followed_ago_s"), "the first pass")
        slurm.run("sdiag", "--reset")
        began = time.monotonic()
        for second in range(1, SECONDS + 1):
            slurm.submit("--hold", "-t60")
            time.sleep(max(began + second - time.monotonic(), 0))
        calls = calls_so_far(slurm)
        slurm.run("scancel", "--user=nobody")
    return [mode, *map(str, calls)]


def main() -> None:
    if reason := why_unavailable("24.11"):
        sys.exit(f"Cannot measure: {reason}.")
    settings = {"SchedulerParameters": f"{SCHEDULER_PARAMETERS},time_min_as_soft_limit"}
    with Cluster("24.11", settings=settings, hooks=True) as slurm:
        os.environ.update(slurm.environment)
        rows = [count_calls(slurm, mode) for mode in ("advisory", "priority", "soft-limit")]
    markdown(["Mode", f"Dumps in {SECONDS} s", "Calls on single jobs"], rows)


if __name__ == "__main__":
    main()
