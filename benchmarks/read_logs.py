"""How fast large logs are read, beside pandas.read_csv on the same file, and in how much memory.

    python benchmarks/read_logs.py

Each reading runs in a process of its own. Times are CPU seconds after the imports, the least of five.
"""

import multiprocessing
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from common import cpu_seconds, markdown
from coralq_workloads import Workload, read_log, write_swf
from coralq_workloads.readers.parsed import SACCT_FIELDS

T = TypeVar("T")
ROWS, REPEATS = 1_000_000, 5
PANDAS_OPTIONS: dict[str, dict[str, Any]] = {
    "SWF": {"sep": r"\s+", "comment": ";", "header": None},
    "sacct -P": {"sep": "|"},
    "sacct -P, 8 columns": {"sep": "|"},
}
_FEWEST_FIELDS = ["JobID", "User", "Submit", "Start", "Elapsed", "Timelimit", "NCPUS", "State"]


def made_up_jobs(rows: int) -> pd.DataFrame:
    """A job every half minute, of which 3% never start. Runtimes are spread so that few of them repeat."""
    random = np.random.default_rng(0)
    request_s = random.choice([3600, 14_400, 86_400, 259_200], rows)
    user = pd.Series(random.integers(500, size=rows)).astype("str")
    return pd.DataFrame(
        {
            "job_id": np.arange(rows) + 5_000_000,
            "user": "user" + user,
            "account": "lab" + user.str[:2],
            "name": "run-" + pd.Series(random.integers(50_000, size=rows)).astype("str"),
            "queue": random.choice(["cpu", "gpu", "long"], rows),
            "submit_s": np.cumsum(random.integers(60, size=rows)),
            "wait_s": random.exponential(3000, rows).astype(int),
            "runtime_s": random.integers(1, request_s) * (random.random(rows) > 0.03),
            "request_s": request_s,
            "processors": 2 ** random.integers(9, size=rows),
        }
    )


def as_sacct(jobs: pd.DataFrame) -> pd.DataFrame:
    def date(seconds: "pd.Series[int]") -> Any:
        return np.datetime_as_string(np.datetime64("2024-01-01T00:00:00") + seconds.to_numpy())

    def clock(seconds: "pd.Series[int]") -> list[str]:
        days = [f"{day}-" if day else "" for day in seconds // 86_400]
        return [day + moment[-8:] for day, moment in zip(days, date(seconds), strict=True)]

    start_s, size = jobs["submit_s"] + jobs["wait_s"], jobs["processors"].astype("str")
    columns = {
        "JobID": jobs["job_id"],
        "User": jobs["user"],
        "Account": jobs["account"],
        "Partition": jobs["queue"],
        "Submit": date(jobs["submit_s"]),
        "Eligible": date(jobs["submit_s"]),
        "Start": date(start_s),
        "End": date(start_s + jobs["runtime_s"]),
        "Elapsed": clock(jobs["runtime_s"]),
        "Timelimit": clock(jobs["request_s"]),
        "ReqCPUS": size,
        "AllocCPUS": size,
        "NCPUS": size,
        "NNodes": 1 + jobs["processors"] // 64,
        "AllocTRES": "billing=" + size + ",cpu=" + size + ",mem=4000M,node=1",
        "ReqNodes": 1 + jobs["processors"] // 64,
        "ReqTRES": "billing=" + size + ",cpu=" + size + ",mem=4000M,node=1",
        "QOS": "normal",
        "Reservation": "",
        "Comment": "",
        "Constraints": "",
        "NodeList": "n" + (jobs["job_id"] % 997).astype("str"),
        "Priority": jobs["wait_s"] * 7,
        "State": "COMPLETED",
        "JobName": jobs["name"],
    }
    export = pd.DataFrame(columns)
    export.loc[jobs["runtime_s"] == 0, ["State", "Start"]] = ["CANCELLED by 1001", "None"]
    return export


def write_log(kind: str, rows: int, path: Path) -> None:
    if kind == "SWF":
        write_swf(Workload.from_table(made_up_jobs(rows), 4096), path)
    else:
        fields = SACCT_FIELDS.split(",") if kind == "sacct -P" else _FEWEST_FIELDS
        as_sacct(made_up_jobs(rows))[fields].to_csv(path, sep="|", index=False)


def time_coralq(path: Path, rows: int) -> tuple[float, float]:
    """Seconds, and the whole process's peak memory in MB after one reading."""
    if (jobs := len(read_log(path))) < 0.96 * rows:
        sys.exit(f"{path}: only {jobs:,} of {rows:,} jobs are usable.")
    # getrusage would also count the process that started this one.
    peak_kb = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return cpu_seconds(lambda: read_log(path), REPEATS), peak_kb / 1024


def time_pandas(path: Path, kind: str) -> float:
    return cpu_seconds(lambda: pd.read_csv(path, **PANDAS_OPTIONS[kind]), REPEATS)


def apart(work: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def main() -> None:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        for kind in PANDAS_OPTIONS:
            print(f"Reading {kind}", file=sys.stderr)
            apart(write_log, kind, ROWS // 10, small)
            apart(write_log, kind, ROWS, large)
            small_s, _ = apart(time_coralq, small, ROWS // 10)
            large_s, memory_mb = apart(time_coralq, large, ROWS)
            pandas_s = apart(time_pandas, large, kind)
            figures = (large_s, pandas_s, large_s / pandas_s, large_s / small_s)
            size = f"{large.stat().st_size / 1e6:.0f}"
            table.append([kind, size, *(f"{figure:.2f}" for figure in figures), f"{memory_mb:.0f}"])
    headers = ["File (MB)", "CoralQ (s)", "pandas (s)", "÷ pandas", "÷ a tenth of the rows", "Memory (MB)"]
    markdown(["A million rows", *headers], table)


if __name__ == "__main__":
    main()
