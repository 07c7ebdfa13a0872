"""What a large array and a refit cost: in a replay, in the daemon's Report, and to other users' hook calls.

    python benchmarks/array_costs.py [replay] [daemon]

The refit needs the `train` extra.
"""

import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from common import cost_of, cpu_seconds, markdown
from coralq_backfill_sim import POLICIES, replay
from coralq_cli.private_daemon import private_daemon
from coralq_predictor import Dcoral, evaluate
from coralq_proto import Client, Job
from coralq_workloads import Workload, synthetic_log
from coralq_workloads.timeline import recorded_events
from daemon_checkouts import ask_hook, cpu_of_family

SIZES = (20_000, 200_000)
HISTORY_JOBS = 300_000  # The most that a refit reads.
_BATCH, _RUNNING, _HOOK_BUDGET_MS = 1000, 500, 50


def array_log(tasks: int) -> Workload:
    runtime_s = np.random.default_rng(0).integers(50, 70, tasks)
    table = {"submit_s": 0, "wait_s": np.arange(tasks) // _RUNNING * 70, "runtime_s": runtime_s}
    return Workload.from_table(table | {"request_s": 3600, "processors": 1, "user": "owner"}, _RUNNING)


def replays() -> None:
    runs: dict[str, Callable[[Workload], object]] = {"`evaluate`": lambda log: evaluate(log, Dcoral())}
    for policy in POLICIES:
        runs[f"`{policy}`"] = partial(lambda name, log: replay(log, name, Dcoral(), window_s=3600), policy)
    rows = []
    for name, run in runs.items():
        run(array_log(1000))  # Loads the kernels.
        small, large = (cpu_seconds(partial(run, array_log(tasks)), 1) for tasks in SIZES)
        rows.append([name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"])
    markdown(["One array, with `dcoral`", *(f"{tasks:,} tasks (CPU s)" for tasks in SIZES), "Ratio"], rows)


@contextmanager
def daemon_in(folder: Path) -> Iterator[Client]:
    settings = folder / "coralq.toml"
    settings.write_text('state = "state"\nhook_socket = "hook.sock"\n')
    with private_daemon("--config", str(settings)) as address, Client(address, timeout_s=300) as client:
        yield client


def report_array(client: Client, tasks: int, kind: str) -> None:
    at_s = time.time() // 3600 * 3600 - 7200
    for first in range(0, tasks, _BATCH):
        jobs = (
            Job(job_id=f"9_{n}", user="owner", request_s=3600, processors=1, submit_s=at_s, array_id="9")
            for n in range(first, min(first + _BATCH, tasks))
        )
        after_s = {"submitted": 0, "started": 1 + first / _BATCH, "finished": 61 + first / _BATCH}[kind]
        client.report([(kind, at_s + after_s, job, 60, "completed") for job in jobs])


@contextmanager
def hook_calls(folder: Path, rows: list[list[str]], name: str) -> Iterator[None]:
    """Another user submits fifty jobs a second during the block."""
    times_ms, stop = [], threading.Event()

    def call() -> None:
        while not stop.wait(0.02):
            times_ms.append(hook_ms(folder, "user1"))

    thread = threading.Thread(target=call)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    share = np.mean(np.array(times_ms) < _HOOK_BUDGET_MS)
    rows.append(
        [
            name,
            f"{len(times_ms):,}",
            *(f"{ms:.1f}" for ms in np.percentile(times_ms, [50, 99])),
            f"{share:.1%}",
        ]
    )


def hook_ms(folder: Path, user: str) -> float:
    began = time.perf_counter()
    ask_hook(folder / "hook.sock", Job(user=user, request_s=3600, processors=8))
    return (time.perf_counter() - began) * 1000


def reports(rows: list[list[str]]) -> None:
    costs_s = []
    for tasks in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            folder, shown = Path(scratch), rows if tasks == max(SIZES) else []
            with (
                daemon_in(folder) as client,
                hook_calls(folder, shown, f"while {tasks:,} tasks are reported"),
            ):
                before_s = cpu_of_family()
                report_array(client, tasks, "submitted")
                report_array(client, _RUNNING, "started")
                cost_s = cpu_of_family() - before_s
            with (
                daemon_in(folder) as client,
                hook_calls(folder, shown, "after a restart, while they start and end"),
            ):
                first_ms, before_s = hook_ms(folder, "owner"), cpu_of_family()
                report_array(client, tasks, "started")
                report_array(client, tasks, "finished")
                costs_s.append(cost_s + cpu_of_family() - before_s)
    row = [*(f"{each:.1f}" for each in costs_s), f"{costs_s[1] / costs_s[0]:.1f}", f"{first_ms:.0f}"]
    markdown(
        [
            *(f"Reporting {tasks:,} tasks (CPU s)" for tasks in SIZES),
            "Ratio",
            "The owner's first hook call (ms)",
        ],
        [row],
    )


def refit(rows: list[list[str]]) -> None:
    from coralq_daemon.learning.records import Order
    from coralq_predictor.learning.schedule import Timing
    from coralq_predictor.model import SHIPPED

    with tempfile.TemporaryDirectory() as scratch, daemon_in(folder := Path(scratch)) as client:
        for events in recorded_events(synthetic_log(HISTORY_JOBS, processors=4096, users=400)):
            client.report(event for event in events if event.kind == "finished")
        began = time.perf_counter()
        with hook_calls(folder, rows, "during a refit"):
            client.refit()
            while client.status().learning == "refitting":
                time.sleep(0.5)
        took_s = time.perf_counter() - began
        if problems := client.status().problems:
            sys.exit(problems[0])
        order = Order(
            store=folder / "state", models=[SHIPPED], timing=Timing(), refit=True, out=folder / "again"
        )
        code = "from coralq_daemon.learning.refit import *; run(Order.model_validate_json(sys.argv[1]))"
        cpu_s, megabytes = cost_of("-c", code, order.model_dump_json())
    row = [f"{HISTORY_JOBS:,}", f"{took_s:.0f}", f"{cpu_s:.0f}", f"{megabytes:,.0f}"]
    markdown(["A refit on so many jobs", "Time (s)", "CPU (s)", "Memory (MB)"], [row])


def main() -> None:
    parts = sys.argv[1:] or ["replay", "daemon"]
    if "replay" in parts:
        replays()
    if "daemon" in parts:
        rows: list[list[str]] = []
        reports(rows)
        refit(rows)
        markdown(
            ["Another user's hook calls", "Calls", "Median (ms)", "99th percentile (ms)", "Under 50 ms"], rows
        )


if __name__ == "__main__":
    main()
