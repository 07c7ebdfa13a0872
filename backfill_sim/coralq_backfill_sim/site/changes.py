"""What-if changes to a site, each written KEY=VALUE. docs/sites.md lists the keys."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from coralq_backfill_sim.site import keywords
from coralq_backfill_sim.site.accounting import account_parents, lineage
from coralq_backfill_sim.site.hosts import MAX_NODES, HostRanges, natural_order
from coralq_backfill_sim.site.keywords import Keywords, near_matches
from coralq_backfill_sim.site.machine import in_use
from coralq_backfill_sim.site.records import Entry, Record, SiteRecords, listed, shortened
from coralq_backfill_sim.site.slurm_conf import find_members, spell_out_partition
from coralq_common.errors import CoralQError, option

_FORMS = "partition.NAME.KEY, qos.NAME.KEY, account.NAME.KEY, user.NAME.KEY, node.NAMES.KEY and nodes.KIND"
_NAMING_KEYS = ("NodeName", "PartitionName", "Name", "Cluster", "Account", "User", "Partition")
_INHERITED_KEYS = ("MaxJobs", "MaxTRES", "MaxWall", "Priority", "DefaultQOS")
_SWITCH_WORDS = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False, "": False}


def apply_change(site: SiteRecords, change: str) -> None:
    key, equals, text = (part.strip() for part in change.partition("="))
    if not equals or not key:
        raise CoralQError(f"The change {shortened(change)!r} is not KEY=VALUE, like PriorityWeightAge=5000.")
    entry = Entry(key, text.strip('"'), "The change")
    scope, _, rest = key.partition(".")
    name, _, field = rest.rpartition(".")
    match scope.lower():
        case _ if key in keywords.SETTINGS:
            _put(site.settings, keywords.SETTINGS.usual(key), entry)
        case _ if key in keywords.SCHEDULER_OPTIONS:
            _set_scheduler_option(site.settings, key, entry)
        case "schedulerparameters":
            _set_scheduler_option(site.settings, rest, entry)
        case "nodes":
            _set_node_count(site, rest, entry)
        case "node" if name:
            _set_on_nodes(site, name, _key(field, keywords.NODE, entry), entry)
        case "partition" if name:
            _set_on_partition(site, name, _key(field, keywords.PARTITION, entry), entry)
        case "qos" if name:
            _set_on_qos(site, name.lower(), _key(field, keywords.QOS, entry), entry)
        case "account" if name:
            _set_on_account(site, name.lower(), _key(field, keywords.ASSOCIATION, entry), entry)
        case "user" if name:
            _set_on_user(site, name, _key(field, keywords.ASSOCIATION, entry), entry)
        case _:
            hint = near_matches(key, [*keywords.SETTINGS.spellings, *keywords.SCHEDULER_OPTIONS.spellings])
            raise entry.error(f"slurm.conf has no such setting.{hint} Other keys are {_FORMS}.")


def _key(field: str, known: Keywords, entry: Entry) -> str:
    if field not in known:
        raise entry.error(f"there is no key {shortened(field)}.{near_matches(field, known.spellings)}")
    if known.usual(field) in _NAMING_KEYS:
        raise entry.error("a name cannot be changed.")
    return known.usual(field)


def _check_name(kind: str, name: str, known: Collection[str], entry: Entry) -> None:
    if name not in known:
        hint = near_matches(name, known) or (f" It has {listed(known, 8)}." if known else "")
        raise entry.error(f"the site has no {kind} {shortened(name)}.{hint}")


def _put(record: Record, key: str, entry: Entry) -> None:
    if key in ("DefMemPerCPU", "DefMemPerNode"):  # One excludes the other.
        record.entries.pop("DefMemPerCPU", None)
        record.entries.pop("DefMemPerNode", None)
    record.entries[key] = entry


def _put_limit(record: Record, key: str, entry: Entry) -> None:
    """As in sacctmgr, a list of TRES changes those that it names, and keeps the others."""
    if "TRES" in key and "=" in entry.text:
        named = {item.partition("=")[0].strip() for item in entry.text.lower().split(",")}
        kept = [item for item in record.words(key) if item.partition("=")[0] not in named]
        entry = replace(entry, text=",".join([entry.text, *kept]))
    record.entries[key] = entry


def _set_scheduler_option(settings: Record, option: str, entry: Entry) -> None:
    name = _key(option, keywords.SCHEDULER_OPTIONS, entry).lower()
    words = [word for word in settings.words("SchedulerParameters") if word.partition("=")[0] != name]
    if _SWITCH_WORDS.get(entry.text.lower(), True):
        words.append(name if entry.text.lower() in _SWITCH_WORDS else f"{name}={entry.text}")
    settings.put("SchedulerParameters", ",".join(words), entry.place)


def _set_on_partition(site: SiteRecords, name: str, key: str, entry: Entry) -> None:
    _check_name("partition", name, site.partitions, entry)
    changed = Record(entry.place, {key: entry})
    spell_out_partition(changed)
    for each in changed.entries:
        _put(site.partitions[name], each, entry)
    if key == "Nodes":
        find_members(site, name, HostRanges())
    if key == "Default" and changed.flag(key):
        for other in site.partitions.keys() - {name}:
            site.partitions[other].entries.pop(key, None)
    if key == "QOS" and key in changed and site.qos:
        _check_name("QOS", entry.text.lower(), site.qos, entry)


def _set_on_qos(site: SiteRecords, name: str, key: str, entry: Entry) -> None:
    if any(record.place != entry.place for record in site.qos.values()):  # A slurm.conf does not list them.
        _check_name("QOS", name, site.qos, entry)
    _put_limit(site.qos.setdefault(name, Record(entry.place)), key, entry)


def _set_on_account(site: SiteRecords, name: str, key: str, entry: Entry) -> None:
    accounts = {row.name("Account"): row for row in site.associations if not row.name("User")}
    if any(row.place != entry.place for row in site.associations):
        _check_name("account", name, accounts, entry)
    if not site.associations:
        site.warnings.append(
            f"{entry.key} also makes fair share go by the log's accounts, where the site as it is has all "
            "users equal. That moves jobs by itself. `coralq site export` saves the real accounts."
        )
    if name not in accounts:
        accounts[name] = Record(entry.place)
        accounts[name].put("Account", name, entry.place)
        accounts[name].put("ParentName", "root", entry.place)
        site.associations.append(accounts[name])
    heirs = [accounts[name]]
    if key in _INHERITED_KEYS and (old := accounts[name].text(key)):
        # sacctmgr prints an inherited limit on every row below, as if it were that row's own.
        parents = account_parents(site)
        below = (row for row in site.associations if name in lineage(row.name("Account"), parents))
        heirs = [row for row in below if row.text(key) == old]
    for row in heirs:
        _put_limit(row, key, entry)


def _set_on_user(site: SiteRecords, name: str, key: str, entry: Entry) -> None:
    _check_name("user", name, dict.fromkeys(filter(None, (r.name("User") for r in site.associations))), entry)
    for row in site.associations:
        if row.name("User") == name:
            _put_limit(row, key, entry)


def _named_nodes(site: SiteRecords, names: str, entry: Entry) -> list[str]:
    """A host range, a NodeSet or a partition. No name stands for all nodes."""
    if not site.nodes:
        raise entry.error(
            f"this site names no nodes, so it is one pool. Give its size with {option('processors')}."
        )
    if not names:
        return list(site.nodes)
    nodes = HostRanges().expand(replace(entry, key="Nodes", text=names), site.node_sets | site.members)
    for node in nodes or [names]:
        if node not in site.nodes:
            hint = near_matches(node, [*site.members, *site.node_sets, *itertools.islice(site.nodes, 5000)])
            raise entry.error(f"the site has no node, and no partition with nodes, called {node}.{hint}")
    return nodes


def _set_on_nodes(site: SiteRecords, names: str, key: str, entry: Entry) -> None:
    for name in _named_nodes(site, names, entry):
        record = site.nodes[name] = site.nodes[name].copy()
        if key == "CPUs":  # The sockets and cores follow from it, or else Slurm would overrule it.
            for other in ("Sockets", "Boards", "CoresPerSocket"):
                record.entries.pop(other, None)
        elif key in ("Sockets", "Boards", "CoresPerSocket", "ThreadsPerCore") and "Sockets" in record:
            record.entries.pop("CPUs", None)
        record.entries[key] = entry


def _set_node_count(site: SiteRecords, kind: str, entry: Entry) -> None:
    """One node's name stands for all with its hardware and features. New nodes are copies of the last."""
    if not (match := re.fullmatch(r"([-+]?)([0-9]{1,9})", entry.text)):
        raise entry.error("give a number of nodes, like 20, +4 or -4.")
    nodes = _named_nodes(site, kind, entry)
    kinds = {_hardware(site.nodes[name]): name for name in reversed(nodes)}
    if len(kinds) > 1:
        examples = sorted(kinds.values(), key=natural_order)
        raise entry.error(
            f"these nodes are of several kinds. Write nodes.NAME, with one of {listed(examples, 8)}."
        )
    if nodes == [kind]:
        nodes = [name for name, record in site.nodes.items() if _hardware(record) in kinds]
    nodes = sorted((name for name in nodes if in_use(site, name)), key=natural_order)
    if not nodes:
        raise entry.error("these nodes are out of use. Bring them back with node.NAMES.State=IDLE.")
    count = int(entry.text) + (len(nodes) if match[1] else 0)
    if count < 0:
        raise entry.error(f"the site has only {len(nodes):,} such nodes.")
    if not 0 < len(site.nodes) + count - len(nodes) <= MAX_NODES:
        raise entry.error(f"a site must have 1 to {MAX_NODES:,} nodes.")
    _remove_nodes(site, set(nodes[count:]))
    _add_nodes(site, nodes[-1], count - len(nodes))


def _hardware(node: Record) -> tuple[object, ...]:
    keys = ("CPUs", "Sockets", "CoresPerSocket", "ThreadsPerCore", "RealMemory", "Gres")
    return (*(node.text(key) for key in keys), frozenset(node.items("Features")))


def _remove_nodes(site: SiteRecords, gone: set[str]) -> None:
    site.nodes = {name: record for name, record in site.nodes.items() if name not in gone}
    for group in (*site.members.values(), *site.node_sets.values()):
        group[:] = [name for name in group if name not in gone]


def _add_nodes(site: SiteRecords, model: str, count: int) -> None:
    """The new nodes join the partitions of `model`, and the reservations that held the whole machine."""
    stem = model.rstrip("0123456789")
    digits = model[len(stem) :]
    names: Iterable[str] = (f"{stem}{n:0{len(digits)}}" for n in itertools.count(int(digits or 0) + 1))
    added = list(itertools.islice((name for name in names if name not in site.nodes), max(0, count)))
    if not added:
        return
    ranges = HostRanges()
    for record in site.reservations:
        if "Nodes" in record and site.nodes.keys() <= {*ranges.expand(record.entries["Nodes"])}:
            record.put("Nodes", "ALL", record.place)
            record.entries.pop("TRES", None)
    site.nodes |= dict.fromkeys(added, site.nodes[model])
    for group in (*site.members.values(), *site.node_sets.values()):
        if model in group:
            group += added
