"""Nodes, partitions and reservations.

22.05 has no JSON for these, so they come from scontrol's text. Only administrators write its free text (a
node's reason and comment), which stands last: the first use of each key counts.
"""

from dataclasses import dataclass, field
from typing import Self

from coralq_slurm import values
from coralq_slurm.collection import Collection, Record
from coralq_slurm.commands import run
from coralq_slurm.errors import RPCError


def show(entity: str, name: str | None = None) -> list[dict[str, str]]:
    if name is not None and (not name or name.startswith("-")):
        raise RPCError(msg=f"There is no {entity} {name!r}.")
    output = run("scontrol", "--all", "--oneliner", "show", entity, *([name] if name else []))
    found = [dict(reversed(values.pairs(text))) for text in values.records(output, f"{entity.title()}Name")]
    if name and not found:
        raise RPCError(msg=f"There is no {entity} {name!r}.")
    return found


def _generic_resources(text: str | None) -> dict[str, int]:
    """Turn `gpu:a100:4(S:0-1),fpga:1` into `{"gpu:a100": 4, "fpga": 1}`."""
    items = (item.partition("(")[0].rpartition(":") for item in values.words(text))
    return {name: amount for name, _, number in items if name and (amount := values.count(number))}


@dataclass
class Node(Record):
    name: str
    state: str = "UNKNOWN"
    reason: str | None = None
    comment: str | None = None
    address: str | None = None
    hostname: str | None = None
    architecture: str | None = None
    operating_system: str | None = None
    slurm_version: str | None = None
    partitions: list[str] = field(default_factory=list)
    available_features: list[str] = field(default_factory=list)
    active_features: list[str] = field(default_factory=list)
    configured_gres: dict[str, int] = field(default_factory=dict)
    total_cpus: int = 0
    effective_cpus: int = 0
    allocated_cpus: int = 0
    idle_cpus: int = 0
    cpu_load: float = 0.0
    boards: int | None = None
    sockets: int | None = None
    cores_per_socket: int | None = None
    threads_per_core: int | None = None
    real_memory: int | None = None
    allocated_memory: int | None = None
    free_memory: int | None = None
    temporary_disk: int | None = None
    weight: int | None = None
    boot_time: int | None = None
    slurmd_start_time: int | None = None
    last_busy_time: int | None = None

    @staticmethod
    def load(name: str) -> "Node":
        return _node(show("node", name)[0])


def _node(node: dict[str, str]) -> Node:
    total, allocated = int(node["CPUTot"]), int(node["CPUAlloc"])
    effective = values.integer(node.get("CPUEfctv")) or total
    reason = values.text(node.get("Reason"))
    return Node(
        name=node["NodeName"],
        state=node["State"],
        reason=reason and (reason.rpartition(" [")[0] or reason),  # It ends with " [who@when]".
        comment=values.text(node.get("Comment")),
        address=node.get("NodeAddr"),
        hostname=node.get("NodeHostName"),
        architecture=node.get("Arch"),
        operating_system=node.get("OS"),
        slurm_version=node.get("Version"),
        partitions=values.words(node.get("Partitions")),
        available_features=values.words(node.get("AvailableFeatures")),
        active_features=values.words(node.get("ActiveFeatures")),
        configured_gres=_generic_resources(node.get("Gres")),
        total_cpus=total,
        effective_cpus=effective,
        allocated_cpus=allocated,
        idle_cpus=effective - allocated,
        cpu_load=float(values.text(node.get("CPULoad")) or 0),
        boards=values.integer(node.get("Boards")),
        sockets=values.integer(node.get("Sockets")),
        cores_per_socket=values.integer(node.get("CoresPerSocket")),
        threads_per_core=values.integer(node.get("ThreadsPerCore")),
        real_memory=values.integer(node.get("RealMemory")),
        allocated_memory=values.integer(node.get("AllocMem")),
        free_memory=values.integer(node.get("FreeMem")),
        temporary_disk=values.integer(node.get("TmpDisk")),
        weight=values.integer(node.get("Weight")),
        boot_time=values.timestamp(node.get("BootTime")),
        slurmd_start_time=values.timestamp(node.get("SlurmdStartTime")),
        last_busy_time=values.timestamp(node.get("LastBusyTime")),
    )


class Nodes(Collection[str, Node]):
    """Nodes by name."""

    _record = Node

    @classmethod
    def load(cls, preload_passwd_info: bool = False) -> Self:
        return cls(map(_node, show("node")))

    @property
    def total_cpus(self) -> int:
        return self._total("total_cpus")

    @property
    def effective_cpus(self) -> int:
        return self._total("effective_cpus")

    @property
    def allocated_cpus(self) -> int:
        return self._total("allocated_cpus")

    @property
    def idle_cpus(self) -> int:
        return self._total("idle_cpus")

    @property
    def real_memory(self) -> int:
        return self._total("real_memory")

    @property
    def allocated_memory(self) -> int:
        return self._total("allocated_memory")

    @property
    def free_memory(self) -> int:
        return self._total("free_memory")


@dataclass
class Partition(Record):
    """A partition. Times are minutes, and None when unlimited or unset."""

    name: str
    state: str = "UNKNOWN"
    nodes: str | None = None
    is_default: bool = False
    is_hidden: bool = False
    max_time: int | None = None
    default_time: int | None = None
    min_nodes: int | None = None
    max_nodes: int | None = None
    total_nodes: int = 0
    total_cpus: int = 0
    priority_job_factor: int | None = None
    priority_tier: int | None = None
    preempt_mode: str | None = None
    oversubscribe: str | None = None
    qos: str | None = None
    allowed_accounts: list[str] = field(default_factory=list)
    allowed_groups: list[str] = field(default_factory=list)
    allowed_qos: list[str] = field(default_factory=list)
    default_memory_per_cpu: int | None = None
    default_memory_per_node: int | None = None
    max_memory_per_cpu: int | None = None
    max_memory_per_node: int | None = None

    @staticmethod
    def load(name: str) -> "Partition":
        return _partition(show("partition", name)[0])


def _partition(partition: dict[str, str]) -> Partition:
    return Partition(
        name=partition["PartitionName"],
        state=partition["State"],
        nodes=values.text(partition.get("Nodes")),
        is_default=partition.get("Default") == "YES",
        is_hidden=partition.get("Hidden") == "YES",
        max_time=values.minutes(partition.get("MaxTime")),
        default_time=values.minutes(partition.get("DefaultTime")),
        min_nodes=values.count(partition.get("MinNodes")),
        max_nodes=values.count(partition.get("MaxNodes")),
        total_nodes=values.count(partition.get("TotalNodes")) or 0,
        total_cpus=values.count(partition.get("TotalCPUs")) or 0,
        priority_job_factor=values.integer(partition.get("PriorityJobFactor")),
        priority_tier=values.integer(partition.get("PriorityTier")),
        preempt_mode=partition.get("PreemptMode"),
        oversubscribe=partition.get("OverSubscribe"),
        qos=values.text(partition.get("QoS")),
        allowed_accounts=values.words(partition.get("AllowAccounts")),
        allowed_groups=values.words(partition.get("AllowGroups")),
        allowed_qos=values.words(partition.get("AllowQos")),
        default_memory_per_cpu=values.integer(partition.get("DefMemPerCPU")),
        default_memory_per_node=values.integer(partition.get("DefMemPerNode")),
        max_memory_per_cpu=values.integer(partition.get("MaxMemPerCPU")),
        max_memory_per_node=values.integer(partition.get("MaxMemPerNode")),
    )


class Partitions(Collection[str, Partition]):
    """Partitions by name, hidden ones included."""

    _record = Partition

    @classmethod
    def load(cls) -> Self:
        return cls(map(_partition, show("partition")))

    @property
    def total_cpus(self) -> int:
        return self._total("total_cpus")

    @property
    def total_nodes(self) -> int:
        return self._total("total_nodes")


@dataclass
class Reservation(Record):
    name: str
    start_time: int | None = None
    end_time: int | None = None
    nodes: str | None = None
    partition: str | None = None
    users: list[str] = field(default_factory=list)
    accounts: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    @staticmethod
    def load(name: str) -> "Reservation":
        return _reservation(show("reservation", name)[0])


def _reservation(reservation: dict[str, str]) -> Reservation:
    return Reservation(
        name=reservation["ReservationName"],
        start_time=values.timestamp(reservation.get("StartTime")),
        end_time=values.timestamp(reservation.get("EndTime")),
        nodes=values.text(reservation.get("Nodes")),
        partition=values.text(reservation.get("PartitionName")),
        users=values.words(reservation.get("Users")),
        accounts=values.words(reservation.get("Accounts")),
        flags=values.words(reservation.get("Flags")),
    )


class Reservations(Collection[str, Reservation]):
    """Reservations by name."""

    _record = Reservation

    @classmethod
    def load(cls) -> Self:
        return cls(map(_reservation, show("reservation")))
