"""Three spellings of the controller's jobs, each read into `Job`'s attributes.

JSON has every field. squeue's columns lack a few, but need no plugin and are a twentieth of the size.
scontrol's text can be forged by a job's name, so it is read only from saved output, never from a command.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from coralq_slurm import values
from coralq_slurm.commands import rows_of
from coralq_slurm.errors import RPCError

Fields = dict[str, Any]
_NO_VALUE = 0xFFFFFFFE  # One more means "unlimited".
_NICE_OFFSET = 0x80000000
# Slurm lists a job's base state and its flags. Like squeue, name the first of these flags instead, if any.
_STATE_FLAGS = (
    "COMPLETING",
    "STAGE_OUT",
    "CONFIGURING",
    "RESIZING",
    "REQUEUE_HOLD",
    "SPECIAL_EXIT",
    "STOPPED",
)


def _number(value: Any) -> int | None:
    """Read a bare number (22.05) or `{set, infinite, number}` (later)."""
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    return None if value is None or value in (_NO_VALUE, _NO_VALUE + 1) else int(value)


def _positive(value: Any) -> int | None:
    return _number(value) or None


def _string(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)


def _state(value: Any) -> str:
    states = [value] if isinstance(value, str) else value
    return next((flag for flag in _STATE_FLAGS if flag in states), states[0])


class _Kind(NamedTuple):
    from_json: Callable[[Any], Any]
    from_text: Callable[[str | None], Any]


_STRING = _Kind(_string, values.text)
_WORDS = _Kind(values.words, values.words)
_NUMBER = _Kind(_number, values.integer)
_POSITIVE = _Kind(_positive, lambda value: values.count(value) or None)
_MINUTES = _Kind(_positive, values.minutes)
_TIME = _Kind(_positive, values.timestamp)
_FLAG = _Kind(bool, lambda value: value not in ("0", None))


class _Field(NamedTuple):
    kind: _Kind
    json_key: str
    column: str | None
    text_key: str | None


_FIELDS = {
    "id": _Field(_NUMBER, "job_id", "JobID", "JobId"),
    "name": _Field(_Kind(_string, _string), "name", "Name", "JobName"),
    "state": _Field(_Kind(_state, values.text), "job_state", "State", "JobState"),
    "state_reason": _Field(_STRING, "state_reason", "Reason", "Reason"),
    "user_id": _Field(_NUMBER, "user_id", "UserID", None),
    "user_name": _Field(_STRING, "user_name", "UserName", None),
    "group_id": _Field(_NUMBER, "group_id", "GroupID", None),
    "group_name": _Field(_STRING, "group_name", None, None),
    "account": _Field(_STRING, "account", "Account", "Account"),
    "association_id": _Field(_POSITIVE, "association_id", None, None),
    "partition": _Field(_STRING, "partition", "Partition", "Partition"),
    "qos": _Field(_STRING, "qos", "QOS", "QOS"),
    "cluster": _Field(_STRING, "cluster", "Cluster", None),
    "reservation": _Field(_STRING, "resv_name", "Reservation", "Reservation"),
    "wckey": _Field(_STRING, "wckey", None, "WCKey"),
    "priority": _Field(_NUMBER, "priority", "PriorityLong", "Priority"),
    "nice": _Field(_NUMBER, "nice", "Nice", "Nice"),
    "time_limit": _Field(_MINUTES, "time_limit", "TimeLimit", "TimeLimit"),
    "time_limit_min": _Field(_MINUTES, "time_minimum", None, "TimeMin"),
    "submit_time": _Field(_TIME, "submit_time", "SubmitTime", "SubmitTime"),
    "eligible_time": _Field(_TIME, "eligible_time", "EligibleTime", "EligibleTime"),
    "accrue_time": _Field(_TIME, "accrue_time", None, "AccrueTime"),
    "start_time": _Field(_TIME, "start_time", "StartTime", "StartTime"),
    "end_time": _Field(_TIME, "end_time", "EndTime", "EndTime"),
    "deadline": _Field(_TIME, "deadline", "Deadline", "Deadline"),
    "suspend_time": _Field(_TIME, "suspend_time", None, "SuspendTime"),
    "preempt_time": _Field(_TIME, "preempt_time", None, "PreemptTime"),
    "pre_suspension_time": _Field(_POSITIVE, "pre_sus_time", None, "SecsPreSuspend"),
    "cpus": _Field(_POSITIVE, "cpus", "NumCPUs", "NumCPUs"),
    "num_nodes": _Field(_POSITIVE, "node_count", "NumNodes", "NumNodes"),
    "max_nodes": _Field(_POSITIVE, "max_nodes", None, None),
    "ntasks": _Field(_POSITIVE, "tasks", "NumTasks", "NumTasks"),
    "ntasks_per_node": _Field(_POSITIVE, "tasks_per_node", None, None),
    "cpus_per_task": _Field(_POSITIVE, "cpus_per_task", "cpus-per-task", "CPUs/Task"),
    "min_cpus_per_node": _Field(_POSITIVE, "minimum_cpus_per_node", None, "MinCPUsNode"),
    "memory_per_cpu": _Field(_Kind(_positive, values.mebibytes), "memory_per_cpu", None, "MinMemoryCPU"),
    "memory_per_node": _Field(_Kind(_positive, values.mebibytes), "memory_per_node", None, "MinMemoryNode"),
    "allocated_nodes": _Field(_STRING, "nodes", "NodeList", "NodeList"),
    "required_nodes": _Field(_STRING, "required_nodes", None, "ReqNodeList"),
    "excluded_nodes": _Field(_STRING, "excluded_nodes", None, "ExcNodeList"),
    "scheduled_nodes": _Field(_STRING, "scheduled_nodes", None, "SchedNodeList"),
    "batch_host": _Field(_STRING, "batch_host", None, "BatchHost"),
    "submit_host": _Field(_STRING, "allocating_node", None, None),
    "constraints": _Field(_WORDS, "features", None, "Features"),
    "licenses": _Field(_WORDS, "licenses", None, "Licenses"),
    "array_id": _Field(_POSITIVE, "array_job_id", "ArrayJobID", "ArrayJobId"),
    "array_task_id": _Field(_NUMBER, "array_task_id", "ArrayTaskID", "ArrayTaskId"),
    "array_tasks_waiting": _Field(_STRING, "array_task_string", "ArrayTaskID", "ArrayTaskId"),
    "array_tasks_parallel": _Field(_POSITIVE, "array_max_tasks", None, "ArrayTaskThrottle"),
    "heterogeneous_id": _Field(_POSITIVE, "het_job_id", "HetJobID", "HetJobId"),
    "heterogeneous_offset": _Field(_NUMBER, "het_job_offset", "HetJobOffset", "HetJobOffset"),
    "is_batch_job": _Field(_FLAG, "batch_flag", "BatchFlag", "BatchFlag"),
    "is_requeueable": _Field(_FLAG, "requeue", "Requeue", "Requeue"),
    "requeue_count": _Field(_NUMBER, "restart_cnt", "RestartCnt", "Restarts"),
    "comment": _Field(_STRING, "comment", "Comment", "Comment"),
    "admin_comment": _Field(_STRING, "admin_comment", "admin_comment", "AdminComment"),
    "system_comment": _Field(_STRING, "system_comment", None, "SystemComment"),
    "command": _Field(_STRING, "command", None, "Command"),
    "working_directory": _Field(_STRING, "current_working_directory", None, "WorkDir"),
    "standard_input": _Field(_STRING, "standard_input", None, "StdIn"),
    "standard_output": _Field(_STRING, "standard_output", None, "StdOut"),
    "standard_error": _Field(_STRING, "standard_error", None, "StdErr"),
}
COLUMNS = [
    *dict.fromkeys(field.column for field in _FIELDS.values() if field.column),
    "TimeUsed",
    "tres-alloc",
]


def from_json(output: str) -> Iterator[Fields]:
    """Read `squeue --json` or `scontrol --json show job`."""
    try:
        # Not strict: Slurm passes some control characters through.
        document = json.loads(output, strict=False)
        if document.get("errors"):
            raise RPCError(msg=f"Slurm reported: {document['errors']}")
        for job in document["jobs"]:
            fields = {name: field.kind.from_json(job.get(field.json_key)) for name, field in _FIELDS.items()}
            if (fields["nice"] or 0) > _NICE_OFFSET // 2 and isinstance(job["job_state"], str):
                fields["nice"] -= _NICE_OFFSET
            for name in ("exit_code", "derived_exit_code"):
                fields[name], fields[f"{name}_signal"] = _json_exit(job.get(name))
            for name, key in (("standard_output", "stdout_expanded"), ("standard_error", "stderr_expanded")):
                fields[name] = job.get(key) or fields[name]
            fields["run_time"] = _run_time(fields)
            yield _finish(fields, job.get("tres_alloc_str") or job.get("tres_req_str"), job.get("dependency"))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise RPCError(msg=f"This is not Slurm's JSON list of jobs: {error!r}") from error


def from_columns(table: dict[str, list[str]]) -> Iterator[Fields]:
    """Read `squeue --Format` with `COLUMNS`. A column repeats itself, so each distinct value is read once."""
    columns = {
        name: map(cache(field.kind.from_text), table[field.column])
        for name, field in _FIELDS.items()
        if field.column
    }
    columns["run_time"] = map(cache(lambda used: values.seconds(used) or 0), table["TimeUsed"])
    for fields, resources in zip(rows_of(columns), table["tres-alloc"], strict=True):
        yield _finish(fields, resources, None)


def from_text(output: str) -> Iterator[Fields]:
    """Read `scontrol show job`, and refuse a record in which users' text imitates a field."""
    known = {field.text_key for field in _FIELDS.values()} | {"UserId", "GroupId", "ExitCode", "RunTime"}
    for record in values.records(output, "JobId"):
        pairs = values.pairs(record)
        job = dict(pairs)
        keys = [key for key, _ in pairs if key in known]
        if len(keys) != len(set(keys)) or not {"JobState", "UserId", "GroupId", "WorkDir"} <= job.keys():
            raise RPCError(
                msg=f"scontrol's text for job {pairs[0][1]} is cut short, or its name, comment or command "
                "imitates a field. Save `squeue --json` instead."
            )
        fields = {name: f.kind.from_text(job.get(f.text_key)) for name, f in _FIELDS.items() if f.text_key}
        for who in ("user", "group"):
            name, _, number = job[f"{who.title()}Id"].removesuffix(")").rpartition("(")
            fields[f"{who}_name"], fields[f"{who}_id"] = name, values.integer(number)
        fields["exit_code"], fields["exit_code_signal"] = values.exit_status(job.get("ExitCode"))
        fields["run_time"] = values.seconds(job.get("RunTime")) or 0
        resources = values.text(job.get("AllocTRES")) or job.get("ReqTRES") or job.get("TRES")
        yield _finish(fields, resources, job.get("Dependency"))


def _json_exit(value: Any) -> tuple[int, int]:
    if isinstance(value, dict) and "return_code" in value:
        return _number(value["return_code"]) or 0, _number(value.get("signal", {}).get("id")) or 0
    status = (_number(value) or 0) & 0xFFFF  # Before 23.11: the raw status of wait().
    return (0, os.WTERMSIG(status)) if os.WIFSIGNALED(status) else (os.WEXITSTATUS(status), 0)


def _run_time(job: Fields) -> int:
    before = job["pre_suspension_time"] or 0
    if job["state"] == "SUSPENDED":
        return before
    if job["state"] == "PENDING" or not job["start_time"]:
        return 0
    now = int(time.time())
    until = now if job["state"] == "RUNNING" else min(job["end_time"] or now, now)
    return max(0, int(until - (job["suspend_time"] or job["start_time"]) + before))


def _finish(job: Fields, resources: str | None, dependency: str | None) -> Fields:
    """Remove the differences between the spellings."""
    job["memory"] = values.memory_in(resources)
    job["dependencies"] = _dependencies(values.text(dependency))
    job["nice"] = job["nice"] or 0
    if job["array_task_id"] is not None:
        job["array_tasks_waiting"] = None
    elif job["array_tasks_waiting"]:
        job["array_tasks_waiting"] = job["array_tasks_waiting"].partition("%")[0]
    else:
        job["array_id"] = None
    if not job["heterogeneous_id"]:
        job["heterogeneous_offset"] = None
    for who, look_up in (("user", values.user_name), ("group", values.group_name)):
        if not job.get(f"{who}_name") and job[f"{who}_id"] is not None:
            job[f"{who}_name"] = look_up(job[f"{who}_id"])
    return job


def _dependencies(expression: str | None) -> dict[str, Any]:
    """Turn `afterok:7(failed),singleton` into `{"afterok": [7], "singleton": True, "satisfy": "all"}`."""
    if not expression:
        return {}
    result: dict[str, Any] = {"satisfy": "any" if "?" in expression else "all"}
    for term in expression.replace("?", ",").split(","):
        kind, *ids = term.partition("(")[0].split(":")
        result[kind] = [*result.get(kind, []), *map(values.count, ids)] if ids else True
    return result
