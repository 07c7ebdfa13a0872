"""Each kind of daemon call, timed in two checkouts by alternate rounds, so that both meet the same noise.

`daemon_calls.py --beside PYTHON` runs this file once with each interpreter. Each then has a daemon and a
client of its own checkout, so the file may use only what the first release had. Both get the same jobs, with
the fields of that release.
"""

import itertools
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from coralq_cli.private_daemon import private_daemon
from coralq_proto import Client, Job, ReplayScope
from coralq_proto.messages import EventLike

ROUNDS, USERS, JOBS_EACH, BULK = 16, 32, 500, 1000
CALLS_A_ROUND = {
    "`Estimate`": 100,
    "`Estimate`, a user's first after a start": 1,
    "`EstimateBatch` of 100": 3,
    "`Report` of one event": 30,
    "`Report` of 1,000 ends": 1,
    "`Replay` of one event": 60,
    "`Status`": 10,
    "The hooks' socket": 100,
}


class Caller:
    """Half of the users are left alone until their first estimate is timed."""

    def __init__(self) -> None:
        self._numbers, self._chance = itertools.count(), random.Random(0)

    def job(self, user: int | None = None) -> Job:
        number, chance = next(self._numbers), self._chance
        return Job(
            job_id=str(number),
            user=f"user{chance.randrange(USERS // 2) if user is None else user}",
            request_s=chance.choice([600, 3600, 86400]),
            processors=chance.choice([1, 8, 64]),
            submit_s=1.7e9 + 10 * number,
            name=f"step{chance.randrange(8)}",
            account="lab",
            queue="batch",
        )

    def end(self, job: Job) -> EventLike:
        runtime_s = self._chance.randrange(1, 600)
        return "finished", (job.submit_s or 0) + runtime_s, job, runtime_s, "completed"

    def lives(self) -> Iterator[EventLike]:
        while job := self.job():
            yield "submitted", job.submit_s, job, None, ""
            yield "started", job.submit_s, job, None, ""
            yield self.end(job)

    def calls(self, client: Client, scope: ReplayScope, hook: Path) -> dict[str, Callable[[], object]]:
        jobs, idle = [self.job() for _ in range(100)], iter(range(USERS // 2, USERS))
        bulks = iter([[self.end(self.job()) for _ in range(BULK)] for _ in range(ROUNDS)])
        asked, reported, replayed = itertools.cycle(jobs), self.lives(), self.lives()
        client.estimate_batch([self.job(user) for user in range(USERS // 2)])
        calls: list[Callable[[], object]] = [
            lambda: client.estimate(next(asked)),
            lambda: client.estimate(self.job(next(idle))),
            lambda: client.estimate_batch(jobs),
            lambda: client.report([next(reported)]),
            lambda: client.report(next(bulks)),
            lambda: scope.process([next(replayed)]),
            client.status,
            lambda: ask_hook(hook, next(asked)),
        ]
        return dict(zip(CALLS_A_ROUND, calls, strict=True))


def ask_hook(path: Path, job: Job) -> None:
    line = f"coralq1\tscheduler=slurm\tuser={job.user}\tprocessors=8\tlimit_min=60\tname={job.name}\n"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(line.encode())
        if b"mark=" not in b"".join(iter(lambda: connection.recv(512), b"")):
            sys.exit("The hook got no estimate.")


def cpu_of_family() -> float:
    """The CPU seconds of this process and of its children, which a busy machine does not inflate much."""
    children = [
        pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()
    ]
    threads = (file for pid in children for file in Path("/proc", pid, "task").glob("*/schedstat"))
    return time.process_time() + sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def serve_rounds() -> None:
    """For each name on standard input, make a round's calls, and print a call's median and CPU seconds."""
    caller = Caller()
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "coralq.toml")
        settings.write_text('state = "state"\nhook_socket = "hook.sock"\n')
        with private_daemon("--config", str(settings)) as address, Client(address, timeout_s=120) as client:
            for _ in range(JOBS_EACH // 25):
                client.report(caller.end(caller.job(user)) for _ in range(25) for user in range(USERS))
            lives = caller.lives()
            for _ in range(10):  # As many scored jobs as `Status` ever covers.
                client.report(itertools.islice(lives, 3000))
        with private_daemon("--config", str(settings)) as address, Client(address, timeout_s=120) as client:  # noqa: SIM117
            with client.replay() as scope:
                calls = caller.calls(client, scope, Path(folder, "hook.sock"))
                print(flush=True)
                for name in map(str.strip, sys.stdin):
                    times, before_s = [], cpu_of_family()
                    for _ in range(CALLS_A_ROUND[name]):
                        began = time.perf_counter()
                        calls[name]()
                        times.append(time.perf_counter() - began)
                    print(json.dumps([median(times), (cpu_of_family() - before_s) / len(times)]), flush=True)


def compare_with(python: str) -> None:
    from common import markdown

    def run_round(worker: "subprocess.Popen[str]", name: str | None) -> list[float]:
        assert worker.stdin and worker.stdout
        if name:
            print(name, file=worker.stdin, flush=True)
        if not (line := worker.stdout.readline()):
            sys.exit(f"{worker.args!r} failed.")
        return list(json.loads(line)) if name else []

    with ExitStack() as stack:
        here, other = workers = [
            stack.enter_context(
                subprocess.Popen([each, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            for each in (sys.executable, python)
        ]
        for worker in workers:
            run_round(worker, None)
        rounds: dict[str, list[tuple[list[float], list[float]]]] = {name: [] for name in CALLS_A_ROUND}
        for number, name in itertools.product(range(ROUNDS), CALLS_A_ROUND):
            found = {worker: run_round(worker, name) for worker in workers[:: 1 if number % 2 else -1]}
            rounds[name].append((found[here], found[other]))
    rows = [
        [
            name,
            *(f"{median(pair[side][0] for pair in pairs) * 1000:.2f}" for side in (1, 0)),
            *(f"{median(ours[kind] / theirs[kind] for ours, theirs in pairs):.2f}" for kind in (0, 1)),
        ]
        for name, pairs in rounds.items()
    ]
    markdown(["Call", "There (ms)", "Here (ms)", "Time, here ÷ there", "CPU, here ÷ there"], rows)


if __name__ == "__main__":
    serve_rounds()
