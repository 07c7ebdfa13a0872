"""The job table, and the one rule for which jobs are usable."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_workloads.limits import MAX_DURATION_S, MAX_PROCESSORS, MAX_TIME_S

TEXT_COLUMNS = ("job_id", "user", "name", "account", "queue", "state")
NUMBER_COLUMNS = ("submit_s", "wait_s", "runtime_s", "request_s", "processors")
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
    "Where jobs ran under a partition's limit, give that with --default-request.",
    "too_large": "Give the machine's real size with --processors.",
    "no_submit_time": "Old jobcomp logs do not record submissions; export the jobs with sacct instead.",
    "no_size": "Count something else with --size.",
}


@dataclass(frozen=True, eq=False)
class Workload:
    """A log's usable jobs in order of submission, and an account of the rest.

    `jobs` has the columns `submit_s`, `wait_s` (NaN when unrecorded), `runtime_s` (unclipped), `request_s`
    and `processors`, and the text columns `job_id`, `user`, `name`, `account`, `queue` and `state`.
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
    unfinished: pd.DataFrame = field(default_factory=lambda: _no_jobs())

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
        unfinished = waiting | ~(jobs["runtime_s"].to_numpy() >= 0)
        for reason in passed.keys() - {"no_runtime"}:
            unfinished &= passed[reason]
        return cls(
            _in_order(jobs, usable),
            processors,
            name,
            dropped=dropped,
            skipped={"unfinished": int(waiting.sum())} if waiting.any() else {},
            unfinished=_in_order(jobs, unfinished).assign(runtime_s=np.nan, state=""),
        )

    def __len__(self) -> int:
        return len(self.jobs)

    @property
    def clipped_runtime_s(self) -> NDArray[np.float64]:
        """Runtimes cut at the request, as replay and scoring use them."""
        return np.asarray(np.minimum(self.jobs["runtime_s"], self.jobs["request_s"]), float)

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
        """The first `count` jobs, and the unfinished ones among them."""
        jobs = self.jobs.head(count)
        meanwhile = self.unfinished["submit_s"] <= jobs["submit_s"].max()
        return replace(
            self, jobs=jobs, unfinished=self.unfinished[meanwhile] if count < len(self) else self.unfinished
        )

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
    jobs = pd.DataFrame({name: column.array[chosen] for name, column in jobs.items()}, copy=False)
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
    return pd.DataFrame(texts | numbers, copy=False)


def _floats(values: "pd.Series[Any]") -> "pd.Series[Any]":
    return values if values.dtype == float else pd.to_numeric(values, errors="coerce").astype(float)
