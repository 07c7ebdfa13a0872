"""A made-up site and its day of jobs, played on a `FastCluster`. benchmarks/slurm_days/ has examples."""

import math
import random
import shlex
import time
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from coralq_deploy.fast_cluster import FastCluster

_USUAL_LIMITS_MIN = (5, 10, 15, 30, 60, 120, 240, 480, 720, 1440)


@dataclass(frozen=True)
class JobStream:
    """Bursts of like jobs that arrive at random. Each user repeats two applications, with padded limits."""

    bursts_per_hour: float
    options: Sequence[str]  # For sbatch. An application keeps to one of them.
    burst_sizes: Sequence[int] = (1,)
    median_min: float = 25
    max_limit_min: int = 480
    from_hour: float = 0
    until_hour: float = math.inf
    failing: float = 0.1  # The share of bursts whose jobs fail at once.
    impatient: float = 0.0  # The share of bursts whose jobs are cancelled if they wait for long.


@dataclass(frozen=True)
class PlannedReservation:
    name: str
    hour: float
    minutes: int
    options: str  # For `scontrol create reservation`.


@dataclass(frozen=True, order=True)
class PlannedJob:
    submit_s: float
    user: str
    options: tuple[str, ...]
    run_s: float
    exit_code: int
    patience_s: float  # It is cancelled if it still waits then.


@dataclass(frozen=True)
class Scenario:
    """Users are dealt to `accounts` in turn. `nodes` maps a prefix to a count and slurm.conf's options."""

    seed: int
    hours: float
    users: int
    accounts: Sequence[str]
    nodes: Mapping[str, tuple[int, str]]
    partitions: Mapping[str, str]
    streams: Sequence[JobStream]
    accounting: Sequence[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    reservations: Sequence[PlannedReservation] = ()
    speed: float = 60

    @classmethod
    def read(cls, path: Path) -> Self:
        values = tomllib.loads(path.read_text())
        values["streams"] = [JobStream(**stream) for stream in values["streams"]]
        values["reservations"] = [PlannedReservation(**one) for one in values.get("reservations", [])]
        return cls(**values)

    def user_names(self) -> list[str]:
        return [f"user{number:02}" for number in range(self.users)]

    def cluster(self, *, hooks: bool = False) -> FastCluster:
        nodes = {
            f"{prefix}{number:02}": options
            for prefix, (count, options) in self.nodes.items()
            for number in range(1, count + 1)
        }
        users = {
            name: f"account={self.accounts[number % len(self.accounts)]} fairshare={1 + number % 3}"
            for number, name in enumerate(self.user_names())
        }
        return FastCluster(
            nodes,
            self.partitions,
            users,
            accounting=self.accounting,
            settings=self.settings,
            speed=self.speed,
            hooks=hooks,
        )

    def jobs(self) -> list[PlannedJob]:
        """The same jobs every time, in order of submission."""
        return sorted(job for number in range(len(self.streams)) for job in self._jobs_of(number))

    def _jobs_of(self, number: int) -> list[PlannedJob]:
        stream, names = self.streams[number], self.user_names()
        rng = random.Random(f"{self.seed} {number}")
        activity = [1 / (rank + 2) for rank in range(self.users)]
        from_s, until_s = stream.from_hour * 3600, min(stream.until_hour, self.hours) * 3600
        jobs = []
        for _ in range(round(stream.bursts_per_hour * (until_s - from_s) / 3600)):
            burst_s, user = rng.uniform(from_s, until_s), rng.choices(names, activity)[0]
            name = f"app{number}{rng.choice('ab')}"
            habit = random.Random(f"{self.seed} {user} {name}")
            typical_min = min(stream.median_min * habit.lognormvariate(0, 0.6), stream.max_limit_min / 2)
            padded_min = typical_min * habit.uniform(1.5, 5)
            limit_min = min([stream.max_limit_min, *(m for m in _USUAL_LIMITS_MIN if m >= padded_min)])
            options = (
                f"--job-name={name}",
                f"--time={limit_min}",
                *shlex.split(habit.choice(stream.options)),
            )
            fails = rng.random() < stream.failing
            patience_s = rng.uniform(300, 3600) if rng.random() < stream.impatient else math.inf
            for position in range(rng.choice(stream.burst_sizes)):
                usual_min = min(typical_min * rng.lognormvariate(0, 0.3), 0.9 * limit_min)
                run_s = 60 * (rng.uniform(0.3, 2) if fails else usual_min)
                jobs.append(PlannedJob(burst_s + 8 * position, user, options, run_s, int(fails), patience_s))
        return jobs

    def play(
        self, cluster: FastCluster, observe: Callable[[], object] | None = None, every_s: float = 3600
    ) -> float:
        """Submit the jobs on time, and wait until they have ended, for at most `hours` more.

        `observe` is called every `every_s`, and holds up submissions while it runs. Returns the most that
        a submission was late, in the cluster's seconds: minutes mean a machine too busy for `speed`.
        """
        begin_s = cluster.now()
        for reservation in self.reservations:
            start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(begin_s + reservation.hour * 3600))
            cluster.run(
                *("scontrol", "create", "reservation", f"ReservationName={reservation.name}"),
                *(f"StartTime={start}", f"Duration={reservation.minutes}", *reservation.options.split()),
            )
        waiting = self.jobs()[::-1]
        cancel_s: dict[int, float] = {}
        observe_s, lag_s = every_s, 0.0
        while (now_s := cluster.now() - begin_s) < 2 * self.hours * 3600:
            if waiting and waiting[-1].submit_s <= now_s:
                job = waiting.pop()
                job_id = cluster.submit(*job.options, user=job.user, run_s=job.run_s, exit_code=job.exit_code)
                lag_s = max(lag_s, cluster.now() - begin_s - job.submit_s)
                if job.patience_s < math.inf:
                    cancel_s[job_id] = job.submit_s + job.patience_s
            elif overdue := [job_id for job_id, time_s in cancel_s.items() if time_s <= now_s]:
                cluster.run("scancel", "--state=PENDING", *overdue, check=False)
                cancel_s = {job_id: time_s for job_id, time_s in cancel_s.items() if time_s > now_s}
            elif observe and observe_s <= now_s:
                observe()
                observe_s += every_s
            elif waiting or cluster.run("squeue", "--noheader", "--all").stdout:
                next_s = waiting[-1].submit_s if waiting else now_s + 120
                cluster.sleep_until(
                    begin_s + min(next_s, observe_s if observe else next_s, *cancel_s.values())
                )
            else:
                break
        cluster.sleep_until(cluster.now() + 120)  # The last records are on their way to the database.
        return lag_s
