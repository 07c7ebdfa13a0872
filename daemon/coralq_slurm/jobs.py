"""The controller's jobs."""

import re
import signal as signals
from dataclasses import dataclass, field
from typing import Any, Self

from coralq_slurm import job_formats
from coralq_slurm.collection import Collection, Record
from coralq_slurm.commands import complete, new_delimiter, run, run_patiently, split_columns
from coralq_slurm.errors import RPCError
from coralq_slurm.submission import JobSubmitDescription

_SQUEUE = ("squeue", "--all", "--states=all")
_NO_JSON = re.compile(r"json|serializer|data_parser|openapi|plugin", re.IGNORECASE)
_SIGNAL_TARGETS = {"children": [], "batch": ["--batch"], "all": ["--full"]}


@dataclass(repr=False)
class Job(Record):
    """A job. `Job(7)` can be cancelled, held and so on; `Job.load(7)` also has its attributes.

    Limits are minutes (None when unlimited), `run_time` is seconds, times are epoch seconds, memory is MiB.
    """

    id: int
    name: str | None = None
    state: str = "UNKNOWN"
    state_reason: str | None = None
    user_id: int | None = None
    user_name: str | None = None
    group_id: int | None = None
    group_name: str | None = None
    account: str | None = None
    association_id: int | None = None
    partition: str | None = None
    qos: str | None = None
    cluster: str | None = None
    reservation: str | None = None
    wckey: str | None = None
    priority: int | None = None
    nice: int = 0
    dependencies: dict[str, Any] = field(default_factory=dict)
    time_limit: int | None = None
    time_limit_min: int | None = None
    run_time: int = 0
    submit_time: int | None = None
    eligible_time: int | None = None
    accrue_time: int | None = None
    start_time: int | None = None
    end_time: int | None = None
    deadline: int | None = None
    suspend_time: int | None = None
    preempt_time: int | None = None
    pre_suspension_time: int | None = None
    cpus: int | None = None
    num_nodes: int | None = None
    max_nodes: int | None = None
    ntasks: int | None = None
    ntasks_per_node: int | None = None
    cpus_per_task: int | None = None
    min_cpus_per_node: int | None = None
    memory: int | None = None
    memory_per_cpu: int | None = None
    memory_per_node: int | None = None
    allocated_nodes: str | None = None
    required_nodes: str | None = None
    excluded_nodes: str | None = None
    scheduled_nodes: str | None = None
    batch_host: str | None = None
    submit_host: str | None = None
    constraints: list[str] = field(default_factory=list)
    licenses: list[str] = field(default_factory=list)
    array_id: int | None = None
    array_task_id: int | None = None
    array_tasks_waiting: str | None = None
    array_tasks_parallel: int | None = None
    heterogeneous_id: int | None = None
    heterogeneous_offset: int | None = None
    is_batch_job: bool = False
    is_requeueable: bool = False
    requeue_count: int | None = None
    exit_code: int | None = None
    exit_code_signal: int | None = None
    derived_exit_code: int | None = None
    derived_exit_code_signal: int | None = None
    comment: str | None = None
    admin_comment: str | None = None
    system_comment: str | None = None
    command: str | None = None
    working_directory: str | None = None
    standard_input: str | None = None
    standard_output: str | None = None
    standard_error: str | None = None

    def __post_init__(self) -> None:
        self.id = int(self.id)
        if self.id < 0:
            raise ValueError(f"{self.id} is not a job id.")

    def __repr__(self) -> str:
        return f"Job({self.id})"

    @property
    def cpu_time(self) -> int:
        return self.run_time * (self.cpus or 0)

    @staticmethod
    def load(job_id: int) -> "Job":
        job_id = Job(job_id).id
        # Before 23.11, JSON holds every job whatever is asked for; later, an array's id gives all its tasks.
        found = Jobs(_query(f"--jobs={job_id}")).get(job_id)
        if found is None:
            raise RPCError(msg=f"Invalid job id specified: {job_id}")
        return found

    def modify(self, changes: JobSubmitDescription) -> None:
        """Apply the attributes that `changes` sets. An array's own id changes all its tasks."""
        if arguments := changes._update_arguments():
            run_patiently("scontrol", "update", f"JobId={self.id}", *arguments)

    def cancel(self) -> None:
        """Cancel the job. One that has ended, or that Slurm has forgotten, raises nothing."""
        self._scancel(kills=True)

    def send_signal(self, signal: int | str, steps: str = "children", hurry: bool = False) -> None:
        """Signal the job's steps ("children"), its batch script ("batch"), or both ("all")."""
        if steps not in _SIGNAL_TARGETS:
            raise ValueError(f"steps is {steps!r}; it must be one of {', '.join(_SIGNAL_TARGETS)}.")
        if isinstance(signal, str) and not signal.isdigit():
            name = "SIG" + signal.upper().removeprefix("SIG")
            if name not in signals.Signals.__members__:
                raise ValueError(f"{signal!r} is not a signal.")
            signal = signals.Signals[name]
        options = [f"--signal={int(signal)}", *_SIGNAL_TARGETS[steps], *(["--hurry"] if hurry else [])]
        self._scancel(*options, kills=int(signal) == signals.SIGKILL)

    def hold(self, mode: str | None = None) -> None:
        """Hold the job. With mode "user", its owner may release a hold that an administrator placed."""
        run("scontrol", "uhold" if mode == "user" else "hold", str(self.id))

    def release(self) -> None:
        run("scontrol", "release", str(self.id))

    def requeue(self, hold: bool = False) -> None:
        run("scontrol", "requeuehold" if hold else "requeue", str(self.id))

    def suspend(self) -> None:
        run("scontrol", "suspend", str(self.id))

    def unsuspend(self) -> None:
        run("scontrol", "resume", str(self.id))

    def get_batch_script(self) -> str:
        done = complete("scontrol", "write", "batch_script", str(self.id), "-")
        if not done.stdout:  # scontrol exits with 0 even so.
            raise RPCError(msg=f"Job {self.id} has no script: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode(errors="replace")

    def _scancel(self, *options: str, kills: bool) -> None:
        harmless = ["already completing or completed", *["Invalid job id"] * kills]
        # Without --signal, scancel may exit with 0 after an error, and complains only when it is verbose.
        try:
            complaints = complete("scancel", "--verbose", *options, str(self.id)).stderr.decode(
                errors="replace"
            )
        except RPCError as error:
            if any(reason in error.msg for reason in harmless):
                return
            raise
        for line in complaints.splitlines():
            if "Kill job error" in line and not any(reason in line for reason in harmless):
                raise RPCError(msg=line)


class Jobs(Collection[int, Job]):
    """Jobs by id."""

    _record = Job
    _key = "id"

    @classmethod
    def load(cls, preload_passwd_info: bool = False, frozen: bool = False) -> Self:
        """Fetch every job that the controller remembers. Names of users are always looked up."""
        return cls(_query(), frozen=frozen)

    @classmethod
    def parse(cls, output: str) -> Self:
        """Read the saved output of `squeue --json`, `scontrol --json show job` or `scontrol show job`."""
        output = output.lstrip("\ufeff \t\r\n")
        if not output.startswith(("{", "JobId=", "No jobs in the system")):
            raise RPCError(msg="This is not the output of `squeue --json` or `scontrol show job`.")
        read = job_formats.from_json if output.startswith("{") else job_formats.from_text
        return cls(Job(**fields) for fields in read(output))

    @property
    def cpus(self) -> int:
        return self._total("cpus")

    @property
    def ntasks(self) -> int:
        return self._total("ntasks")

    @property
    def memory(self) -> int:
        return self._total("memory")

    @property
    def cpu_time(self) -> int:
        return self._total("cpu_time")


def load_briefly(*filters: str) -> list[Job]:
    """Fetch jobs through squeue's columns: light on a large queue, but some attributes stay unset."""
    delimiter = new_delimiter()
    columns = ",".join(f"{column}:{delimiter}" for column in job_formats.COLUMNS)
    output = run(*_SQUEUE, "--noheader", f"--Format={columns}", *filters)
    table = split_columns(output, delimiter, job_formats.COLUMNS)
    return [Job(**fields) for fields in job_formats.from_columns(table)]


def load_fully(*filters: str) -> list[Job]:
    """Fetch jobs through squeue's JSON."""
    return [Job(**fields) for fields in job_formats.from_json(run(*_SQUEUE, "--json", *filters))]


def _query(*filters: str) -> list[Job]:
    try:
        return load_fully(*filters)
    except RPCError as error:
        if error.errno > 0 and _NO_JSON.search(error.msg):  # This Slurm was built without its JSON plugins.
            return load_briefly(*filters)
        raise
