"""A Slurm site, as far as the replay models it. Every default is Slurm's own.

A TRES is named as Slurm names it, in lower case: `cpu`, `mem` (MiB), `node`, `billing`, `gres/gpu` and
`gres/gpu:TYPE`. A limit that is not set is None, or absent from its mapping.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

Tres: TypeAlias = Mapping[str, float]
PreemptMode: TypeAlias = Literal["off", "requeue", "cancel"]


@dataclass(frozen=True)
class Node:
    name: str
    cpus: int  # Those that jobs may have.
    memory_mib: float = 1.0
    gpus: Mapping[str, int] = field(default_factory=dict)  # By type. One with no type is under "".
    features: frozenset[str] = frozenset()
    weight: int = 1
    cpus_per_unit: int = 1  # CPUs go out in these steps: a core's under CR_Core, a socket's under CR_Socket.
    down: bool = False  # Or drained, at the export. A replay ignores this; a forecast does not.


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: tuple[str, ...] = ()
    default: bool = False
    up: bool = True  # Whether its jobs are scheduled.
    priority_tier: int = 1
    priority_job_factor: int = 1
    max_time_s: float | None = None
    max_nodes: int | None = None
    exclusive: bool = False  # Every job gets whole nodes: OverSubscribe=EXCLUSIVE, or select/linear.
    least_loaded: bool = False  # LLN, or CR_LLN.
    qos: str = ""  # Its limits come before those of the job's own QOS.
    preempt_mode: PreemptMode | None = None  # Of its jobs. None is the site's.
    grace_s: float = 0.0
    billing_weights: Tres = field(default_factory=dict)  # That of `mem` is for one MiB.
    # For a job whose log gives no memory. With neither, the site's apply.
    default_memory_per_cpu_mib: float | None = None
    default_memory_per_node_mib: float | None = None


@dataclass(frozen=True)
class Limits:
    """On a set of running jobs together."""

    jobs: int | None = None
    tres: Tres = field(default_factory=dict)
    running_tres_minutes: Tres = field(default_factory=dict)  # GrpTRESRunMins and its kin.


@dataclass(frozen=True)
class Qos:
    name: str
    priority: int = 0
    usage_factor: float = 1.0
    group: Limits = Limits()  # GrpJobs, GrpTRES, GrpTRESRunMins
    per_user: Limits = Limits()  # MaxJobsPU, MaxTRESPU, MaxTRESRunMinsPU
    per_account: Limits = Limits()  # MaxJobsPA, MaxTRESPA, MaxTRESRunMinsPA
    max_tres_per_job: Tres = field(default_factory=dict)
    max_wall_s: float | None = None
    preempts: frozenset[str] = frozenset()  # Names of other QOS.
    preempt_mode: PreemptMode | None = None  # Of its jobs. None is the site's.
    preempt_exempt_s: float | None = None
    grace_s: float = 0.0
    # In lower case. Modelled: overpartqos, partitiontimelimit, partitionmaxnodes, noreserve.
    flags: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Association:
    """An account, when `user` is empty, or else a user in that account.

    `max_jobs`, `max_tres_per_job`, `max_wall_s`, `priority` and `default_qos` are inherited where not set.
    """

    account: str
    user: str = ""
    parent: str = ""  # An account's parent account. It is empty for root, and for users.
    partition: str = ""
    shares: int | None = 1  # None is Fairshare=parent.
    priority: int | None = None
    group: Limits = Limits()  # GrpJobs, GrpTRES, GrpTRESRunMins
    max_jobs: int | None = None
    max_tres_per_job: Tres = field(default_factory=dict)
    max_wall_s: float | None = None
    default_qos: str = ""
    raw_usage: float = 0.0  # At the time of the export. A replay does not start from it; a forecast does.


@dataclass(frozen=True)
class Reservation:
    """Only jobs that name it run in it. A reservation that repeats is listed once for each time."""

    name: str
    start_s: float  # Unix time. Where the files give a wall clock, it is read as the log's is.
    end_s: float
    nodes: tuple[str, ...] = ()
    cpus: int = 0  # Where its nodes are unknown, this says how many there are.


@dataclass(frozen=True)
class Outage:
    """A time when part of the machine took no new jobs."""

    start_s: float  # Unix time.
    end_s: float
    share: float
    foreseen: bool = False  # Whether the scheduler drained the machine for it, as for maintenance.


@dataclass(frozen=True)
class UserCap:
    """The most that a user ran at once. It holds for their jobs that were submitted from `since_s` on."""

    user: str
    jobs: int
    processors: int
    since_s: float = 0.0  # Unix time.


@dataclass(frozen=True)
class Priority:
    multifactor: bool = True  # Otherwise jobs rank by arrival.
    weight_age: float = 0.0
    weight_fair_share: float = 0.0
    weight_job_size: float = 0.0
    weight_partition: float = 0.0
    weight_qos: float = 0.0
    weight_association: float = 0.0
    weight_tres: Tres = field(default_factory=dict)
    max_age_s: float = 7 * 86400
    half_life_s: float = 7 * 86400  # Zero is no decay.
    usage_reset: Literal["none", "daily", "weekly", "monthly", "quarterly", "yearly"] = "none"
    calc_period_s: float = 300
    favor_small: bool = False
    dampening: float = 1.0  # FairShareDampeningFactor, which only classic fair share uses.
    # In lower case. Modelled: no_fair_tree, small_relative_to_time, max_tres, no_normal_assoc,
    # no_normal_part, no_normal_qos, no_normal_tres. A reader spells no_normal_all out.
    flags: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SchedulerParameters:
    """Named as in slurm.conf, with times in seconds. A count of zero is no limit."""

    backfill: bool = True  # SchedulerType=sched/backfill, and bf_interval is not -1.
    default_queue_depth: int = 100
    partition_job_depth: int = 0
    sched_interval_s: float = 60
    batch_sched_delay_s: float = 3
    sched_max_job_start: int = 0
    assoc_limit_stop: bool = False
    pack_serial_at_end: bool = False
    bf_interval_s: float = 30
    bf_window_s: float = 86400
    bf_resolution_s: float = 60
    bf_max_job_test: int = 500
    bf_max_job_start: int = 0
    bf_max_job_user: int = 0
    bf_max_job_part: int = 0
    bf_max_job_assoc: int = 0
    bf_max_job_user_part: int = 0
    bf_max_job_array_resv: int = 20
    bf_job_part_count_reserve: int = 0
    bf_min_age_reserve_s: float = 0
    bf_min_prio_reserve: float = 0
    time_min_as_soft_limit: bool = False
    preempt_youngest_first: bool = False


@dataclass(frozen=True)
class Preemption:
    by: Literal["none", "partition", "qos"] = "none"
    mode: PreemptMode = "off"
    exempt_s: float = 0.0
    requeue: bool = True  # JobRequeue. Without it, a job that would be requeued is cancelled.


@dataclass(frozen=True)
class Site:
    """With no nodes the machine is one pool of the log's size. With no associations all users are equal.

    With nodes but no partitions, one partition holds them all. A user, account or QOS that a log names and
    the site lacks is added with Slurm's defaults.
    """

    name: str = "site"
    version: str = ""  # Slurm's, where known.
    nodes: tuple[Node, ...] = ()  # In Slurm's order.
    partitions: tuple[Partition, ...] = ()
    qos: tuple[Qos, ...] = ()
    associations: tuple[Association, ...] = ()  # In sshare's order, which Fair Tree breaks ties by.
    reservations: tuple[Reservation, ...] = ()
    outages: tuple[Outage, ...] = ()  # No file holds these three. They are inferred from a log.
    user_caps: tuple[UserCap, ...] = ()
    holds_s: Mapping[str, float] = field(default_factory=dict)  # By job id: how long it was not eligible.
    priority: Priority = Priority()
    scheduler: SchedulerParameters = SchedulerParameters()
    preemption: Preemption = Preemption()
    counts_memory: bool = True  # SelectTypeParameters names Memory.
    enforces_limits: bool = True  # AccountingStorageEnforce has limits or safe.
    default_memory_per_cpu_mib: float | None = None  # With neither, a job takes its nodes' whole memory.
    default_memory_per_node_mib: float | None = None
    not_modelled: tuple[str, ...] = ()  # What affects scheduling and is ignored, by its name in Slurm.
    warnings: tuple[str, ...] = ()
    files: tuple[Path, ...] = field(default=(), compare=False)  # Those that were read, includes too.
