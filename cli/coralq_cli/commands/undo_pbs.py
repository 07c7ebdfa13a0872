"""`coralq undo` on PBS."""

import shutil

from coralq_cli.output import print_json, say, warn
from coralq_common.errors import CoralQError

_SHOWN_FAILURES = 5


def is_pbs(scheduler: str) -> bool:
    """Without settings, go by the commands. Slurm ships a qstat and a qalter, but no qselect."""
    if scheduler == "none":
        return bool(shutil.which("qselect")) and not shutil.which("squeue")
    return scheduler == "pbs"


def undo_on_pbs(paused: bool, as_json: bool) -> None:
    from coralq_daemon.scheduler import pbs_jobs

    result = pbs_jobs.undo()
    undone, failed = len(result.jobs), len(result.failures)
    for job_id, reason in list(result.failures.items())[:_SHOWN_FAILURES]:
        warn(f"Job {job_id}: {reason}")
    if as_json:
        print_json({"undone_jobs": undone, "failed_jobs": failed, "daemon_paused": paused})
    else:
        say(f"Took CoralQ's soft limit off {undone:,} job{'s' * (undone != 1)}.")
    if failed:
        raise CoralQError(
            f"{failed:,} job{'s' * (failed != 1)} could not be changed. Run this again, as a PBS manager."
        )
