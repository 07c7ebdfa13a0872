"""Turns a site's files, and changes to them, into the model."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from coralq_backfill_sim.site import accounting, machine, settings
from coralq_backfill_sim.site.changes import apply_change
from coralq_backfill_sim.site.folder import read_config, read_folder
from coralq_backfill_sim.site.hosts import HostRanges
from coralq_backfill_sim.site.model import Limits, Partition, Site
from coralq_backfill_sim.site.records import Remarks, SiteRecords
from coralq_backfill_sim.site.slurm_conf import read_slurm_conf
from coralq_common.errors import CoralQError


def read_site(path: str | Path, changes: Iterable[str] = (), *, timezone: str | None = None) -> Site:
    """Read a slurm.conf, or a folder such as `coralq site export` writes.

    Each of `changes` is KEY=VALUE, such as `PriorityWeightAge=5000`, `bf_window=2880`, `nodes.c01=+4` or
    `qos.normal.MaxJobsPU=20`. `timezone` is that of the reservations' times, and by default this machine's:
    give the one that the log was read with.
    """
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise CoralQError(f"{timezone!r} is not a time zone. Write it like Europe/Oslo or UTC.") from error
    path = Path(path)
    records = _read_records(path)
    site = _build(records, path, zone)
    for change in [changes] if isinstance(changes, str) else changes:
        apply_change(records, change)
        before, site = site, _build(records, path, zone)
        if replace(site, warnings=(), not_modelled=()) == replace(before, warnings=(), not_modelled=()):
            records.warnings.append(f"{change} changes nothing: it is so already, or it is not modelled.")
    return replace(
        site, warnings=(*records.warnings, *site.warnings), files=tuple(dict.fromkeys(records.files))
    )


def _read_records(path: Path) -> SiteRecords:
    try:
        if path.is_dir():
            return read_folder(path, HostRanges())
    except OSError as error:
        raise CoralQError(f"{error.filename or path}: cannot read it: {error.strerror}.") from error
    return read_config(path) if path.name == "config.txt" else read_slurm_conf(path, HostRanges())


def _build(records: SiteRecords, path: Path, zone: tzinfo | None) -> Site:
    remarks, conf = Remarks(), records.settings
    settings.remark_on_settings(conf, records.exported, remarks)
    selection = settings.read_selection(conf, remarks)
    nodes = machine.read_nodes(records, selection, remarks)
    enforced = conf.words("AccountingStorageEnforce")
    site = Site(
        name=conf.text("ClusterName") or path.resolve().stem,
        version=conf.text("SLURM_VERSION"),
        priority=settings.read_priority(conf, remarks),
        scheduler=settings.read_scheduler(conf, remarks),
        preemption=settings.read_preemption(conf, remarks),
        nodes=tuple(nodes.values()),
        partitions=machine.read_partitions(records, nodes, selection, remarks),
        qos=accounting.read_qos(records, remarks),
        associations=accounting.read_associations(records, remarks),
        reservations=machine.read_reservations(records, nodes, zone, remarks),
        # A node without RealMemory has one MiB, which would hold none of a log's jobs.
        counts_memory=selection.counts_memory
        and (not nodes or any(n.memory_mib > 1 for n in nodes.values())),
        # A slurm.conf that is silent on it has only the limits that changes add, which are meant to hold.
        enforces_limits=bool({"limits", "safe", "all"} & {*enforced})
        or "AccountingStorageEnforce" not in conf.entries,
        default_memory_per_cpu_mib=conf.mebibytes("DefMemPerCPU") or None,
        default_memory_per_node_mib=conf.mebibytes("DefMemPerNode") or None,
    )
    if selection.whole_nodes and nodes and not site.partitions:
        site = replace(site, partitions=(Partition("all", tuple(nodes), default=True, exclusive=True),))
    _remark_on_layout(site, selection, remarks)
    _remark_on_gaps(site, records, remarks)
    return replace(site, not_modelled=remarks.not_modelled(), warnings=tuple(remarks.warnings))


def _remark_on_layout(site: Site, selection: settings.Selection, remarks: Remarks) -> None:
    """Name what is not modelled on a site of this shape, though it is on others."""
    known_qos = {qos.name for qos in site.qos}
    for partition in site.partitions:
        if not site.nodes:
            remarks.ignore("PartitionName without nodes", "partition", partition.name)
        elif partition.qos and partition.qos not in known_qos:
            remarks.ignore(f"QOS={partition.qos}", "partition", partition.name)
    # Which nodes a job gets matters only if they differ, or if partitions share some of them.
    alike = len({(node.cpus, node.memory_mib, node.features) for node in site.nodes}) <= 1
    members = {partition.nodes for partition in site.partitions}
    apart = sum(map(len, members)) == len({name for names in members for name in names})
    if selection.whole_nodes and not (alike and apart):
        remarks.ignore("select/linear's preference for consecutive nodes")


def _remark_on_gaps(site: Site, records: SiteRecords, remarks: Remarks) -> None:
    """Say what the files leave open."""
    warn = remarks.warnings.append
    if site.nodes and "SelectType" not in records.settings:
        warn("There is no SelectType, so jobs share nodes. Before Slurm 23.11 the default was select/linear.")
    if not site.nodes and (site.partitions or records.exported):
        warn("The files name no nodes, so the machine is one pool, as large as the log's.")
    if records.settings.text("AccountingStorageType").lower().endswith("slurmdbd"):
        missing = {"accounts' shares and limits": not site.associations, "QOS": not site.qos}
        if absent := [what for what, is_missing in missing.items() if is_missing]:
            warn(f"Slurm's database holds the {' and the '.join(absent)}: `coralq site export` saves them.")
    limits = [limit for qos in site.qos for limit in (qos.group, qos.per_user, qos.per_account)]
    limits += [limit for row in site.associations for limit in (row.group, Limits(row.max_jobs))]
    if not site.enforces_limits and any(limit != Limits() for limit in limits):
        warn("AccountingStorageEnforce lacks `limits`, so the limits of QOS and associations do not apply.")
