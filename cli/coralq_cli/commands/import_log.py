"""`coralq import`."""

import time

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, progress_bar, say, warn


@reads_logs
def import_log(log: Log, reader: LogReader, server: Server = None, as_json: Json = False) -> None:
    """Give a daemon a site's finished jobs.

    Jobs that it has are not counted again, so an import can be repeated, and may overlap another.

    Example: coralq import jobs.sacct --server unix:coralq.sock
    """
    from coralq_daemon.importing import batches_of_ends, send
    from coralq_proto import Client

    with Client(server, timeout_s=120) as client:
        client.report([])  # Find out before the long read whether the daemon is there, and trusts us.
        workload = reader.read(log)
        sent = new = ahead = 0
        with progress_bar("Importing") as progress:
            for events in batches_of_ends(workload):
                new += send(client, events)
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
