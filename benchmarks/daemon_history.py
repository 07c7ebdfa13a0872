"""The daemon's memory and restart time with a million jobs of history, against an empty daemon's.

The jobs are spread evenly over 1,000 users, the worst case: every one of them is in some user's memory.

    python benchmarks/daemon_history.py
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from common import markdown
from coralq_proto import Client, DaemonError, Job

JOBS, USERS, BATCH = 1_000_000, 1000, 2000
PROBES = [Job(user=f"user{number}", request_s=3600, processors=1, submit_s=2e9) for number in range(USERS)]


@contextmanager
def daemon(folder: Path) -> Iterator[tuple[Client, int, float]]:
    """Yield a client, the daemon's process id, and the seconds until its first estimate. Then SIGKILL it."""
    address, began = f"unix:{folder}/coralq.sock", time.perf_counter()
    command = [sys.executable, "-m", "coralq_cli", "serve", "--listen", address, "--state", str(folder)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not _estimates(address):
                if process.poll() is not None:
                    sys.exit("The daemon did not start.")
                time.sleep(0.05)
            with Client(address, timeout_s=300) as client:
                yield client, process.pid, time.perf_counter() - began
        finally:
            process.kill()


def _estimates(address: str) -> bool:
    try:
        with Client(address) as client:
            client.estimate(PROBES[0])
    except DaemonError:
        return False
    return True


def peak_mb(pid: int) -> str:
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return f"{int(kibibytes) * 1024 / 1e6:.0f}"


def fill(client: Client) -> None:
    runtimes = np.random.default_rng(0).uniform(1, 3600, JOBS).tolist()
    for first in range(0, JOBS, BATCH):
        client.report(
            ("finished", 1e9 + 30 * number + runtimes[number], _job(number), runtimes[number], "completed")
            for number in range(first, first + BATCH)
        )


def _job(number: int) -> Job:
    return Job(
        job_id=str(number),
        user=f"user{number % USERS}",
        request_s=3600,
        processors=1,
        submit_s=1e9 + 30 * number,
        name=f"run-{number % 50}",
        account="lab",
        queue="main",
    )


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with daemon(folder):
            pass  # The very first start compiles the kernels.
        with daemon(folder) as (client, pid, start_s):
            rows.append(["Empty", f"{start_s:.1f}", peak_mb(pid)])
            began = time.perf_counter()
            fill(client)
            rate = JOBS / (time.perf_counter() - began)
            before = client.estimate_batch(PROBES)
            rows.append([f"After {client.status().finished_jobs:,} jobs", "", peak_mb(pid)])
        with daemon(folder) as (client, pid, start_s):
            began = time.perf_counter()
            same = client.estimate_batch(PROBES) == before
            first_ms = (time.perf_counter() - began) / USERS * 1000
            rows.append(["Killed, restarted, and asked about every user", f"{start_s:.1f}", peak_mb(pid)])
        store_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    if not same:
        sys.exit("The answers after the restart differ from those before it.")
    markdown(["Daemon", "Start to first estimate (s)", "Peak memory (MB)"], rows)
    markdown(
        ["Ends recorded a second", "Store (MB)", "A user's first estimate after a restart (ms)"],
        [[f"{rate:,.0f}", f"{store_mb:.0f}", f"{first_ms:.1f}"]],
    )


if __name__ == "__main__":
    main()
