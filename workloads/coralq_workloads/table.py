"""The job table, and the one rule for which jobs are usable."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, option
from coralq_workloads.estimator import Job
from coralq_workloads.limits import MAX_DURATION_S, MAX_PROCESSORS, MAX_TIME_S

# Every log has these. A number that is not known is NaN.
TEXT_COLUMNS = ("job_id", "user", "name", "account", "queue", "state")
NUMBER_COLUMNS = ("submit_s", "wait_s", "runtime_s", "request_s", "processors")
# The rest of `Job`, and what the scheduler gave the job, each with the value that stands for unknown.
DETAILS: dict[str, str | int | float] = {
    **{name: unknown for name, unknown in Job._field_defaults.items() if name not in TEXT_COLUMNS},
    "allocated_cpus": 0,
    "allocated_nodes": 0,
    "node_list": "",
    "nice": 0,
    "preempted": 0,
}
REQUIRED_COLUMNS = ("submit_s", "runtime_s", "request_s", "processors")
DATED_FROM_S = 1e8  # A time before 1973 counts from the start of its log.

DROP_REASONS = {
    "malformed": "the row could not be read",
    "other_partition": "in a partition that was not asked for",
    "outside_dates": "outside the dates asked for",
    "no_submit_time": "no submission time",
    "no_runtime": "never ran, or no runtime recorded",
    "no_request": "no requested time",
    "no_size": "no processors, or none of the kind that is counted",
    "too_large": "larger than the machine",
}
SKIP_REASONS = {
    "step": "a step of a job",
    "unfinished": "still waiting or running",
    "requeued": "a run that was followed by another",
    "duplicate": "the same job again",
    "other_record": "a PBS record that ends no job",
}
UNITS = {"cpus": "processors", "allocated": "processors", "nodes": "nodes", "gpus": "GPUs"}
_CURES = {
    "no_request": "CoralQ corrects users' requested times, so it needs a log that records the requests. "
    f"Where jobs ran under a partition's limit, give that with {option('default_request_s')}.",
    "too_large": f"Give the machine's real size with {option('processors')}.",
    "no_submit_time": "Old jobcomp logs do not record submissions; export the jobs with sacct instead.",
    "no_size": f"Count something else with {option('size')}.",
}


@dataclass(frozen=True, eq=False)
class Workload:
    """A log's usable jobs in order of submission, and an account of the rest.

    `jobs` has the columns `submit_s`, `wait_s` (NaN when unrecorded), `runtime_s` (unclipped), `request_s`
    and `processors`, and the text columns `job_id`, `user`, `name`, `account`, `queue` and `state`. It also
    has the other fields of `Job`, and `allocated_cpus`, `allocated_nodes`, `node_list`, `nice` and
    `preempted`, which are empty or zero where unknown.
    Build one with `read_log`, `synthetic_log` or `Workload.from_table`.
    """

    jobs: pd.DataFrame
    processors: int | None = None  # The machine's size, where known.
    name: str = "table"
    format: str = "table"
    dropped: Mapping[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    credit: str = ""
    synthetic: bool = False
    epoch_s: float = 0.0  # The Unix time at which `submit_s` is zero.
    skipped: Mapping[str, int] = field(default_factory=dict)  # Rows that are no further finished job.
    size: str = "cpus"  # What `processors` counts: a key of UNITS.
    processors_inferred: bool = False  # From the peak in use.
    timezone: str = ""  # The site's, where known.
    # Jobs that lack nothing but a runtime, such as waiting and running ones, in the columns of `jobs`.
    # A running one has its `wait_s`.
    unfinished: pd.DataFrame = field(default_factory=lambda: _no_jobs())
    # Jobs that were cancelled while they waited, likewise. `wait_s` runs until then, and `runtime_s` is zero.
    unstarted: pd.DataFrame = field(default_factory=lambda: _no_jobs())

    def __post_init__(self) -> None:
        for name in ("jobs", "unfinished", "unstarted"):
            object.__setattr__(self, name, _with_all_details(getattr(self, name)))

    @classmethod
    def from_table(
        cls, table: pd.DataFrame | Mapping[str, Any], processors: int | None = None, name: str = "table"
    ) -> "Workload":
        """Keep a table's usable jobs, and count the others under the first reason that applies."""
        if processors is not None and not 1 <= processors <= MAX_PROCESSORS:
            raise CoralQError(f"{name}: a machine cannot have {processors} processors.")
        jobs = _with_all_columns(pd.DataFrame(table), name)
        checks = {
            "no_submit_time": jobs["submit_s"].between(0, MAX_TIME_S),
            "no_runtime": jobs["runtime_s"].between(0, MAX_DURATION_S, inclusive="right"),
            "no_request": jobs["request_s"].between(0, MAX_DURATION_S, inclusive="right"),
            "no_size": jobs["processors"].between(0, MAX_PROCESSORS, inclusive="right"),
            "too_large": jobs["processors"] <= (processors or MAX_PROCESSORS),
        }
        passed = {reason: passes.to_numpy() for reason, passes in checks.items()}
        waiting = (jobs["state"] == "unfinished").to_numpy()
        usable, dropped = ~waiting, {}
        for reason, passes in passed.items():
            if count := int(np.count_nonzero(usable & ~passes)):
                dropped[reason] = count
            usable &= passes
        runtime_s = jobs["runtime_s"].to_numpy()
        unfinished = waiting | ~(runtime_s >= 0)
        unstarted = ~(runtime_s > 0) & (jobs["state"] == "cancelled").to_numpy()
        for reason in passed.keys() - {"no_runtime"}:
            unfinished &= passed[reason]
            unstarted &= passed[reason]
        return cls(
            _in_order(jobs, usable),
            processors,
            name,
            dropped=dropped,
            skipped={"unfinished": int(waiting.sum())} if waiting.any() else {},
            unfinished=_in_order(jobs, unfinished).assign(runtime_s=np.nan, state=""),
            unstarted=_in_order(jobs, unstarted).assign(runtime_s=0.0),
        )

    def __len__(self) -> int:
        return len(self.jobs)

    @property
    def clipped_runtime_s(self) -> NDArray[np.float64]:
        """Runtimes cut at the request, as replay and scoring use them."""
        runtime_s, request_s = (self.jobs[name].to_numpy(float) for name in ("runtime_s", "request_s"))
        return np.asarray(np.minimum(runtime_s, request_s))

    @property
    def unit(self) -> str:
        """The word for what `processors` counts."""
        return UNITS[self.size]

    def local_time(self, time_s: float) -> datetime | None:
        """The site's wall clock at a time of the log, or None when the log has no dates."""
        unix_s = self.epoch_s + time_s
        if not DATED_FROM_S <= unix_s <= MAX_TIME_S:
            return None
        return datetime.fromtimestamp(unix_s, ZoneInfo(self.timezone) if self.timezone else None)

    def head(self, count: int) -> "Workload":
        """The first `count` jobs, and the unfinished and unstarted ones among them."""
        jobs = self.jobs.head(count)
        last_s = jobs["submit_s"].max() if count < len(self) else np.inf
        unfinished, unstarted = (
            each[each["submit_s"] <= last_s] for each in (self.unfinished, self.unstarted)
        )
        return replace(self, jobs=jobs, unfinished=unfinished, unstarted=unstarted)

    def since(self, time_s: float) -> "Workload":
        """The jobs that were submitted from then on, with the unfinished and unstarted ones."""
        tables = {name: getattr(self, name) for name in ("jobs", "unfinished", "unstarted")}
        kept = {
            name: each[each["submit_s"] >= time_s].reset_index(drop=True) for name, each in tables.items()
        }
        return replace(self, **kept)

    def require_jobs(self) -> None:
        """Refuse a log with no usable job, and say what became of its rows."""
        if len(self):
            return
        counts = {**self.dropped, **self.skipped}
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
        main = max(_CURES, key=lambda reason: counts.get(reason, 0))
        cure = _CURES[main] if main in counts else "Check it with `coralq inspect`."
        raise CoralQError(f"{self.name}: no usable job (left out: {reasons or 'nothing'}). {cure}")


def _in_order(jobs: pd.DataFrame, chosen: NDArray[np.bool_]) -> pd.DataFrame:
    # A column at a time, because a mask copies text in runs, and `jobs[chosen]` would copy it cell by cell.
    rows = chosen if chosen.any() else slice(0)
    jobs = pd.DataFrame({name: column.array[rows] for name, column in jobs.items()}, copy=False)
    if not jobs["submit_s"].is_monotonic_increasing:
        jobs = jobs.sort_values("submit_s", kind="stable", ignore_index=True)
    jobs["processors"] = np.ceil(jobs["processors"]).astype(np.int64)
    jobs["wait_s"] = jobs["wait_s"].where(jobs["wait_s"].between(0, MAX_DURATION_S))
    return jobs


def _no_jobs() -> pd.DataFrame:
    return _in_order(_with_all_columns(pd.DataFrame(columns=REQUIRED_COLUMNS), ""), np.zeros(0, bool))


def _with_all_columns(table: pd.DataFrame, name: str) -> pd.DataFrame:
    if missing := [column for column in REQUIRED_COLUMNS if column not in table]:
        raise CoralQError(f"{name}: the table lacks the columns {', '.join(missing)}.")
    table = table.reset_index(drop=True)
    defaults: dict[str, Any] = {"job_id": table.index + 1, "wait_s": np.nan}
    table = table.assign(
        **{column: defaults.get(column, "") for column in (*TEXT_COLUMNS, "wait_s") if column not in table}
    )
    texts = {column: table[column].astype("str").fillna("") for column in TEXT_COLUMNS}
    numbers = {column: _floats(table[column]) for column in NUMBER_COLUMNS}
    details = {column: _detail(table[column], column) for column in DETAILS if column in table}
    return pd.DataFrame(texts | numbers | details, copy=False)


def _detail(values: "pd.Series[Any]", column: str) -> "pd.Series[Any]":
    if isinstance(DETAILS[column], str):
        return values.astype("str").fillna("")
    numbers, whole = _floats(values).to_numpy(), isinstance(DETAILS[column], int)
    most = MAX_PROCESSORS if whole else 2.0**53
    known = np.where((numbers >= (-most if column == "nice" else 0)) & (numbers <= most), numbers, 0)
    return pd.Series(np.ceil(known, out=known).astype(np.int64) if whole else known, copy=False)


def _with_all_details(jobs: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that a log lacks. They are fresh zeros, which take no memory until they are written."""
    if all(column in jobs for column in DETAILS):
        return jobs
    columns: dict[Any, Any] = {name: values for name, values in jobs.items() if name not in DETAILS}
    offsets = pa.py_buffer(np.zeros(len(jobs) + 1, np.int64))
    blank = pa.Array.from_buffers(pa.large_string(), len(jobs), [None, offsets, pa.py_buffer(b"")])
    for name, unknown in DETAILS.items():
        if name in jobs:
            columns[name] = jobs[name]
        else:
            columns[name] = pd.array(blank, "str") if unknown == "" else np.zeros(len(jobs), type(unknown))
    return pd.DataFrame(columns, jobs.index, copy=False)


def _floats(values: "pd.Series[Any]") -> "pd.Series[Any]":
    return values if values.dtype == float else pd.to_numeric(values, errors="coerce").astype(float)
