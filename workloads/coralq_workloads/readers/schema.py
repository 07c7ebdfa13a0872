"""Which of a table's columns holds what: sacct's field names, and the usual headers of other tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coralq_common.errors import CoralQError
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_COMMAND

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
    "request_s": "TimelimitRaw Timelimit",
    "cpus": "ReqCPUS ReqTRES AllocCPUS NCPUS AllocTRES",
    "allocated": "AllocCPUS NCPUS AllocTRES",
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
    "request_s": "request_s wall_time requested_time request",
    "processors": "processors node_num requested_number_of_resources requested_processors",
    "cpus": "cpus cpu_num ncpus num_cpus cores procs",
    "allocated": "allocated allocated_processors",
    "nodes": "nodes node_num nnodes num_nodes",
    "gpus": "gpus gpu_num ngpus num_gpus",
}
_SIZES = ("cpus", "allocated", "nodes", "gpus")
_MAPPABLE = tuple(role for role in _TABLE if role not in _SIZES)
_UNITS_S = {"ms": 0.001, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_RESOURCES = {"cpus": "cpu", "allocated": "cpu", "nodes": "node", "gpus": "gpu"}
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
    unit_s: float = 1.0  # Of a duration that is a bare number.
    resource: str = ""  # What to count, in a list of resources.


@dataclass(frozen=True)
class Schema:
    """`roles` has the job table's columns, `cluster`, `eligible_s`, `start_s`, `end_s` and `allocated`."""

    headers: Sequence[str]
    slurm: bool
    roles: dict[str, list[Column]]
    size: str

    @property
    def positions(self) -> list[int]:
        return sorted({column.at for columns in self.roles.values() for column in columns})

    @property
    def missing(self) -> list[str]:
        present = set(self.roles) | ({"runtime_s"} if {"start_s", "end_s"} <= set(self.roles) else set())
        return [role for role in (*_SACCT_NEEDS, "processors") if role not in present]

    def require_complete(self, name: str) -> None:
        if not self.missing:
            return
        if not self.slurm:
            raise CoralQError(
                f"{name}: the header has no column for {', '.join(self.missing)}. Name each one, as in "
                f"--column {self.missing[0]}=HEADER. The header holds: {_listed(self.headers)}."
            )
        needs = _SACCT_NEEDS | {"processors": _SACCT[self.size].split()[0]}
        by_nodes = self.missing == ["processors"] and "nnodes" in map(normal, self.headers)
        raise CoralQError(
            f"{name}: this sacct export lacks {', '.join(needs[role] for role in self.missing)}. "
            f"{'Add --size nodes, or export' if by_nodes else 'Export'} it again with:\n  {SACCT_COMMAND}"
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
        if role not in _MAPPABLE:
            raise CoralQError(f"--column {role}=...: choose from {', '.join(_MAPPABLE)}.")
        if normal(_split_unit(theirs)[0]) not in map(normal, headers):
            raise CoralQError(f"{name}: no column is named {theirs!r}. It has: {_listed(headers)}.")


def _schema(headers: Sequence[str], options: Options, slurm: bool) -> Schema:
    position = {normal(header): at for at, header in reversed(list(enumerate(headers)))}
    size = options.size or "cpus"

    def column(name: str, unit_s: float | None = None) -> Column:
        at, key = position[normal(name)], normal(name)
        usual_unit_s = 60.0 if slurm and key.startswith("timelimit") else 1.0
        resource = _RESOURCES[size] if key.endswith(("tres", "gres")) else ""
        return Column(at, headers[at], unit_s or usual_unit_s, resource)

    roles = {
        role: [column(name) for name in names.split() if normal(name) in position][: None if slurm else 1]
        for role, names in (_SACCT if slurm else _TABLE).items()
    }
    sizes = {unit: roles.pop(unit) for unit in _SIZES}
    if options.size or not roles.get("processors"):
        if not slurm and not options.size and not sizes[size]:
            size = "nodes"
        roles["processors"] = sizes[size]
    elif roles["processors"] == sizes["nodes"]:
        size = "nodes"
    if slurm and size == "cpus" and sizes["allocated"][:1] != sizes["cpus"][:1]:
        roles["allocated"] = sizes["allocated"][:1]  # Only to compare with.
    for role, theirs in options.columns.items():
        header, unit_s = _split_unit(theirs)
        if normal(header) in position:
            roles[role] = [column(header, unit_s)]
            size = options.size or "cpus" if role == "processors" else size
    return Schema(headers, slurm, {role: columns for role, columns in roles.items() if columns}, size)


def _split_unit(text: str) -> tuple[str, float | None]:
    """`time_limit:min` names a column and its unit."""
    header, _, unit = text.rpartition(":")
    return (header, _UNITS_S[unit]) if header and unit in _UNITS_S else (text, None)


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(header[:40] for header in headers[:150] if header)
