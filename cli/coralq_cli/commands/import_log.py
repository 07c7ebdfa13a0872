"""`coralq import`."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, progress_bar, say, warn

if TYPE_CHECKING:
    from coralq_proto import Client
    from coralq_workloads import Event, Workload

_BATCH = 2000
_LONGEST_TEXT = 1024


@reads_logs
def import_log(log: Log, reader: LogReader, server: Server = None, as_json: Json = False) -> None:
    """Give a daemon a site's finished jobs.

    Jobs that it has are not counted again, so an import can be repeated, and may overlap another.

    Example: coralq import jobs.sacct --server unix:coralq.sock
    """
    from coralq_proto import Client

    with Client(server, timeout_s=120) as client:
        client.report([])  # Find out before the long read whether the daemon is there, and trusts us.
        workload = reader.read(log)
        sent = new = ahead = 0
        with progress_bar("Importing") as progress:
            for events in _ends(workload):
                new += _send(client, events)
                ahead += sum(event.time_s > time.time() + 60 for event in events)
                progress(sent := sent + len(events), len(workload))
        finished_jobs = client.status().finished_jobs
    if ahead:
        warn(
            f"{ahead:,} jobs end in the future. Was the log written in another time zone? "
            "The daemon sets aside those that are over a day ahead."
        )
    if workload.synthetic:
        warn("These jobs are synthetic. Do not keep them in a daemon that serves a real site.")
    if as_json:
        print_json({"jobs": sent, "new_jobs": new, "finished_jobs": finished_jobs})
    else:
        say(f"Sent {sent:,} jobs, of which {new:,} were new. The daemon now has {finished_jobs:,}.")


def _ends(workload: "Workload") -> Iterator[list["Event"]]:
    """Only the ends: the daemon's live accuracy stays live, and a cut-off import leaves no job active."""
    from coralq_workloads import Event, Job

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


def _send(client: "Client", events: Sequence["Event"]) -> int:
    """Halve a batch until it fits the daemon's limits."""
    from coralq_proto import DaemonError

    try:
        return client.report(events)
    except DaemonError as error:
        if error.code.name != "RESOURCE_EXHAUSTED" or len(events) == 1:
            raise
    return _send(client, events[: len(events) // 2]) + _send(client, events[len(events) // 2 :])
