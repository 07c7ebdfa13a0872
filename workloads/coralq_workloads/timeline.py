"""A log as the events that an estimator would have been told of."""

from collections.abc import Iterator
from sys import intern
from typing import TYPE_CHECKING

import numpy as np

from coralq_workloads.estimator import Event, Job

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

_FINISHED, _SUBMITTED, _STARTED = range(3)  # The order of events that share an instant.


def job_records(workload: "Workload") -> list[Job]:
    """One `Job` a row. An id that the log repeats gets a suffix, because estimators track jobs by id."""
    table = workload.jobs
    ids = table["job_id"]
    if not ids.is_unique:
        ids = ids + "#" + table.index.astype("str")
    # Interning keeps one copy of each name in memory, not one for every job.
    user, name, account, queue = (
        [intern(text) for text in table[column].tolist()] for column in ("user", "name", "account", "queue")
    )
    submit, request, size = (table[column].tolist() for column in ("submit_s", "request_s", "processors"))
    return list(map(Job, ids.tolist(), user, submit, request, size, name, account, queue))


def recorded_events(workload: "Workload", batch: int = 4096) -> Iterator[list[Event]]:
    """Yield the log's own timeline in batches. A job with no recorded wait starts at once."""
    table = workload.jobs
    jobs, states = job_records(workload), table["state"].tolist()
    submit = table["submit_s"].to_numpy(float)
    start = submit + table["wait_s"].fillna(0).to_numpy(float)
    # An end must sort after its own start even when the runtime is below the clock's resolution.
    end = np.maximum(start + table["runtime_s"].to_numpy(float), np.nextafter(start, np.inf))
    runtimes = workload.clipped_runtime_s.tolist()
    times = np.concatenate([end, submit, start])
    order = np.argsort(times, kind="stable")
    for first in range(0, len(order), batch):
        chosen = order[first : first + batch]
        kinds, rows = np.divmod(chosen, len(jobs))
        yield [
            Event("finished", time, jobs[row], runtimes[row], states[row])
            if kind == _FINISHED
            else Event("submitted" if kind == _SUBMITTED else "started", time, jobs[row])
            for kind, row, time in zip(kinds.tolist(), rows.tolist(), times[chosen].tolist(), strict=True)
        ]
