"""A replay's result: when each job started, the figures that sum it up, and its CSV form."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_workloads.files import atomic_path, spreadsheet_text
from coralq_workloads.table import Workload

_SLOWDOWN_BOUND_S = 10.0
_WIDE_SHARE = 0.25


@dataclass(frozen=True)
class Metrics:
    jobs: int
    mean_wait_s: float
    max_wait_s: float
    wide_mean_wait_s: float | None  # Of jobs that take a quarter of the machine or more, if there are any.
    mean_bounded_slowdown: float
    utilisation: float  # From the first submission to the last end.
    mae_s: float
    underestimated_share: float


@dataclass(frozen=True, eq=False)
class Schedule:
    """Arrays have one entry for each row of `workload.jobs`."""

    workload: Workload
    start_s: NDArray[np.float64]
    estimate_s: NDArray[np.float64]  # What was planned with; under `boost` and `fcfs`, the best guess.

    @property
    def wait_s(self) -> NDArray[np.float64]:
        return self.start_s - np.asarray(self.workload.jobs["submit_s"], np.float64)

    @property
    def end_s(self) -> NDArray[np.float64]:
        return self.start_s + self.workload.clipped_runtime_s

    @property
    def bounded_slowdown(self) -> NDArray[np.float64]:
        runtime = self.workload.clipped_runtime_s
        return np.maximum(1, (self.wait_s + runtime) / np.maximum(runtime, _SLOWDOWN_BOUND_S))

    def metrics(self) -> Metrics:
        jobs, machine = self.workload.jobs, self.workload.processors or 0
        wait, runtime, size = self.wait_s, self.workload.clipped_runtime_s, jobs["processors"].to_numpy()
        wide = size >= _WIDE_SHARE * machine
        span = self.end_s.max() - jobs["submit_s"].min()
        return Metrics(
            jobs=len(jobs),
            mean_wait_s=float(wait.mean()),
            max_wait_s=float(wait.max()),
            wide_mean_wait_s=float(wait[wide].mean()) if wide.any() else None,
            mean_bounded_slowdown=float(self.bounded_slowdown.mean()),
            utilisation=float((runtime * size).sum() / (machine * span)),
            mae_s=float(np.abs(self.estimate_s - runtime).mean()),
            underestimated_share=float((self.estimate_s < runtime).mean()),
        )

    def to_frame(self) -> pd.DataFrame:
        """One row a job."""
        return self.workload.jobs[["job_id", "user", "processors", "request_s", "submit_s"]].assign(
            start_s=self.start_s,
            end_s=self.end_s,
            wait_s=self.wait_s,
            runtime_s=self.workload.clipped_runtime_s,
            estimate_s=self.estimate_s,
        )

    def to_csv(self, path: str | Path) -> None:
        write_csv(self.to_frame(), path)


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write atomically, with users' text guarded against a spreadsheet's formulas."""
    texts = {
        column: table[column].map(spreadsheet_text)
        for column in table.columns
        if table[column].dtype == "str"
    }
    with atomic_path(path) as scratch:
        table.assign(**texts).to_csv(scratch, index=False, float_format="%.15g")
