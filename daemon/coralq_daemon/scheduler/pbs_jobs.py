"""Finding CoralQ's soft limits on PBS's jobs, and taking them off, through PBS's commands."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from coralq_common.errors import CoralQError
from coralq_workloads.pbs_records import parse_walltime

_ESTIMATE, _SOFT_LIMIT = "CORALQ_ESTIMATE_S", "CORALQ_SOFT_WALLTIME_S"
_JOBS_PER_CALL = 100
_TIMEOUT_S = 120
_GONE = re.compile(r"Unknown Job Id|Job has finished", re.IGNORECASE)
_ENDING = ("E", "F", "X", "M")  # Exiting, finished, an expired subjob, or moved to another server.


@dataclass
class Undone:
    jobs: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # The reason, by job id.


def undo() -> Undone:
    """Unset CoralQ's soft limits. A running job's goes too, since a rerun would bring it back."""
    undone = Undone()
    for job_id in list(with_our_soft_limit(undone.failures)):
        done = _run("qalter", "-l", "soft_walltime=", job_id)
        if not done.returncode:
            undone.jobs.append(job_id)
        elif not _GONE.search(done.stderr):
            undone.failures[job_id] = done.stderr.strip()
    return undone


def with_our_soft_limit(failures: dict[str, str]) -> Iterator[str]:
    """Yield job ids, with an array as its parent. Jobs that cannot be read go into `failures`."""
    selected = _run("qselect", "-l", "soft_walltime.gt.0")
    if selected.returncode:
        raise CoralQError(f"qselect failed: {selected.stderr.strip()}. Check that the PBS server is up.")
    ids = selected.stdout.split()
    for first in range(0, len(ids), _JOBS_PER_CALL):
        for job_id, job in _load(ids[first : first + _JOBS_PER_CALL], failures).items():
            soft_limit_s = parse_walltime(str(job.get("Resource_List", {}).get("soft_walltime", "")))
            live = job.get("job_state") not in _ENDING
            if live and soft_limit_s and is_ours(soft_limit_s, job.get("Variable_List", {})):
                yield job_id


def is_ours(soft_limit_s: int, variables: Mapping[str, Any]) -> bool:
    """Whether the hook set this soft limit. It records its value in a variable.

    The hook of release 0.1.0 recorded only the estimate. Its soft limits are whole minutes, and no less.
    """
    if _SOFT_LIMIT in variables:
        return str(variables[_SOFT_LIMIT]) == str(soft_limit_s)
    estimate = str(variables.get(_ESTIMATE))
    return estimate.isdecimal() and soft_limit_s % 60 == 0 and soft_limit_s >= float(estimate)


def _load(ids: Sequence[str], failures: dict[str, str]) -> dict[str, Any]:
    done = _run("qstat", "-f", "-F", "json", *ids)
    complaints = [line for line in done.stderr.splitlines() if not _GONE.search(line)]
    if done.returncode and complaints:
        raise CoralQError(f"qstat failed: {complaints[0]}. Check that the PBS server is up.")
    try:
        return dict(json.loads(done.stdout or "{}", strict=False).get("Jobs", {}))
    except ValueError as error:
        # Some versions do not escape a job's variables. One such job must not hide the others.
        if len(ids) == 1:
            failures[ids[0]] = f"qstat's JSON for it cannot be read: {error}"
            return {}
        return _load(ids[: len(ids) // 2], failures) | _load(ids[len(ids) // 2 :], failures)


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise CoralQError(f"{command[0]} gave no answer in {_TIMEOUT_S} s. Check that PBS is up.") from None
    except OSError as error:
        raise CoralQError(
            f"{command[0]} could not be run: {error.strerror}. Put PBS's commands (/opt/pbs/bin) on PATH."
        ) from error
