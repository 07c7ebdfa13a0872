"""What the Lua hook adds to sbatch, on a private Slurm 22.05. It needs root.

python benchmarks/hook_sbatch.py
"""

import json
import os
import sys

import numpy as np

from common import markdown
from coralq_cli.private_daemon import private_daemon
from coralq_deploy.cluster import Cluster, wait_for, why_unavailable
from coralq_proto import Client, Job

PAIRS = 1000

# Only jobs named "hooked" go through CoralQ, so the two kinds can take turns on one controller. The long
# deadline makes a slow answer count as slow: with the usual one, the hook would skip the jobs after it.
_SWITCH = """
CORALQ = dofile("{folder}/coralq.lua")
CORALQ.deadline_s = 2
local with_coralq = slurm_job_submit
function slurm_job_submit(job_desc, ...)
    return job_desc.name == "hooked" and with_coralq(job_desc, ...) or slurm.SUCCESS
end
"""
# This runs inside the cluster, so that entering it is not timed.
_TIMER = """
import json, subprocess, sys, time
times = {"plain": [], "hooked": []}
for pair in range(int(sys.argv[1])):
    for name in sorted(times, reverse=pair % 2):  # The second waits while Slurm saves the first.
        began = time.perf_counter()
        subprocess.run(["sbatch", "--quiet", "--hold", "-t60", "-J", name, "--wrap", "true"], check=True)
        times[name].append((time.perf_counter() - began) * 1000)
    time.sleep(float(sys.argv[2]))
print(json.dumps(times))
"""


def hook_by_name(slurm: Cluster) -> None:
    with slurm.script_to_rewrite().open("a") as script:
        script.write(_SWITCH.format(folder=slurm.folder))
    slurm.reconfigure()


def time_pairs(slurm: Cluster, pairs: int, pause_s: float = 0) -> dict[str, list[float]]:
    """The milliseconds of each sbatch, with the hook and without."""
    times = slurm.run(sys.executable, "-c", _TIMER, pairs, pause_s, timeout_s=600).stdout
    for name, expected in (("hooked", pairs), ("plain", 0)):
        advised = slurm.run("squeue", f"--name={name}", "--Format=admin_comment:").stdout.count("factor=")
        if advised != expected:
            sys.exit(f"{advised} of the {pairs} {name} jobs got a site factor, and {expected} should have.")
    return dict(json.loads(times))


def main() -> None:
    if reason := why_unavailable():
        sys.exit(f"Cannot measure: {reason}.")
    with Cluster(hooks=True) as slurm:
        hook_by_name(slurm)
        settings = slurm.folder / "benchmark.toml"
        settings.write_text(
            'version = 2\nscheduler = "slurm"\nmode = "priority"\n[follow]\ninterval = "1h"\ncatch_up = "0s"'
        )
        os.environ.update(slurm.environment)
        with (
            private_daemon("--config", str(settings), folder=slurm.folder) as address,
            Client(address) as client,
        ):
            history = (Job(job_id=f"old{n}", user="root", request_s=3600, processors=1) for n in range(1000))
            client.report(("finished", None, job, 100, "completed") for job in history)
            wait_for(lambda: client.status().mode == "priority", "priority mode")
            times = time_pairs(slurm, PAIRS)
    plain = np.median(times["plain"])
    rows = [
        [name, f"{np.median(ms):.2f}", f"{np.percentile(ms, 99):.2f}", f"{np.median(ms) / plain:.2f}"]
        for name, ms in times.items()
    ]
    markdown(["sbatch", "Median (ms)", "99th percentile (ms)", "Median ÷ plain"], rows)


if __name__ == "__main__":
    main()
