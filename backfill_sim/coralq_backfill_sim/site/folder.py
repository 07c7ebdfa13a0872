"""Reads a folder of the plain output of scontrol, sacctmgr and sshare."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from coralq_backfill_sim.site import keywords
from coralq_backfill_sim.site.hosts import MAX_NODES, HostRanges
from coralq_backfill_sim.site.keywords import Keywords
from coralq_backfill_sim.site.records import Record, SiteRecords, listed, read_lines, shortened
from coralq_backfill_sim.site.slurm_conf import find_members, read_slurm_conf
from coralq_common.errors import CoralQError

FORMAT_VERSION = 1
MANIFEST = "export.json"
COMMANDS = {
    "config.txt": "scontrol show config",
    "nodes.txt": "scontrol -a -o show nodes",
    "partitions.txt": "scontrol -a -o show partitions",
    "qos.txt": "sacctmgr -P show qos",
    "associations.txt": "sacctmgr -P show associations",
    "reservations.txt": "sacctmgr -P show reservations",
    "shares.txt": "sshare -a -l -m -P",
}

_SETTING = re.compile(r"\s*([\w.\[\]]+)\s*=(.*)")
_FIELD = re.compile(r"(?<!\S)(\w+)=(\S*)")
_NOTHING = re.compile(r"No \w+ in the system")


def read_folder(folder: Path, ranges: HostRanges) -> SiteRecords:
    manifest = _read_manifest(folder / MANIFEST)
    if (folder / "config.txt").exists():
        site = read_config(folder / "config.txt")
        _read_machine(folder, site, ranges)
        if flags := manifest.get("priority_flags"):
            site.settings.put("PriorityFlags", str(flags), str(folder / MANIFEST))
        elif has_unsure_flags(site.settings):
            site.warnings.append(
                "scontrol may print NO_NORMAL_ALL for any one NO_NORMAL flag. "
                f"Copy PriorityFlags from slurm.conf into {folder / 'config.txt'}, if it differs."
            )
    elif (folder / "slurm.conf").exists():
        site = read_slurm_conf(folder / "slurm.conf", ranges)
    else:
        raise CoralQError(
            f"{folder}: this folder has no config.txt and no slurm.conf. Make one with `coralq site export`."
        )
    site.qos = {row.name("Name"): row for row in _table(folder / "qos.txt", keywords.QOS, "Name")}
    site.associations = _associations(folder, site)
    path = folder / "reservations.txt"
    if path.exists() and re.match(r"\s*(ReservationName=|No reserv)", "\n".join(read_lines(path)[:10])):
        site.reservations = list(_listing(path, keywords.RESERVATION, "ReservationName"))
    else:
        site.reservations = _of_cluster(_table(path, keywords.RESERVATION, "Name", "Start", "End"), site)
    site.files += [folder / name for name in COMMANDS if (folder / name).exists()]
    if empty := [path.name for path in site.files if path.stat().st_size == 0]:
        site.warnings.append(f"{folder}: {listed(empty)} is empty, as when its command failed.")
    return site


def read_config(path: Path) -> SiteRecords:
    """Read what `scontrol show config` prints."""
    settings = Record(str(path))
    for number, line in enumerate(read_lines(path), 1):
        text = line.strip()
        if match := _SETTING.match(text):
            settings.put(keywords.SETTINGS.usual(match[1]), match[2].strip(), f"{path}, line {number}")
        elif re.search(r"Configuration\b.*:$", text) or text.startswith("Slurmctld("):
            break  # The plugins' own files follow.
        elif text and not text.startswith("Configuration data"):
            raise _not_output(path, number, line)
    if not any(key in keywords.SETTINGS for key in settings.entries):
        raise CoralQError(f"{path}: this holds no Slurm setting. Save `{COMMANDS['config.txt']}` in it.")
    return SiteRecords(settings, exported=True, files=[path])


def has_unsure_flags(settings: Record) -> bool:
    """scontrol prints NO_NORMAL_ALL where only one of the four flags is set, in 22.05 at least."""
    return "no_normal_all" in settings.words("PriorityFlags")


def _read_manifest(path: Path) -> dict[str, object]:
    if not path.exists():
        return {}
    try:
        manifest = json.loads("\n".join(read_lines(path)))
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise CoralQError(f"{path}: this file is damaged. Delete it, or export the site again.") from error
    if newer:
        raise CoralQError(f"{path}: a newer CoralQ exported this site. Upgrade CoralQ to read it.")
    return dict(manifest)


def _read_machine(folder: Path, site: SiteRecords, ranges: HostRanges) -> None:
    for node in _listing(folder / "nodes.txt", keywords.NODE, "NodeName"):
        if "CPUs" not in node:
            raise CoralQError(f"{node.place}: this node has no CPUTot. Save `{COMMANDS['nodes.txt']}` again.")
        if ranges.expand(node.entries["NodeName"]) != [node.name("NodeName")]:
            raise node.entries["NodeName"].error("scontrol prints one node's name here.")
        if len(site.nodes) == MAX_NODES:
            raise CoralQError(f"{node.place}: a site may have at most {MAX_NODES:,} nodes.")
        node.entries.pop("Boards", None)  # Here Sockets counts those of all boards.
        site.nodes[node.name("NodeName")] = node
    for partition in _listing(folder / "partitions.txt", keywords.PARTITION, "PartitionName"):
        site.partitions[partition.name("PartitionName")] = partition
        find_members(site, partition.name("PartitionName"), ranges, strict=False)


def _listing(path: Path, known: Keywords, first_key: str) -> Iterator[Record]:
    """The records that scontrol shows, on one line each or on several."""
    record = None
    for number, line in enumerate(read_lines(path) if path.exists() else [], 1):
        place = f"{path}, line {number}"
        if line.lstrip().startswith(f"{first_key}="):
            if record:
                yield record
            record = Record(place)
        elif not line.strip() or _NOTHING.match(line):
            continue
        elif record is None or not line[0].isspace():
            raise _not_output(path, number, line)
        for key, text in _FIELD.findall(line):
            # Free text, such as a Reason, comes last, and may look like fields.
            if key in known and known.usual(key) not in record.entries:
                record.put(known.usual(key), text, place)
    if record:
        yield record


def _table(path: Path, known: Keywords, *required: str, indented: bool = False) -> list[Record]:
    """The rows that sacctmgr or sshare print with -P or -p."""
    numbered = enumerate(read_lines(path) if path.exists() else [], 1)
    lines = [(number, line) for number, line in numbered if line.strip(" \t|")]
    if not lines:
        return []
    keys = [known.usual(cell.strip()) for cell in lines[0][1].split("|")]
    if missing := [key for key in required if key not in keys]:
        raise CoralQError(
            f"{path}, line {lines[0][0]}: the header has no column {missing[0]} between bars. "
            f"Save `{COMMANDS[path.name]}` in this file."
        )
    rows = []
    for number, line in lines[1:]:
        row, cells = Record(f"{path}, line {number}"), line.split("|")
        if len(cells) != len(keys):
            raise CoralQError(
                f"{row.place}: this row has {len(cells)} columns, and the header {len(keys)}. "
                f"Save `{COMMANDS[path.name]}` again."
            )
        for key, cell in zip(keys, cells, strict=True):
            if cell.strip() and key in known:
                row.put(key, cell.rstrip() if indented and key == "Account" else cell.strip(), row.place)
        if required[0] not in row.entries:
            raise CoralQError(f"{row.place}: the column {required[0]} is empty.")
        rows.append(row)
    return rows


def _of_cluster(rows: list[Record], site: SiteRecords) -> list[Record]:
    """One database may serve several clusters."""
    clusters = dict.fromkeys(row.name("Cluster").lower() for row in rows)
    own = site.settings.text("ClusterName").lower()
    if not own and len(clusters) > 1:
        raise CoralQError(
            f"{rows[0].place}: this lists {listed(clusters)}, and no ClusterName says which to take."
        )
    kept = [row for row in rows if not own or row.name("Cluster").lower() in (own, "")]
    if rows and not kept:
        site.warnings.append(f"{rows[0].place}: no row is of the cluster {own}, so this file was not used.")
    return kept


def _associations(folder: Path, site: SiteRecords) -> list[Record]:
    """sacctmgr's rows, with sshare's usage, and its parents too if sacctmgr was not asked for them."""
    rows = _of_cluster(_table(folder / "associations.txt", keywords.ASSOCIATION, "Account", "User"), site)
    shares = _shares(folder / "shares.txt")
    by_name = {(row.name("Account"), row.name("User"), row.name("Partition")): row for row in shares}
    for row in rows:
        account, user = row.name("Account"), row.name("User")
        if share := by_name.get((account, user, row.name("Partition"))) or by_name.get((account, user, "")):
            row.entries = share.entries | row.entries
    return rows or shares


def _shares(path: Path) -> list[Record]:
    rows, ancestors = [], list[tuple[int, str]]()
    for row in _table(path, keywords.ASSOCIATION, "Account", "User", indented=True):
        account = row.name("Account").lstrip()
        depth = len(row.name("Account")) - len(account)
        row.put("Account", account, row.place)
        if "User" not in row.entries:
            ancestors = [(level, name) for level, name in ancestors if level < depth]
            if ancestors:
                row.put("ParentName", ancestors[-1][1], row.place)
            ancestors.append((depth, account))
        kept = ("Account", "User", "Partition", "ParentName", "Share", "RawUsage")
        rows.append(Record(row.place, {key: row.entries[key] for key in kept if key in row.entries}))
    return rows


def _not_output(path: Path, number: int, line: str) -> CoralQError:
    command = COMMANDS.get(path.name, COMMANDS["config.txt"])
    return CoralQError(f"{path}, line {number}: {shortened(line.strip())!r} is not what `{command}` prints.")
