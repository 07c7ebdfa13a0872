"""Saves a live Slurm site's configuration and jobs in a folder. It only reads from Slurm."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from coralq_backfill_sim.site.folder import COMMANDS, FORMAT_VERSION, MANIFEST, has_unsure_flags, read_config
from coralq_backfill_sim.site.hosts import HostRanges
from coralq_backfill_sim.site.records import Record
from coralq_backfill_sim.site.slurm_conf import read_slurm_conf
from coralq_common.errors import CoralQError, option
from coralq_workloads.readers.parsed import SACCT_FIELDS

JOBS = "jobs.txt"
_TIMEOUT_S, _JOBS_TIMEOUT_S = 300, 4 * 3600
# People set these in their shells to filter or restyle the commands' output.
_PREFERENCES = ("SACCT_", "SCONTROL_", "SSHARE_", "SLURM_TIME_FORMAT", "SLURM_JSON", "SLURM_YAML")

# sacctmgr's default columns lack an account's parent, a reservation's nodes and flags, and some limits.
_LIMITS = (
    "Priority,GrpJobs,GrpTRES,GrpTRESRunMins,GrpTRESMins,GrpSubmit,GrpWall,GrpJobsAccrue,"
    "MaxTRESPerJob,MaxTRESPerNode,MaxTRESMinsPerJob,MaxWall,MinPrioThreshold"
)
_QOS_COLUMNS = (
    f"Name,{_LIMITS},Flags,GraceTime,Preempt,PreemptMode,PreemptExemptTime,UsageFactor,UsageThreshold,"
    "LimitFactor,MinTRES,MaxJobsPerUser,MaxTRESPerUser,MaxTRESRunMinsPerUser,MaxSubmitJobsPerUser,"
    "MaxJobsAccruePerUser,MaxJobsPerAccount,MaxTRESPerAccount,MaxTRESRunMinsPerAccount,"
    "MaxSubmitJobsPerAccount,MaxJobsAccruePerAccount"
)
_ASSOCIATION_COLUMNS = (
    f"Cluster,Account,User,Partition,ParentName,Share,{_LIMITS},"
    "MaxJobs,MaxSubmit,MaxJobsAccrue,QOS,DefaultQOS"
)
# AdminComment has CoralQ's marks, which say what it did to each job.
_JOB_COLUMNS = SACCT_FIELDS.replace(",State,", ",AdminComment,State,")
_RESERVATION_COLUMNS = "Cluster,Name,TRES,TimeStart,TimeEnd,Nodename,Flags"


@dataclass(frozen=True)
class SiteExport:
    files: tuple[str, ...]
    warnings: tuple[str, ...]


def export_site(
    folder: str | Path, *, days: int = 365, jobs: bool = True, environment: Mapping[str, str] | None = None
) -> SiteExport:
    """Save the configuration, and the jobs and reservations of the last `days`.

    Nothing in `folder` changes unless every command succeeds. An earlier export there is replaced.
    """
    given = os.environ if environment is None else environment
    plain = {name: value for name, value in given.items() if not name.startswith(_PREFERENCES)}
    try:
        target = Path(folder).resolve()
        _check_target(target)
        scratch = (target if target.is_dir() else target.parent) / f".export-{secrets.token_hex(4)}"
        scratch.mkdir()
        try:
            done = _run_commands(scratch, days, jobs, plain)
            _move_into_place(scratch, target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except (OSError, RuntimeError) as error:  # The second is a loop of links.
        raise CoralQError(f"{folder}: cannot write there: {getattr(error, 'strerror', error)}.") from error
    return done


def _check_target(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise CoralQError(f"{target}: this is a file. Give a folder.")
    if not target.parent.is_dir():
        raise CoralQError(f"{target}: the folder {target.parent} does not exist. Create it first.")
    taken = [name for name in (*COMMANDS, JOBS) if (target / name).exists()]
    if taken and not (target / MANIFEST).exists():
        raise CoralQError(
            f"{target}: its {taken[0]} is not from an export, and would be lost. Choose a new folder."
        )


def _run_commands(scratch: Path, days: int, jobs: bool, environment: Mapping[str, str]) -> SiteExport:
    first = COMMANDS["config.txt"].split()
    _save(first, scratch / "config.txt", environment)
    settings = read_config(scratch / "config.txt").settings
    commands = _commands(settings, days, jobs)
    for name, command in commands.items():
        _save(command, scratch / name, environment)
    commands = {"config.txt": first} | commands
    manifest = {
        "format_version": FORMAT_VERSION,
        "exported": datetime.now().astimezone().isoformat(timespec="seconds"),
        "commands": {name: shlex.join(command) for name, command in commands.items()},
        "priority_flags": _configured_flags(settings) if has_unsure_flags(settings) else None,
    }
    with (scratch / MANIFEST).open("w") as file:
        print(json.dumps(manifest, indent=2), file=file, flush=True)
        os.fsync(file.fileno())
    warnings = []
    if "qos.txt" not in commands:
        warnings.append(
            "This site keeps no accounting database, so there are no jobs, QOS or accounts to save."
        )
    if "PrivateData" in settings and os.geteuid() != 0:
        warnings.append(
            f"PrivateData is {settings.text('PrivateData')}: "
            "unless you are an operator, Slurm showed only what is yours."
        )
    return SiteExport(tuple(commands), tuple(warnings))


def _configured_flags(settings: Record) -> str | None:
    """None where this machine has no copy of slurm.conf. The reader then warns."""
    try:
        return read_slurm_conf(Path(settings.text("SLURM_CONF")), HostRanges()).settings.text("PriorityFlags")
    except CoralQError:
        return None


def _commands(settings: Record, days: int, jobs: bool) -> dict[str, list[str]]:
    commands = {name: COMMANDS[name].split() for name in COMMANDS if name != "config.txt"}
    if not settings.text("AccountingStorageType").endswith("slurmdbd"):
        live = {name: commands[name] for name in ("nodes.txt", "partitions.txt")}
        return live | {"reservations.txt": ["scontrol", "-o", "show", "reservations"]}
    cluster, since = f"cluster={settings.text('ClusterName')}", f"now-{days}days"
    commands["qos.txt"] += [f"format={_QOS_COLUMNS}"]
    commands["associations.txt"] += [cluster, f"format={_ASSOCIATION_COLUMNS}"]
    commands["reservations.txt"] += [
        cluster,
        f"start={since}",
        "end=now+365days",
        f"format={_RESERVATION_COLUMNS}",
    ]
    if settings.text("PriorityType") != "priority/multifactor":
        del commands["shares.txt"]  # sshare refuses to run.
    if jobs:
        commands[JOBS] = ["sacct", "-a", "-X", "-D", "-P", "-S", since, "-E", "now", "-o", _JOB_COLUMNS]
    return commands


def _save(command: list[str], path: Path, environment: Mapping[str, str]) -> None:
    """The output goes straight to the file, for a year of jobs may not fit in memory."""
    timeout_s = _JOBS_TIMEOUT_S if path.name == JOBS else _TIMEOUT_S
    cure = f" Try fewer {option('days')}." if path.name == JOBS else ""
    if not shutil.which(command[0], path=environment.get("PATH")):
        raise CoralQError(
            f"{command[0]} was not found. Run this on the cluster, with Slurm's commands on PATH."
        )
    with path.open("wb") as file:
        try:
            done = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.PIPE,
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired:
            raise CoralQError(
                f"{command[0]} gave no answer in {timeout_s} s. Nothing was saved.{cure}"
            ) from None
        os.fsync(file.fileno())
        if os.fstatvfs(file.fileno()).f_bfree == 0:  # Slurm's commands do not notice that a write failed.
            raise CoralQError(f"{path.parent.parent}: the disk is full. Nothing was saved.")
    # sacct reports some errors, such as a query that is too long, and still exits with 0.
    complaint = done.stderr.decode(errors="replace").strip()
    if done.returncode or (path.name == JOBS and "error" in complaint and _has_no_rows(path)):
        reason = " ".join(complaint[-500:].split()).rstrip(".") or f"exit code {done.returncode}"
        raise CoralQError(f"`{shlex.join(command[:4])}` failed: {reason}. Nothing was saved.{cure}")


def _has_no_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return not (file.readline() and file.readline())


def _move_into_place(scratch: Path, target: Path) -> None:
    if not target.is_dir():
        scratch.rename(target)
        return
    # The folder itself stays, with whatever else it holds: it may be a mount point, or a shell's own.
    new = {path.name for path in scratch.iterdir()}
    for name in sorted(new, key=lambda name: name != MANIFEST):
        (scratch / name).replace(target / name)
    for name in COMMANDS.keys() - new:
        (target / name).unlink(missing_ok=True)
