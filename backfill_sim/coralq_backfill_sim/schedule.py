"""A replay's result: when each job started, the figures that sum it up, and its CSV form."""

import heapq
import math
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.files import write_csv
from coralq_workloads.table import Workload

_SLOWDOWN_BOUND_S = 10.0
_WIDE_SHARE = 0.25
_Range = tuple[int, int]  # The first processor, and the one after the last.


@dataclass(frozen=True)
class Metrics:
    jobs: int
    mean_wait_s: float
    max_wait_s: float
    wide_mean_wait_s: float | None  # Of jobs that take a quarter of the machine or more, if there are any.
    mean_bounded_slowdown: float
    utilisation: float  # From the first submission to the last end.
    mae_s: float  # These two are of `Schedule.estimate_s`, which the planners take from the upper bound.
    underestimated_share: float
    p99_wait_s: float = math.nan
    # The mean of their mean waits, over the half of the users who used least. None if the log has no users.
    light_users_mean_wait_s: float | None = None


@dataclass(frozen=True, eq=False)
class Schedule:
    """Arrays have one entry for each row of `workload.jobs`."""

    workload: Workload
    start_s: NDArray[np.float64]
    estimate_s: NDArray[np.float64]  # What was planned with; under `boost` and `fcfs`, the best guess.
    ran_s: NDArray[np.float64] | None = None  # Where some job did not run as long as the log says.
    # The ids of the log's jobs that could never start, by the reason. They are not in `workload`.
    left_out: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def runtime_s(self) -> NDArray[np.float64]:
        return self.workload.clipped_runtime_s if self.ran_s is None else self.ran_s

    @property
    def wait_s(self) -> NDArray[np.float64]:
        return self.start_s - np.asarray(self.workload.jobs["submit_s"], np.float64)

    @property
    def end_s(self) -> NDArray[np.float64]:
        return self.start_s + self.runtime_s

    @property
    def bounded_slowdown(self) -> NDArray[np.float64]:
        return _bounded_slowdown(self.wait_s, self.runtime_s)

    def metrics(self, wide_of: int | None = None) -> Metrics:
        """`wide_of` is another machine's size, to call the same jobs wide as there."""
        jobs, machine = self.workload.jobs, self.workload.processors or 0
        submit, size = jobs["submit_s"].to_numpy(), jobs["processors"].to_numpy()
        wait, runtime = self.start_s - submit, self.runtime_s
        wide = size >= _WIDE_SHARE * (wide_of or machine)
        span = (self.start_s + runtime).max() - submit.min()
        return Metrics(
            jobs=len(jobs),
            mean_wait_s=float(wait.mean()),
            max_wait_s=float(wait.max()),
            wide_mean_wait_s=float(wait[wide].mean()) if wide.any() else None,
            mean_bounded_slowdown=float(_bounded_slowdown(wait, runtime).mean()),
            utilisation=float((runtime * size).sum() / (machine * span)),
            mae_s=float(np.abs(self.estimate_s - runtime).mean()),
            underestimated_share=float((self.estimate_s < runtime).mean()),
            p99_wait_s=float(np.quantile(wait, 0.99)),
            light_users_mean_wait_s=_light_users_mean(self.workload, wait),
        )

    def to_frame(self) -> pd.DataFrame:
        """One row a job."""
        return self.workload.jobs[["job_id", "user", "processors", "request_s", "submit_s"]].assign(
            start_s=self.start_s,
            end_s=self.end_s,
            wait_s=self.wait_s,
            runtime_s=self.runtime_s,
            estimate_s=self.estimate_s,
            name=self.workload.jobs["name"],
        )

    def to_csv(self, path: str | Path) -> None:
        write_csv(self.to_frame(), path)

    def to_evalys(self, path: str | Path) -> None:
        """Write the CSV that evalys reads, which is Batsim's. Jobs take the lowest free processors."""
        jobs, runtime = self.workload.jobs, self.runtime_s
        allocated = [""] * len(jobs)
        for row, ranges in place(self, np.arange(len(jobs))):
            allocated[row] = " ".join(
                f"{low}-{end - 1}" if end - low > 1 else str(low) for low, end in ranges
            )
        table = {
            "job_id": jobs["job_id"],
            "workload_name": Path(self.workload.name).name,
            "submission_time": jobs["submit_s"],
            "requested_number_of_resources": jobs["processors"],
            "requested_time": jobs["request_s"],
            "success": jobs["state"].isin(["completed", ""]).astype(int),
            "starting_time": self.start_s,
            "execution_time": runtime,
            "finish_time": self.end_s,
            "waiting_time": self.wait_s,
            "turnaround_time": self.wait_s + runtime,
            "stretch": (self.wait_s + runtime) / runtime,
            "allocated_resources": allocated,
        }
        write_csv(pd.DataFrame(table), path)


def _bounded_slowdown(wait_s: NDArray[np.float64], runtime_s: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(1, (wait_s + runtime_s) / np.maximum(runtime_s, _SLOWDOWN_BOUND_S))


def light_users(workload: Workload) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Each job's user as a number, and whether each user is among the half who used least.

    Of users who used the same, the name decides, so that the answer is the same for a jittered log.
    """
    users, names = workload.jobs["user"].factorize(sort=True)
    used = np.bincount(users, workload.clipped_runtime_s * workload.jobs["processors"].to_numpy())
    light = np.zeros(len(names), bool)
    light[np.argsort(used, kind="stable")[: len(names) // 2]] = True
    return users, light


def _light_users_mean(workload: Workload, wait_s: NDArray[np.float64]) -> float | None:
    users, light = light_users(workload)
    return float((np.bincount(users, wait_s) / np.bincount(users))[light].mean()) if light.any() else None


def place(schedule: Schedule, rows: NDArray[np.int64]) -> Iterator[tuple[int, list[_Range]]]:
    """Give these jobs numbered processors, for drawing. The simulator itself only counts them."""
    start, end = schedule.start_s, schedule.end_s
    size = schedule.workload.jobs["processors"].to_numpy()
    free = [(0, schedule.workload.processors or 0)]
    running: list[tuple[float, int, list[_Range]]] = []
    # Among jobs that start together, one too short for the clock to tell has left before the others come.
    for row in rows[np.lexsort((end[rows] > start[rows], start[rows]))].tolist():
        while running and running[0][0] <= start[row]:
            for released in heapq.heappop(running)[-1]:
                _release(free, *released)
        taken = _take(free, int(size[row]))
        heapq.heappush(running, (float(end[row]), row, taken))
        yield row, taken


def _take(free: list[_Range], count: int) -> list[_Range]:
    taken = []
    while count:
        low, end = free.pop(0)
        if end - low > count:
            free.insert(0, (low + count, end))
            end = low + count
        taken.append((low, end))
        count -= end - low
    return taken


def _release(free: list[_Range], low: int, end: int) -> None:
    first = last = bisect(free, (low, end))
    if last < len(free) and free[last][0] == end:
        end, last = free[last][1], last + 1
    if first and free[first - 1][1] == low:
        low, first = free[first - 1][0], first - 1
    free[first:last] = [(low, end)]
