"""The controller's jobs, as dicts."""

from collections.abc import Mapping
from typing import Any

from coralq_slurm.jobs import Job, Jobs
from coralq_slurm.legacy.base import Fields, Listing, as_value_error, clock, renamed
from coralq_slurm.submission import JobSubmitDescription

# Old keys, and the attributes that replaced them.
_JOB_KEYS = {
    "job_id": "id",
    "job_state": "state",
    "num_cpus": "cpus",
    "num_tasks": "ntasks",
    "nodes": "allocated_nodes",
    "features": "constraints",
    "resv_name": "reservation",
    "array_job_id": "array_id",
    "array_task_str": "array_tasks_waiting",
    "restart_cnt": "requeue_count",
    "requeue": "is_requeueable",
    "batch_flag": "is_batch_job",
    "work_dir": "working_directory",
    "std_in": "standard_input",
    "std_out": "standard_output",
    "std_err": "standard_error",
}
_SUBMIT_KEYS = {
    "job_name": "name",
    "partition": "partitions",
    "reservation": "reservations",
    "time": "time_limit",
    "time_min": "time_limit_min",
    "begin": "begin_time",
    "dependency": "dependencies",
    "array_inx": "array",
    "min_nodes": "nodes",
    "nodelist": "required_nodes",
    "exc_nodes": "excluded_nodes",
    "realmem": "memory_per_node",
    "mem": "memory_per_node",
    "mem_per_cpu": "memory_per_cpu",
    "gres": "gres_per_node",
    "mail_type": "mail_types",
    "requeue": "is_requeueable",
    "export_env": "environment",
    "work_dir": "working_directory",
    "input": "standard_in",
    "output": "standard_output",
    "error": "standard_error",
}


class job(Listing[int]):
    def _load(self) -> dict[int, Fields]:
        return {job_id: _as_dict(record) for job_id, record in Jobs.load().items()}

    def find_id(self, jobid: int | str) -> list[dict[str, Any]]:
        """Return the job in a list, or all the tasks of an array. `7_2` names one task."""
        number, _, task = str(jobid).partition("_")
        found = [
            record
            for record in self.get().values()
            if int(number) in (record["job_id"], record["array_job_id"])
            and (not task or int(task) == record["array_task_id"])
        ]
        if not found:
            raise ValueError(f"Invalid job id specified: {jobid}")
        return found

    def find_user(self, user: int | str) -> dict[int, dict[str, Any]]:
        key = "user_id" if isinstance(user, int) else "user_name"
        return {job_id: record for job_id, record in self.get().items() if record[key] == user}

    def submit_batch_job(self, job_opts: Mapping[str, Any]) -> int:
        """Submit `script` (a path) or `wrap` (a command line), and return the job's id."""
        options = {_SUBMIT_KEYS.get(key, key): value for key, value in job_opts.items()}
        if command := options.pop("wrap", None):
            options["script"] = f"#!/bin/sh\n{command}\n"
            options.setdefault("name", "wrap")
        if options.pop("hold", False):
            options["priority"] = 0
        if most := options.pop("max_nodes", None):
            options["nodes"] = {"min": options.get("nodes", 1), "max": most}
        with as_value_error():
            return JobSubmitDescription(**options).submit()


def _as_dict(record: Job) -> dict[str, Any]:
    fields = renamed(record, _JOB_KEYS)
    return fields | {
        "time_min": fields["time_limit_min"] or 0,
        "time_limit_str": clock(record.time_limit * 60) if record.time_limit else "UNLIMITED",
        "run_time_str": clock(record.run_time).removeprefix("0-"),
        "exit_code": f"{record.exit_code or 0}:{record.exit_code_signal or 0}",
    }
