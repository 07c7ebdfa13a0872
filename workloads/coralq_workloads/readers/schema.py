"""Which of a table's columns holds what: sacct's field names, and the usual headers of other tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coralq_common.errors import CoralQError, option
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_COMMAND
from coralq_workloads.table import DETAILS

# Where several columns are present, a job takes its value from the first that has one.
_SACCT = {
    "job_id": "JobID JobIDRaw",
    "user": "User UID",
    "name": "JobName",
    "account": "Account",
    "queue": "Partition",
    "cluster": "Cluster",
    "state": "State",
    "submit_s": "Submit",
    "eligible_s": "Eligible",
    "start_s": "Start",
    "end_s": "End",
    "runtime_s": "ElapsedRaw Elapsed",
    "request_s": "TimelimitRaw TimelimitR Timelimit",
    "suspended_s": "Suspended",
    "cpus": "ReqCPUS ReqTRES AllocCPUS NCPUS AllocTRES",
    "nodes": "ReqNodes ReqTRES AllocNodes NNodes AllocTRES",
    "gpus": "ReqTRES ReqGRES AllocTRES AllocGRES",
    "memory_mib": "ReqTRES ReqMem AllocTRES",
    "allocated_cpus": "AllocCPUS NCPUS AllocTRES",
    "allocated_nodes": "AllocNodes NNodes AllocTRES",
    "node_list": "NodeList",
    **{name.lower(): name for name in ("Constraints", "QOS", "Reservation", "Comment", "Priority", "Nice")},
}
# As a job's size, nodes and GPUs are those that it held.
_HELD = {
    "nodes": "AllocNodes NNodes AllocTRES ReqNodes ReqTRES",
    "gpus": "AllocTRES ReqTRES AllocGRES ReqGRES",
}
# Only the first that is present counts. Lumos's tables (Mira) have a `state` that means another thing.
_TABLE = {
    "job_id": "job_id job job_number id",
    "user": "user user_name user_id uid",
    "name": "name job_name executable",
    "account": "account project group group_id",
    "queue": "queue partition",
    "state": "new_status state job_state status",
    "submit_s": "submit_s submit_time submission_time submit submitted",
    "eligible_s": "eligible_s eligible_time eligible",
    "start_s": "start_s start_time starting_time start started",
    "end_s": "end_s end_time finish_time end ended",
    "wait_s": "wait_s wait_time waiting_time wait",
    "runtime_s": "runtime_s run_time execution_time elapsed",
    "suspended_s": "suspended_s suspended",
    "request_s": "request_s wall_time requested_time request",
    "processors": "processors node_num requested_number_of_resources requested_processors",
    "cpus": "cpus cpu_num ncpus num_cpus cores procs",
    "allocated_cpus": "allocated allocated_processors allocated_cpus",
    "nodes": "nodes node_num nnodes num_nodes",
    "gpus": "gpus gpu_num ngpus num_gpus",
}
_TABLE |= {role: role for role in DETAILS if role not in _TABLE}
_UNITS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400, "KiB": 1 / 1024, "MiB": 1, "GiB": 1024}
_RESOURCES = {"cpus": "cpu", "nodes": "node", "gpus": "gpu", "memory_mib": "mem"}
_SACCT_NEEDS = {"submit_s": "Submit", "runtime_s": "Elapsed", "request_s": "Timelimit"}


def normal(header: str) -> str:
    """`JobID`, `job_id` and `Job ID` are one name."""
    return re.sub(r"[\W_]+", "", header.casefold())


KNOWN_NAMES = frozenset(
    normal(name) for names in (*_SACCT.values(), *_TABLE.values()) for name in names.split()
)


class Column(NamedTuple):
    at: int
    header: str
    unit: float = 1.0  # Of a bare number, in seconds or MiB.
    resource: str = ""  # What to count, in a list of resources.


@dataclass(frozen=True)
class Schema:
    """`roles` has the job table's columns, `cluster`, `eligible_s`, `start_s`, `end_s` and `suspended_s`."""

    headers: Sequence[str]
    slurm: bool
    roles: dict[str, list[Column]]
    size: str
    missing: list[str]  # The roles without which no job can be read.

    @property
    def positions(self) -> list[int]:
        return sorted({column.at for columns in self.roles.values() for column in columns})

    def require_complete(self, name: str) -> None:
        if not self.missing:
            return
        if not self.slurm:
            raise CoralQError(
                f"{name}: the header has no column for {', '.join(self.missing)}. Name each one, as in "
                f"{option('columns', {self.missing[0]: 'HEADER'})}. It holds: {_listed(self.headers)}."
            )
        needs = _SACCT_NEEDS | {"processors": _size_names(self.size, _SACCT).split()[0]}
        cure = "Export"
        if self.missing == ["processors"] and "nodes" in self.roles:
            cure = f"Add {option('size', 'nodes')}, or export"
        elif self.missing == ["request_s"]:
            cure = f"Give all jobs one limit with {option('default_request_s')}, or export"
        lacking = ", ".join(needs[role] for role in self.missing)
        raise CoralQError(
            f"{name}: this sacct export lacks {lacking}. {cure} it again with:\n  {SACCT_COMMAND}"
        )


def find_schema(headers: Sequence[str], options: Options, *, slurm: bool | None = None) -> Schema:
    """Read the headers as sacct's or as a table's, whichever leaves less missing."""
    if slurm is not None:
        return _schema(headers, options, slurm)
    sacct, table = _schema(headers, options, True), _schema(headers, options, False)
    spelled_as_sacct = {"jobid", "jobidraw", "timelimit", "alloccpus"} & {name.lower() for name in headers}
    if spelled_as_sacct and table.missing and "submit_s" not in table.roles.keys() - sacct.roles.keys():
        return sacct
    return sacct if (len(sacct.missing), not spelled_as_sacct) <= (len(table.missing), False) else table


def mapped_headers(options: Options) -> set[str]:
    return {normal(_split_unit(header)[0]) for header in options.columns.values()}


def check_mapping(headers: Sequence[str], options: Options, name: str) -> None:
    for role, theirs in options.columns.items():
        if role not in _TABLE:
            raise CoralQError(f"{option('columns', {role: '...'})}: choose from {', '.join(_TABLE)}.")
        if normal(_split_unit(theirs)[0]) not in map(normal, headers):
            raise CoralQError(f"{name}: no column is named {theirs!r}. It has: {_listed(headers)}.")


def _schema(headers: Sequence[str], options: Options, slurm: bool) -> Schema:
    position = {normal(header): at for at, header in reversed(list(enumerate(headers)))}
    size, known = options.size or "cpus", _SACCT if slurm else _TABLE

    def column(name: str, role: str, unit: float | None = None) -> Column:
        at, key = position[normal(name)], normal(name)
        usual_unit = 60.0 if slurm and key.startswith("timelimit") else 1.0
        resource = _RESOURCES.get(role.removeprefix("allocated_"), "cpu") * key.endswith(("tres", "gres"))
        return Column(at, headers[at], unit or usual_unit, resource)

    def present(names: str, role: str) -> list[Column]:
        return [column(name, role) for name in names.split() if normal(name) in position][
            : None if slurm else 1
        ]

    roles = {role: present(names, role) for role, names in known.items()}
    if options.size or not roles.get("processors"):
        size = "nodes" if not slurm and not options.size and not roles["cpus"] else size
        roles["processors"] = present(_size_names(size, known), size)
    elif roles["processors"] == roles["nodes"]:
        size = "nodes"
    for role, theirs in options.columns.items():
        header, unit = _split_unit(theirs)
        if normal(header) in position:
            size = options.size or "cpus" if role == "processors" else size
            roles[role] = [column(header, size if role == "processors" else role, unit)]
    roles = {role: columns for role, columns in roles.items() if columns}
    derived = {"runtime_s": {"start_s", "end_s"} <= roles.keys(), "request_s": options.default_request_s}
    missing = [role for role in (*_SACCT_NEEDS, "processors") if role not in roles and not derived.get(role)]
    return Schema(headers, slurm, roles, size, missing)


def _size_names(size: str, known: dict[str, str]) -> str:
    return (known | _HELD if known is _SACCT else known)["allocated_cpus" if size == "allocated" else size]


def _split_unit(text: str) -> tuple[str, float | None]:
    """`time_limit:min` names a column and its unit."""
    header, _, unit = text.rpartition(":")
    return (header, _UNITS[unit]) if header and unit in _UNITS else (text, None)


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(header[:40] for header in headers[:150] if header)
