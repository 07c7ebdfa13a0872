"""Giving a daemon a log's finished jobs, from a client."""

from collections.abc import Iterator, Sequence

from coralq_proto import Client, DaemonError
from coralq_workloads import Event, Job, Workload

_BATCH = 2000
_LONGEST_TEXT = 1024


def batches_of_ends(workload: Workload) -> Iterator[list[Event]]:
    """Only the ends: the daemon's live accuracy stays live, and a cut-off import leaves no job active."""
    jobs = workload.jobs.assign(submit_s=workload.jobs["submit_s"] + workload.epoch_s)
    jobs["end_s"] = jobs["submit_s"] + jobs["wait_s"].fillna(0) + jobs["runtime_s"]
    jobs["job_id"] = jobs["job_id"].where(jobs["job_id"] != "", "row" + jobs.index.astype("str"))
    for column in ("job_id", "user", "name", "account", "queue"):
        jobs[column] = jobs[column].str.slice(stop=_LONGEST_TEXT)
    # The daemon would take rows that share all of these for repeats, but each row of a log is a job.
    repeat = jobs.groupby(["job_id", "user", "submit_s"], sort=False).cumcount()
    jobs["job_id"] = jobs["job_id"].where(repeat == 0, jobs["job_id"] + "#" + repeat.astype("str"))
    jobs = jobs.sort_values("end_s", kind="stable")[[*Job._fields, "end_s", "runtime_s", "state"]]
    for first in range(0, len(jobs), _BATCH):
        rows = zip(*(values.tolist() for _, values in jobs.iloc[first : first + _BATCH].items()), strict=True)
        yield [
            Event("finished", end_s, Job(*job), runtime_s, state) for *job, end_s, runtime_s, state in rows
        ]


def send(client: Client, events: Sequence[Event]) -> int:
    """Halve a batch until it fits the daemon's limits."""
    try:
        return client.report(events)
    except DaemonError as error:
        if error.code.name != "RESOURCE_EXHAUSTED" or len(events) == 1:
            raise
    return send(client, events[: len(events) // 2]) + send(client, events[len(events) // 2 :])
