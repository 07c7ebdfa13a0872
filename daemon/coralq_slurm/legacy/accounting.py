"""The accounting database's jobs, QOS, clusters, events and reservations, as dicts."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from coralq_slurm import db, values
from coralq_slurm.commands import run
from coralq_slurm.legacy.base import Fields, Listing, as_value_error, renamed
from coralq_slurm.submission import spell_time

Moment = float | str | bytes
_Columns = Mapping[str, tuple[str, Callable[[str], Any]]]  # By key: the name in sacctmgr, and a reader.
_JOB_KEYS = {
    "jobid": "id",
    "jobname": "name",
    "uid": "user_id",
    "user": "user_name",
    "gid": "group_id",
    "resv_name": "reservation",
    "submit": "submit_time",
    "eligible": "eligible_time",
    "start": "start_time",
    "end": "end_time",
    "elapsed": "elapsed_time",
    "suspended": "suspended_time",
    "timelimit": "time_limit",
    "req_cpus": "requested_cpus",
    "req_mem": "memory",
    "alloc_nodes": "num_nodes",
    "nodes": "nodelist",
    "array_job_id": "array_id",
    "array_task_str": "array_tasks_waiting",
    "state_str": "state",
    "submit_line": "submit_command",
    "work_dir": "working_directory",
}
# Slurm numbers a job's states in this order.
_STATES = (
    *("PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL"),
    *("PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
)


def _moment(value: Moment) -> str | None:
    return spell_time(os.fsdecode(value) if isinstance(value, bytes) else value) if value else None


class slurmdb_jobs:
    def get(
        self,
        jobids: Iterable[int | str] = (),
        userids: Iterable[int | str] = (),
        starttime: Moment = 0,
        endtime: Moment = 0,
        *,
        clusters: Iterable[str] = (),
    ) -> dict[int, Fields]:
        wanted = db.JobFilter(jobids, _moment(starttime), _moment(endtime), userids, clusters=clusters)
        with as_value_error():
            jobs = db.Jobs.load(wanted)
        return {
            job_id: renamed(job, _JOB_KEYS)
            | {
                "state": _STATES.index(job.state) if job.state in _STATES else None,
                "exitcode": job.exit_code << 8 | job.exit_code_signal,
            }
            for job_id, job in jobs.items()
        }


def _show(entity: str, columns: _Columns, *where: str) -> list[Fields]:
    """Read sacctmgr's rows. It has a fixed delimiter, so the one column of free text must stand last."""
    names = ",".join(name for name, _ in columns.values())
    output = run("sacctmgr", "--noheader", "--parsable2", "show", entity, *where, f"format={names}")
    rows = (line.split("|", len(columns) - 1) for line in output.split("\n"))
    return [
        {key: read(cell) for (key, (_, read)), cell in zip(columns.items(), row, strict=True)}
        for row in rows
        if len(row) == len(columns)
    ]


def _time(text: str) -> int:
    return values.timestamp(text) or 0


class qos(Listing[str]):
    def _load(self) -> dict[str, Fields]:
        columns: _Columns = {
            "name": ("Name", str),
            "id": ("ID", values.integer),
            "priority": ("Priority", values.integer),
            "usage_factor": ("UsageFactor", lambda text: float(text or 1)),
            "grp_jobs": ("GrpJobs", values.integer),
            "grp_submit_jobs": ("GrpSubmit", values.integer),
            "grp_tres": ("GrpTRES", values.text),
            "grp_wall": ("GrpWall", values.minutes),
            "max_jobs_pu": ("MaxJobsPerUser", values.integer),
            "max_submit_jobs_pu": ("MaxSubmitJobsPerUser", values.integer),
            "max_tres_pj": ("MaxTRES", values.text),
            "max_tres_pu": ("MaxTRESPerUser", values.text),
            "max_wall_pj": ("MaxWall", values.minutes),
            "description": ("Description", values.text),
        }
        return {row["name"]: row for row in _show("qos", columns)}


class slurmdb_clusters(Listing[str]):
    def set_cluster_condition(self, start_time: Moment, end_time: Moment) -> None:
        """In pyslurm this bounds a cluster's hourly usage, which is not covered."""

    def _load(self) -> dict[str, Fields]:
        columns: _Columns = {
            "name": ("Cluster", str),
            "control_host": ("ControlHost", values.text),
            "control_port": ("ControlPort", values.integer),
            "rpc_version": ("RPC", values.integer),
            "tres": ("TRES", values.text),
        }
        return {row["name"]: row for row in _show("cluster", columns)}


class _InPeriod(Listing[int]):
    _period: tuple[str, ...] = ()

    def _set_period(self, start_time: Moment, end_time: Moment) -> None:
        ends = {"Start": _moment(start_time), "End": _moment(end_time)}
        self._period = tuple(f"{end}={moment}" for end, moment in ends.items() if moment)


class slurmdb_events(_InPeriod):
    """Events by their start, as in pyslurm: of those that began in the same second, one is kept."""

    set_event_condition = _InPeriod._set_period

    def _load(self) -> dict[int, Fields]:
        columns: _Columns = {
            "cluster": ("Cluster", str),
            "node_name": ("NodeName", values.text),
            "time_start": ("TimeStart", _time),
            "time_end": ("TimeEnd", _time),
            "tres_str": ("TRES", values.text),
            "reason": ("Reason", values.text),
        }
        return {row["time_start"]: row for row in _show("event", columns, *self._period)}


class slurmdb_reservations(_InPeriod):
    set_reservation_condition = _InPeriod._set_period

    def _load(self) -> dict[int, Fields]:
        columns: _Columns = {
            "id": ("ID", values.integer),
            "cluster": ("Cluster", str),
            "time_start": ("TimeStart", _time),
            "time_end": ("TimeEnd", _time),
            "tres_str": ("TRES", values.text),
            "name": ("Name", str),
        }
        return {row["id"]: row for row in _show("reservation", columns, *self._period)}
