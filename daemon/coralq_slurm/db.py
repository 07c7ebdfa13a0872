"""Jobs in the accounting database, through sacct."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from coralq_slurm import values
from coralq_slurm.collection import Collection, Record
from coralq_slurm.commands import new_delimiter, rows_of, run, split_columns
from coralq_slurm.errors import RPCError
from coralq_slurm.submission import spell_time

__all__ = ["Job", "JobFilter", "Jobs"]

_COLUMNS = (
    *("JobIDRaw", "JobID", "JobName", "State", "Reason", "UID", "User", "GID", "Group", "Account", "Cluster"),
    *("Partition", "QOS", "Reservation", "WCKey", "Priority", "Submit", "Eligible", "Start", "End"),
    *("ElapsedRaw", "Suspended", "TimelimitRaw", "ReqCPUS", "AllocCPUS", "NNodes", "ReqTRES", "NodeList"),
    *("Constraints", "ExitCode", "DerivedExitCode", "Comment", "AdminComment", "SubmitLine", "WorkDir"),
)
Names = Iterable[str | int] | str | None


@dataclass
class JobFilter:
    """Which jobs to load: those that were eligible or running between the two times, and match every list.

    Times are epoch seconds, datetimes, or strings as sacct takes them. With neither `ids` nor `start_time`,
    sacct starts at the last midnight. `truncate_time` cuts each job's times to that period. `cpus`, `nodes`
    and `timelimit` (minutes) match exactly, or are the least where their `max_` is given too.
    """

    ids: Names = None
    start_time: int | str | datetime | None = None
    end_time: int | str | datetime | None = None
    users: Names = None
    accounts: Names = None
    partitions: Names = None
    names: Names = None
    qos: Names = None
    groups: Names = None
    clusters: Names = None
    wckeys: Names = None
    nodelist: Names = None
    truncate_time: bool = False
    association_ids: Names = None
    constraints: Names = None
    cpus: int | None = None
    max_cpus: int | None = None
    nodes: int | None = None
    max_nodes: int | None = None
    timelimit: int | str | None = None
    max_timelimit: int | str | None = None

    def _options(self) -> list[str]:
        lists = {
            "jobs": self.ids,
            "user": self.users,
            "accounts": self.accounts,
            "partition": self.partitions,
            "qos": self.qos,
            "group": self.groups,
            "clusters": self.clusters,
            "wckeys": self.wckeys,
            "nodelist": self.nodelist,
            "associations": self.association_ids,
            "constraints": self.constraints,
        }
        sizes = {"ncpus": (self.cpus, self.max_cpus), "nnodes": (self.nodes, self.max_nodes)}
        limits = {"min": self.timelimit, "max": self.timelimit and self.max_timelimit}
        times = {"starttime": self.start_time, "endtime": self.end_time}
        return [
            *([] if self.users else ["--allusers"]),
            *(f"--{option}={','.join(_listed(items))}" for option, items in lists.items() if items),
            *(f"--{option}={spell_time(moment)}" for option, moment in times.items() if moment is not None),
            *(f"--{option}={least}-{most or least}" for option, (least, most) in sizes.items() if least),
            *(f"--timelimit-{end}={limit}" for end, limit in limits.items() if limit),
            *(["--truncate"] if self.truncate_time else []),
        ]


def _listed(items: Names) -> list[str]:
    return items.split(",") if isinstance(items, str) else [str(item) for item in items or ()]


@dataclass(repr=False)
class Job(Record):
    """A job's last run. `time_limit` is minutes, and None when unlimited or left to the partition."""

    id: int
    name: str | None = None
    state: str = "UNKNOWN"
    state_reason: str | None = None
    cancelled_by: str | None = None
    user_id: int | None = None
    user_name: str | None = None
    group_id: int | None = None
    group_name: str | None = None
    account: str | None = None
    cluster: str | None = None
    partition: str | None = None
    qos: str | None = None
    reservation: str | None = None
    wckey: str | None = None
    priority: int | None = None
    submit_time: int | None = None
    eligible_time: int | None = None
    start_time: int | None = None
    end_time: int | None = None
    elapsed_time: int = 0
    suspended_time: int = 0
    time_limit: int | None = None
    cpus: int | None = None
    requested_cpus: int | None = None
    num_nodes: int | None = None
    memory: int | None = None
    nodelist: str | None = None
    constraints: str | None = None
    array_id: int | None = None
    array_task_id: int | None = None
    array_tasks_waiting: str | None = None
    heterogeneous_id: int | None = None
    heterogeneous_offset: int | None = None
    exit_code: int = 0
    exit_code_signal: int = 0
    derived_exit_code: int = 0
    derived_exit_code_signal: int = 0
    comment: str | None = None
    admin_comment: str | None = None
    submit_command: str | None = None
    working_directory: str | None = None
    requested_tres: str | None = None

    def __repr__(self) -> str:
        return f"db.Job({self.id})"

    @staticmethod
    def load(job_id: int, cluster: str | None = None) -> "Job":
        found = Jobs.load(JobFilter(ids=[int(job_id)], clusters=cluster)).get(int(job_id))
        if found is None:
            raise RPCError(msg=f"Job {job_id} is not in the accounting database.")
        return found


class Jobs(Collection[int, Job]):
    """Accounted jobs by id."""

    _record = Job
    _key = "id"
    _filter: JobFilter | None = None

    @classmethod
    def load(cls, db_filter: JobFilter | None = None) -> Self:
        db_filter = db_filter or JobFilter()
        # Names are matched here, because sacct would split one at a comma or a quote.
        names = _listed(db_filter.names)
        jobs = cls(job for job in query(*db_filter._options()) if not names or job.name in names)
        jobs._filter = db_filter
        return jobs

    def _fetch(self) -> Self:
        return self.load(self._filter)

    @property
    def cpus(self) -> int:
        return self._total("cpus")

    @property
    def nodes(self) -> int:
        return self._total("num_nodes")

    @property
    def memory(self) -> int:
        return self._total("memory")


def query(*options: str) -> list[Job]:
    """Run sacct with `options`, and return a job for each row."""
    delimiter = new_delimiter()
    layout = ("--parsable", "--noheader", f"--delimiter={delimiter}", f"--format={','.join(_COLUMNS)}")
    output = run("sacct", "--allocations", "--noconvert", *layout, *options)
    return [_job(row) for row in rows_of(split_columns(output, delimiter, _COLUMNS))]


def _job(row: dict[str, str]) -> Job:
    state, _, canceller = row["State"].partition(" by ")
    array, _, task = row["JobID"].partition("_")
    leader, _, offset = row["JobID"].partition("+")
    nodes = None if row["NodeList"] == "None assigned" else values.text(row["NodeList"])
    code, signal = values.exit_status(row["ExitCode"])
    derived_code, derived_signal = values.exit_status(row["DerivedExitCode"])
    return Job(
        id=int(row["JobIDRaw"]),
        name=row["JobName"] or None,
        state=state,
        state_reason=values.text(row["Reason"]),
        cancelled_by=values.user_name(int(canceller)) if canceller.isdigit() else None,
        user_id=values.integer(row["UID"]),
        user_name=row["User"] or None,
        group_id=values.integer(row["GID"]),
        group_name=row["Group"] or None,
        account=row["Account"] or None,
        cluster=row["Cluster"] or None,
        partition=row["Partition"] or None,
        qos=row["QOS"] or None,
        reservation=row["Reservation"] or None,
        wckey=row["WCKey"] or None,
        priority=values.integer(row["Priority"]),
        submit_time=values.timestamp(row["Submit"]),
        eligible_time=values.timestamp(row["Eligible"]),
        # Some versions give a job that was cancelled in the queue a start equal to its end.
        start_time=values.timestamp(row["Start"]) if nodes else None,
        end_time=values.timestamp(row["End"]),
        elapsed_time=values.integer(row["ElapsedRaw"]) or 0,
        suspended_time=values.seconds(row["Suspended"]) or 0,
        time_limit=values.integer(row["TimelimitRaw"]) or None,
        cpus=values.count(row["AllocCPUS"]) or values.count(row["ReqCPUS"]),
        requested_cpus=values.count(row["ReqCPUS"]),
        num_nodes=values.count(row["NNodes"]),
        memory=values.memory_in(row["ReqTRES"]),
        nodelist=nodes,
        constraints=row["Constraints"] or None,
        array_id=int(array) if task else None,
        array_task_id=values.integer(task),
        array_tasks_waiting=task.strip("[]").partition("%")[0] if task.startswith("[") else None,
        heterogeneous_id=int(leader) if offset else None,
        heterogeneous_offset=values.integer(offset),
        exit_code=code,
        exit_code_signal=signal,
        derived_exit_code=derived_code,
        derived_exit_code_signal=derived_signal,
        comment=row["Comment"] or None,
        admin_comment=row["AdminComment"] or None,
        submit_command=row["SubmitLine"] or None,
        working_directory=row["WorkDir"] or None,
        requested_tres=row["ReqTRES"] or None,
    )
