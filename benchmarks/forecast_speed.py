"""What a forecast of 10,000 waiting jobs on 1,000 nodes costs, and an estimate's round trip meanwhile.

    python benchmarks/forecast_speed.py

The daemon and its child are the real ones. The queue is made up and handed to them as the follower would,
and a script stands in for scontrol.
"""

import multiprocessing
import os
import random
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from common import markdown
from coralq_daemon.daemon import running
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.settings import Settings
from coralq_proto import Client, Job
from coralq_proto.v1.runtime_pb2 import StatusResponse

NODES, CPUS, WAITING, USERS, PASSES = 1000, 64, 10_000, 300, 3
SITE = {
    "config": "ClusterName = made-up\nSLURM_VERSION = 24.11.0\nSelectType = select/cons_tres\n"
    "SelectTypeParameters = CR_CORE_MEMORY\nSchedulerType = sched/backfill\n"
    "PriorityType = priority/multifactor\nPriorityWeightFairShare = 100000\nPriorityWeightAge = 10000\n",
    "nodes": "".join(
        f"NodeName=n{node} CPUTot={CPUS} RealMemory=256000 State=MIXED\n" for node in range(NODES)
    ),
    "partitions": f"PartitionName=all Default=YES Nodes=n[0-{NODES - 1}] State=UP\n",
    "reservations": "No reservations in the system\n",
}


def made_up_queue(now_s: int) -> list[QueuedJob]:
    """A full machine, and bursts of like jobs that have waited for up to two days."""
    rng, jobs, node = random.Random(0), list[QueuedJob](), 0

    def add(user: int, cpus: int, minutes: int, ago_s: int, **fields: object) -> None:
        job = QueuedJob(
            len(jobs) + 1, f"app{user}", "PENDING", "Priority", user, f"user{user}", partition="all"
        )
        job.cpus, job.num_nodes, job.memory, job.time_limit = cpus, -(-cpus // CPUS), 2000 * cpus, minutes
        job.submit_time, job.priority = now_s - ago_s, 1000 + 300 * user + ago_s // 60
        vars(job).update(fields)
        jobs.append(job)

    def shape() -> tuple[int, int, int]:
        return (
            rng.randrange(USERS),
            rng.choice([8, 16, 32, 64, 64, 256, 512]),
            rng.choice([60, 240, 720, 1440]),
        )

    while node < NODES:
        user, cpus, minutes = shape()
        last, ran_s = min(node + max(cpus // CPUS, 1), NODES) - 1, rng.randrange(60 * minutes)
        for _ in range(max(CPUS // cpus, 1)):
            where = {"allocated_nodes": f"n[{node}-{last}]", "start_time": now_s - ran_s}
            add(user, min(cpus, CPUS * (last - node + 1)), minutes, ran_s + 600, state="RUNNING", **where)
        node = last + 1
    most = len(jobs) + WAITING
    while len(jobs) < most:
        kind, ago_s = shape(), rng.randrange(2 * 86400)
        for _ in range(min(rng.choice([1, 1, 1, 2, 5, 20]), most - len(jobs))):
            add(*kind, ago_s)
    return jobs


def serve(settings: Settings, orders: Connection) -> None:
    jobs = made_up_queue(int(time.time()))
    with running(settings) as core, core.forecasts.running(core.problems):
        orders.send("ready")
        while orders.recv():
            core.forecasts.offer(jobs, time.time())


def round_trips(client: Client, over: Callable[[StatusResponse], bool]) -> list[float]:
    job, times_ms = Job(user="user1", request_s=3600, processors=8), []
    while not over(status := client.status()):
        if status.problems:
            raise SystemExit(status.problems[0])
        for _ in range(20):
            began = time.perf_counter()
            client.estimate(job)
            times_ms.append(1000 * (time.perf_counter() - began))
            time.sleep(0.01)
    return times_ms


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in SITE.items():
            Path(folder, name).write_text(text)
        Path(folder, "scontrol").write_text(f'#!/bin/sh\nfor last; do :; done\nexec cat "{folder}/$last"\n')
        Path(folder, "scontrol").chmod(0o755)
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
        settings, (orders, theirs) = Settings(listen=(f"unix:{folder}/socket",)), multiprocessing.Pipe()
        daemon = multiprocessing.get_context("spawn").Process(
            target=serve, args=(settings, theirs), daemon=True
        )
        daemon.start()
        orders.recv()
        idle, busy, costs_s = list[float](), list[float](), [0.0]
        with Client(settings.addresses[0]) as client:
            for number in range(PASSES + 1):
                orders.send(True)
                meanwhile = round_trips(client, lambda status: status.forecast_cpu_s != costs_s[-1])
                costs_s.append(client.status().forecast_cpu_s)
                if number:  # The first also loads the libraries and the history.
                    busy += meanwhile
                    until_s = client.status().uptime_s + 5
                    idle += round_trips(client, lambda status, until_s=until_s: status.uptime_s > until_s)  # type: ignore[misc]
        orders.send(False)
        daemon.join()
    cost_s, interval_s = max(costs_s[2:]), settings.follow.interval
    rows = [["A whole forecast, in CPU seconds, beside a follower's interval", cost_s, interval_s]]
    for label, level in (("median", 50), ("99th percentile", 99)):
        pair = (np.percentile(busy, level), np.percentile(idle, level))
        rows.append([f"An estimate's {label} round trip meanwhile, in ms, beside its usual", *pair])
    cells = [[str(label), *(f"{each:.2f}" for each in (a, b, a / b))] for label, a, b in rows]  # type: ignore[operator]
    markdown(["With 10,000 waiting jobs on 1,000 nodes", "Measured", "Beside", "Ratio"], cells)


if __name__ == "__main__":
    main()
