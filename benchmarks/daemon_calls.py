"""An estimate's round trip against an empty gRPC call, a replay through the daemon, and 32 clients at once.

    python benchmarks/daemon_calls.py
    python benchmarks/daemon_calls.py --beside ../other/.venv/bin/python

The second times each kind of call here and in another checkout. See `daemon_checkouts.py`.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event

import grpc
import numpy as np

from common import markdown
from coralq_backfill_sim import replay
from coralq_cli.private_daemon import private_daemon
from coralq_predictor import Dcoral
from coralq_proto import Client, DaemonError, Job
from coralq_proto.channel import open_channel
from coralq_proto.messages import job_message
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceStub
from coralq_workloads import Workload, synthetic_log
from coralq_workloads.timeline import recorded_events
from daemon_checkouts import compare_with, cpu_of_family

ROUND_TRIPS, CLIENTS, CALLS = 5000, 32, 100_000
_CALLS_A_ROUND = 250  # The callers alternate, so that all meet the same noise.


def serve_nothing(address: str, ready: Event) -> None:
    """A server of the same kind whose one method takes and returns no bytes."""
    server = grpc.server(ThreadPoolExecutor(24))
    echo: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(lambda data, _: data)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", {"Empty": echo})])
    server.add_insecure_port(address)
    server.start()
    ready.set()
    server.wait_for_termination()


def round_trips(callers: dict[str, Callable[[int], object]]) -> None:
    times: dict[str, list[float]] = {name: [] for name in callers}
    cpu_s = dict.fromkeys(callers, 0.0)
    for first in range(0, ROUND_TRIPS, _CALLS_A_ROUND):
        for name, call in callers.items():
            before_s = cpu_of_family()
            for number in range(first, first + _CALLS_A_ROUND):
                began = time.perf_counter()
                call(number)
                times[name].append((time.perf_counter() - began) * 1000)
            cpu_s[name] += cpu_of_family() - before_s
    empty = np.median(next(iter(times.values())))
    rows = [
        [
            name,
            *(f"{value:.2f}" for value in (np.median(ms), np.percentile(ms, 99), np.median(ms) / empty)),
            f"{cpu_s[name] / ROUND_TRIPS * 1000:.2f}",
        ]
        for name, ms in times.items()
    ]
    markdown(["Call", "Median (ms)", "99th percentile (ms)", "Median ÷ empty call's", "CPU (ms)"], rows)


def replays(client: Client, log: Workload) -> None:
    replay(synthetic_log(100), "easy", Dcoral())  # Loads the kernels.
    rows, starts = [], []
    with client.replay() as scope:
        for place, estimator in (("In process", Dcoral()), ("In the daemon", scope)):
            began, before_s = time.perf_counter(), cpu_of_family()
            starts.append(replay(log, "easy", estimator).start_s)
            rows.append([place, f"{time.perf_counter() - began:.1f}", f"{cpu_of_family() - before_s:.1f}"])
    if not np.array_equal(starts[0], starts[1]):
        sys.exit("The replay through the daemon gave another schedule.")
    markdown(["Where the replay's estimator runs", "Time (s)", "CPU (s)"], rows)


def crowd(address: str, jobs: list[Job]) -> None:
    def one_client(client_number: int) -> Counter[str]:
        errors: Counter[str] = Counter()
        with Client(address) as client:
            for number in range(client_number, CALLS, CLIENTS):
                job = jobs[number % len(jobs)]
                try:
                    if number // CLIENTS % 10:
                        client.estimate(job)
                    else:
                        ended = Job(job_id=f"new{number}", user=job.user, request_s=3600, processors=1)
                        client.finished(ended, runtime_s=60)
                except DaemonError as error:
                    errors[error.code.name] += 1
        return errors

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        errors = sum(pool.map(one_client, range(CLIENTS)), Counter[str]())
    rate = CALLS / (time.perf_counter() - began)
    row = [str(CLIENTS), f"{CALLS:,}", str(dict(errors) or 0), f"{rate:,.0f}"]
    markdown(["Clients", "Calls (a tenth are reports)", "Errors", "Calls a second"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", metavar="PYTHON", help="the interpreter of another checkout")
    if other := parser.parse_args().beside:
        compare_with(other)
        return
    log, processes = synthetic_log(40_000), multiprocessing.get_context("spawn")
    samples = log.jobs.tail(1000)[["user", "request_s", "processors"]].to_numpy().tolist()
    jobs = [Job(user=user, request_s=request_s, processors=size) for user, request_s, size in samples]
    with tempfile.TemporaryDirectory() as folder, private_daemon("--state", folder) as address:
        bare_address, ready = f"unix:{folder}/bare.sock", processes.Event()
        processes.Process(target=serve_nothing, args=(bare_address, ready), daemon=True).start()
        if not ready.wait(120):
            sys.exit("The bare server did not start.")
        with Client(address) as client, open_channel(address) as own, open_channel(bare_address) as bare:
            for events in recorded_events(log):
                client.report(event for event in events if event.kind == "finished")
            stub, requests = RuntimeServiceStub(own), [pb.EstimateRequest(job=job_message(j)) for j in jobs]
            empty: grpc.UnaryUnaryMultiCallable[bytes, bytes] = bare.unary_unary("/Bare/Empty")
            round_trips(
                {
                    "Empty call to a bare server": lambda _: empty(b"", timeout=10),
                    "`Estimate`": lambda n: stub.Estimate(requests[n % len(jobs)], timeout=10),
                    "`Client.estimate`": lambda n: client.estimate(jobs[n % len(jobs)]),
                }
            )
            replays(client, log)
        crowd(address, jobs)


if __name__ == "__main__":
    main()
