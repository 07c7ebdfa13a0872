"""The daemon's start forecasts beside `squeue --start`, on days that record_queue.py has recorded.

    python benchmarks/forecasts_on_slurm.py FOLDER...

Each look at the queue goes to the code that the daemon's child runs. It begins with no history.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import markdown
from coralq_backfill_sim.site import Site, read_site
from coralq_daemon.forecast.desk import Desk
from coralq_daemon.forecast.messages import Look
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_predictor.model import SHIPPED
from coralq_proto.v1.starts_pb2 import ListStartsResponse
from coralq_studies.starts.ledger import WaitScore
from coralq_workloads import read_log

INTERVAL_S = 15.0


class RecordedDesk(Desk):
    export: Path

    def read_site(self) -> Site:
        return read_site(self.export, timezone="UTC")


def waits_of(folder: Path) -> np.ndarray:
    """For each waiting job at each look: its real wait from then, the forecast, the bound, and Slurm's."""
    log, desk, rows = read_log(folder / "end" / "jobs.txt", timezone="UTC"), RecordedDesk(), []
    starts_s = dict(
        zip(log.jobs["job_id"], log.jobs["submit_s"] + log.jobs["wait_s"] + log.epoch_s, strict=True)
    )
    with tempfile.TemporaryDirectory() as state:
        for line in (folder / "looks.jsonl").read_text().splitlines():
            seen = json.loads(line)
            now_s, desk.export = seen["now_s"], folder / seen["site"]
            look = Look(now_s, INTERVAL_S, Path(state, "no-store"), SHIPPED)
            for listed in desk.look(look, [QueuedJob(**each) for each in seen["jobs"]]).by_user.values():
                for job in ListStartsResponse.FromString(listed).jobs:
                    if job.job_id in starts_s:
                        slurms = seen["slurm"].get(job.job_id, "")
                        slurms_s = float(slurms) - now_s if slurms.isdigit() else np.nan
                        rows.append((starts_s[job.job_id] - now_s, job.forecast_s, job.upper_s, slurms_s))
    return np.array(rows)


def main() -> None:
    table = []
    for folder in map(Path, sys.argv[1:]):
        waits = waits_of(folder)
        wait_s, forecast_s, upper_s, slurms_s = waits[~np.isnan(waits[:, 3])].T
        ours, slurms = WaitScore.of(wait_s, forecast_s, upper_s), WaitScore.of(wait_s, slurms_s)
        errors = (ours.log_error, slurms.log_error, ours.log_error / slurms.log_error)
        counts = (f"{len(wait_s):,}", f"{len(wait_s) / len(waits):.0%}")
        table.append(
            [folder.name, *counts, *(f"{each:.2f}" for each in errors), f"{ours.upper_coverage:.0%}"]
        )
    headers = ["Day", "Forecasts", "Slurm gave one", "CoralQ's log error", "Slurm's", "Ratio", "Bound covers"]
    markdown(headers, table)


if __name__ == "__main__":
    main()
