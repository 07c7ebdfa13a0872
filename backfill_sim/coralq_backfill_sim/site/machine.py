"""Nodes, partitions and reservations."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, tzinfo

from coralq_backfill_sim.site import keywords
from coralq_backfill_sim.site.hosts import HostRanges, natural_order
from coralq_backfill_sim.site.model import Node, Partition, Reservation
from coralq_backfill_sim.site.records import Record, Remarks, SiteRecords, listed
from coralq_backfill_sim.site.settings import Selection, read_preempt_mode
from coralq_common.errors import CoralQError

MAX_NODE_CPUS = 65_533  # Slurm's own limit.

_UNUSABLE = re.compile(r"\b(down|drain|fail)", re.IGNORECASE)  # But not POWERED_DOWN.
_FUTURE = re.compile(r"\bfuture", re.IGNORECASE)
_PARTITION_NOT_MODELLED = (
    *("AllowAccounts", "AllowGroups", "AllowQos", "DenyAccounts", "DenyQos", "Alternate", "DefCpuPerGPU"),
    *("DefMemPerGPU", "ExclusiveTopo", "ExclusiveUser", "JobDefaults", "MaxCPUsPerNode", "MaxCPUsPerSocket"),
    *("MaxMemPerCPU", "MaxMemPerNode", "OverTimeLimit", "ReqResv", "RootOnly", "SelectTypeParameters"),
)
# With these, a reservation is as the model has it: the export lists each time that it repeated.
_PLAIN_RESERVATION_FLAGS = (
    "maint",
    "spec_nodes",
    "all_nodes",
    "part_nodes",
    "static",
    "no_hold_jobs_after_end",
)


def in_use(site: SiteRecords, name: str) -> bool:
    """Whether the replay has this node. In an export, one that is down is so only for the moment."""
    state = site.nodes[name].text("State")
    return not _FUTURE.search(state) and (site.exported or not _UNUSABLE.search(state))


def read_nodes(site: SiteRecords, selection: Selection, remarks: Remarks) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    of_record: dict[int, Node] = {}
    unusable = []
    for name in sorted(site.nodes, key=natural_order):
        record = site.nodes[name]
        if _UNUSABLE.search(record.text("State")):
            unusable.append(name)
        if not in_use(site, name):
            continue
        if id(record) not in of_record:
            of_record[id(record)] = _node(name, record, selection, site.exported, remarks)
        nodes[name] = replace(of_record[id(record)], name=name, down=name in unusable[-1:])
    if unusable and site.exported:
        remarks.warnings.append(f"Down or drained at the export, and replayed as up: {listed(unusable)}.")
    elif unusable:
        remarks.warnings.append(f"Configured as down or drained, and left out: {listed(unusable)}.")
    if site.nodes and not nodes:
        raise CoralQError(f"{next(iter(site.nodes.values())).place}: every node of this site is out of use.")
    return nodes


def _node(name: str, record: Record, selection: Selection, exported: bool, remarks: Remarks) -> Node:
    cores_each, threads = record.count("CoresPerSocket", 1) or 1, record.count("ThreadsPerCore", 1) or 1
    sockets = record.count("Sockets", 0) * (record.count("Boards", 1) or 1)
    sockets = sockets or max(1, record.count("CPUs", 1) // (cores_each * threads))
    cores = sockets * cores_each
    cpus = record.count("CPUs", cores * threads)
    if not exported and cpus not in (sockets, cores, cores * threads):
        remarks.warnings.append(
            f"{record.place}: CPUs={cpus} fits neither the sockets, the cores nor the threads of {name}, "
            f"so it has {cores * threads}, as in Slurm."
        )
        cpus = cores * threads
    per_core = max(1, cpus // cores)
    usable = cpus - (record.count("CoreSpecCount", 0) * per_core or _count_of_list(record, "CpuSpecList"))
    if not 0 < usable <= MAX_NODE_CPUS:
        raise CoralQError(f"{record.place}: {name} has {usable} CPUs for jobs, not 1 to {MAX_NODE_CPUS:,}.")
    remarks.ignore_if_set(record, ["RestrictedCoresPerGPU"], "node", name)
    _ignore_unknown(record, keywords.NODE, remarks, "node", name)
    return Node(
        name,
        cpus=usable,
        memory_mib=max(1.0, (record.mebibytes("RealMemory") or 1) - (record.mebibytes("MemSpecLimit") or 0)),
        gpus=_gpus(name, record, remarks),
        features=frozenset(record.items("Features")),
        weight=record.count("Weight", 1),
        cpus_per_unit={"cpu": 1, "core": per_core, "socket": min(usable, max(1, cpus // sockets))}[
            selection.unit
        ],
    )


def _count_of_list(record: Record, key: str) -> int:
    """How many numbers `0,4-7` names."""
    spans = [[record.entries[key].number(end) for end in item.split("-")] for item in record.items(key)]
    return int(sum(span[-1] - span[0] + 1 for span in spans))


def _gpus(name: str, record: Record, remarks: Remarks) -> dict[str, int]:
    gpus: dict[str, int] = {}
    for item in filter(None, re.sub(r"\([^()]*\)", "", record.text("Gres").lower()).split(",")):
        resource, *parts = item.split(":")
        if resource != "gpu" or "no_consume" in parts:
            remarks.ignore(f"Gres={resource}", "node", name)
            continue
        counted = bool(parts and re.fullmatch(r"[0-9]{1,6}", parts[-1]))
        count = int(parts.pop()) if counted else 1
        # Before a count, a type may be a number too: gpu:3090:4.
        if len(parts) > 1 or (parts and not counted and re.fullmatch(r"[-\d.]*", parts[0])):
            raise record.entries["Gres"].error("write it like gpu:4 or gpu:a100:4.")
        if count:
            kind = parts[0] if parts else ""
            gpus[kind] = gpus.get(kind, 0) + count
    if len(gpus) > 1:  # A job then needs only that the node has its type, and enough GPUs of any.
        remarks.ignore("Gres=gpu of several types", "node", name)
    return gpus


def _ignore_unknown(record: Record, known: keywords.Keywords, remarks: Remarks, kind: str, name: str) -> None:
    for key in record.entries:
        if key not in known:
            remarks.ignore(key, kind, name)


def read_partitions(
    site: SiteRecords, nodes: Mapping[str, Node], selection: Selection, remarks: Remarks
) -> tuple[Partition, ...]:
    # Of several defaults, Slurm keeps the last.
    default = next(
        (name for name in reversed(site.partitions) if site.partitions[name].flag("Default")), None
    )
    position = {name: index for index, name in enumerate(nodes)}
    partitions = []
    for name, record in site.partitions.items():
        members = sorted((node for node in site.members[name] if node in nodes), key=position.__getitem__)
        partition = _partition(name, record, selection, remarks)
        partitions.append(replace(partition, nodes=tuple(members), default=name == default))
    if closed := [partition.name for partition in partitions if not partition.up]:
        remarks.warnings.append(f"No job will start in a partition that is down: {listed(closed)}.")
    return tuple(partitions)


def _partition(name: str, record: Record, selection: Selection, remarks: Remarks) -> Partition:
    sharing, _, jobs_each = (record.text("OverSubscribe").lower() or "no").partition(":")
    if sharing not in ("no", "exclusive", "yes", "force"):
        raise record.entries["OverSubscribe"].error("this must be NO, EXCLUSIVE, YES or FORCE.")
    if sharing in ("yes", "force") and jobs_each != "1":
        remarks.ignore(f"OverSubscribe={sharing.upper()}", "partition", name)
    if record.count("MinNodes", 0) > 1:
        remarks.ignore("MinNodes", "partition", name)
    remarks.ignore_if_set(record, _PARTITION_NOT_MODELLED, "partition", name)
    _ignore_unknown(record, keywords.PARTITION, remarks, "partition", name)
    return Partition(
        name,
        up=record.choice("State", ("up", "down", "drain", "inactive"), "up") in ("up", "drain"),
        priority_tier=record.count("PriorityTier", 1),
        priority_job_factor=record.count("PriorityJobFactor", 1),
        max_time_s=record.seconds("MaxTime"),
        max_nodes=record.limit("MaxNodes"),
        exclusive=selection.whole_nodes or sharing == "exclusive",
        least_loaded=selection.least_loaded or record.flag("LLN"),
        qos=record.text("QOS").lower(),
        preempt_mode=read_preempt_mode(record, remarks, "partition", name),
        grace_s=record.seconds("GraceTime", bare_unit_s=1) or 0.0,
        billing_weights=remarks.modelled_tres(record, "TRESBillingWeights", "partition", name, weights=True),
        default_memory_per_cpu_mib=record.mebibytes("DefMemPerCPU") or None,
        default_memory_per_node_mib=record.mebibytes("DefMemPerNode") or None,
    )


def read_reservations(
    site: SiteRecords, nodes: Mapping[str, Node], zone: tzinfo | None, remarks: Remarks
) -> tuple[Reservation, ...]:
    reservations, ranges = [], HostRanges()
    for record in site.reservations:
        name = record.name("Name")
        named = ranges.expand(record.entries["Nodes"], {"ALL": list(nodes)}) if "Nodes" in record else []
        members = tuple(node for node in named if node in nodes)
        cpus = int(remarks.modelled_tres(record, "TRES", "reservation", name).get("cpu", 0))
        start_s, end_s = _unix_time(record, "Start", zone), _unix_time(record, "End", zone)
        for flag in record.words("Flags"):
            if flag not in _PLAIN_RESERVATION_FLAGS:
                remarks.ignore(f"Flags={flag.partition('=')[0].upper()}", "reservation", name)
        if 0 < cpus < sum(nodes[node].cpus for node in members):
            remarks.ignore("CoreCnt", "reservation", name)
            members = ()  # It then takes as many whole nodes as hold its CPUs.
        elif named and nodes and not members:
            continue  # Its nodes are no longer part of the site.
        if end_s > start_s and (members or cpus):
            reservations.append(Reservation(name, start_s, end_s, members, cpus))
    return tuple(reservations)


def _unix_time(record: Record, key: str, zone: tzinfo | None) -> float:
    if key not in record.entries:
        raise CoralQError(f"{record.place}: this reservation has no {key.lower()}.")
    text = record.name(key)
    try:
        if text.isdigit():
            return float(text)
        time = datetime.fromisoformat(text)
        return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError) as error:
        raise record.entries[key].error("write the time like 2025-03-03T08:00:00.") from error
