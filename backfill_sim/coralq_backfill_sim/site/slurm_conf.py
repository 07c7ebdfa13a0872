"""Reads a slurm.conf as people write it."""

import re
from collections.abc import Iterator
from pathlib import Path

from coralq_backfill_sim.site import keywords
from coralq_backfill_sim.site.hosts import MAX_NODES, HostRanges
from coralq_backfill_sim.site.keywords import Keywords, near_matches
from coralq_backfill_sim.site.records import Record, SiteRecords, listed, read_lines, shortened
from coralq_common.errors import CoralQError

MAX_INCLUDES = 1000
MAX_INCLUDE_DEPTH = 16
MAX_LINES = 1_000_000  # With all that is included.

_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r"include\s+([^=\s].*)", re.IGNORECASE)
_PAIR = re.compile(r'\s*([\w.]+)\s*=\s*(?:"([^"]*)"|([^\s"]\S*)|$)')
_NODE_SET = Keywords("NodeSet Nodes Feature/Features")
_DOWN_NODES = Keywords("DownNodes State Reason")

Pairs = list[tuple[str, str]]


def read_slurm_conf(path: Path, ranges: HostRanges) -> SiteRecords:
    return _ConfReader(path, ranges).read()


def find_members(site: SiteRecords, name: str, ranges: HostRanges, *, strict: bool = True) -> None:
    """Work out a partition's nodes from its Nodes=. Unless `strict`, unknown ones are left out."""
    partition = site.partitions[name]
    site.members[name] = []
    if "Nodes" not in partition or not site.nodes:
        return
    entry = partition.entries["Nodes"]
    everything = {word: list(site.nodes) for word in re.findall(r"\ball\b", entry.text, re.IGNORECASE)[:1]}
    names = ranges.expand(entry, site.node_sets | everything)
    if unknown := [node for node in names if node not in site.nodes]:
        if strict:
            raise entry.error(f"no NodeName line defines {listed(unknown)}.")
        site.warnings.append(
            f"{entry.place}: nodes.txt lacks {listed(unknown)}, which the replay leaves out."
        )
    site.members[name] = [node for node in names if node in site.nodes]


class _ConfReader:
    def __init__(self, path: Path, ranges: HostRanges) -> None:
        self._path, self._ranges = path, ranges
        self._site = SiteRecords(Record(str(path)))
        self._defaults = {"NodeName": Record(""), "PartitionName": Record("")}
        self._node_sets: list[Record] = []
        self._down: list[Record] = []
        self._includes = self._line_count = 0

    def read(self) -> SiteRecords:
        site = self._site
        for place, line in self._lines(self._path, ()):
            self._read_line(place, _pairs(place, line))
        if not (
            site.nodes or site.partitions or any(key in keywords.SETTINGS for key in site.settings.entries)
        ):
            raise CoralQError(
                f"{self._path}: this holds no Slurm setting. Give a slurm.conf or a site's folder."
            )
        for record in self._node_sets:
            self._add_node_set(record)
        for record in self._down:
            for name in self._known_nodes(record, "DownNodes"):
                site.nodes[name] = site.nodes[name].copy()
                site.nodes[name].put("State", record.text("State") or "DOWN", record.place)
        for name in site.partitions:
            find_members(site, name, self._ranges)
        return site

    def _lines(self, path: Path, including: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
        """Each line and its place, without comments, with continued lines joined and includes followed."""
        lines = read_lines(path)
        self._site.files.append(path)
        self._line_count += len(lines)
        if self._line_count > MAX_LINES:
            raise CoralQError(f"{path}: a slurm.conf and its includes may have at most {MAX_LINES:,} lines.")
        parts: list[str] = []
        for number, raw in enumerate([*lines, ""], 1):
            text = _COMMENT.sub("", raw).replace("\\#", "#").rstrip()
            parts.append(text.removesuffix("\\"))
            if text.endswith("\\"):
                continue
            place, line = f"{path}, line {number - len(parts) + 1}", "".join(parts).strip()
            parts = []
            if match := _INCLUDE.fullmatch(line):
                chain = (*including, path.resolve())
                yield from self._lines(self._included(place, match[1].strip('"'), path, chain), chain)
            elif line:
                yield place, line

    def _included(self, place: str, name: str, parent: Path, chain: tuple[Path, ...]) -> Path:
        self._includes += 1
        if self._includes > MAX_INCLUDES or len(chain) > MAX_INCLUDE_DEPTH:
            raise CoralQError(
                f"{place}: a slurm.conf may have at most {MAX_INCLUDES:,} includes, {MAX_INCLUDE_DEPTH} deep."
            )
        named = parent.parent / name.replace("%c", self._site.settings.text("ClusterName").lower())
        # A copy of the configuration, away from its cluster, still names /etc/slurm.
        beside = [self._path.parent.joinpath(*named.parts[-depth:]) for depth in (2, 1)]
        try:
            found = next((path for path in (named, *beside) if path.is_file()), None)
        except OSError as error:
            raise CoralQError(f"{place}: cannot read {shortened(name)}: {error.strerror}.") from error
        if found is None:
            raise CoralQError(
                f"{place}: there is no file {named} to include. Copy it beside {self._path.name}."
            )
        if found.resolve() in chain:
            raise CoralQError(f"{place}: {found} includes itself. Remove this line.")
        if found != named:
            self._site.warnings.append(f"{place}: there is no {named}, so {found} was read.")
        return found

    def _read_line(self, place: str, pairs: Pairs) -> None:
        match pairs[0][0].lower():
            case "nodename":
                if record := self._with_defaults("NodeName", self._record(place, pairs, keywords.NODE)):
                    self._add_nodes(record)
            case "partitionname":
                record = self._record(place, pairs, keywords.PARTITION)
                spell_out_partition(record)
                if record := self._with_defaults("PartitionName", record):
                    self._add_partition(record)
            case "nodeset":
                self._node_sets.append(self._record(place, pairs, _NODE_SET))
            case "downnodes":
                self._down.append(self._record(place, pairs, _DOWN_NODES))
            case "frontendname":
                pass  # It runs the batch scripts, and has no part in scheduling.
            case _:
                self._site.settings.entries |= self._record(place, pairs, keywords.SETTINGS).entries

    def _record(self, place: str, pairs: Pairs, known: Keywords) -> Record:
        record = Record(place)
        for key, text in pairs:
            if key not in known:
                hint = near_matches(key, known.spellings)
                self._site.warnings.append(f"{place}: {shortened(key)} is not a key that CoralQ knows.{hint}")
            record.put(known.usual(key), text, place)
        return record

    def _with_defaults(self, name_key: str, record: Record) -> Record | None:
        """Each DEFAULT line adds to the earlier ones, and holds for the lines after it."""
        if not record.name(name_key):
            raise record.entries[name_key].error("the name is missing.")
        merged = Record(record.place, self._defaults[name_key].entries | record.entries)
        if record.name(name_key).upper() != "DEFAULT":
            return merged
        self._defaults[name_key] = merged
        return None

    def _add_nodes(self, record: Record) -> None:
        entry, nodes = record.entries["NodeName"], self._site.nodes
        for name in self._ranges.expand(entry):
            if name in nodes:
                raise entry.error(f"{name} is defined already, in {nodes[name].place}.")
            nodes[name] = record
        if len(nodes) > MAX_NODES:
            raise entry.error(f"a site may have at most {MAX_NODES:,} nodes.")

    def _add_partition(self, record: Record) -> None:
        entry, partitions = record.entries["PartitionName"], self._site.partitions
        if entry.text in partitions:
            raise entry.error(f"it is defined already, in {partitions[entry.text].place}.")
        partitions[entry.text] = record

    def _add_node_set(self, record: Record) -> None:
        names = self._known_nodes(record, "Nodes")
        if feature := record.text("Feature"):
            names += [name for name, node in self._site.nodes.items() if feature in node.items("Features")]
        self._site.node_sets[record.name("NodeSet")] = list(dict.fromkeys(names))

    def _known_nodes(self, record: Record, key: str) -> list[str]:
        if key not in record:
            return []
        names = self._ranges.expand(record.entries[key], {"ALL": list(self._site.nodes)})
        if unknown := [name for name in names if name not in self._site.nodes]:
            raise record.entries[key].error(f"no NodeName line defines {listed(unknown)}.")
        return names


def spell_out_partition(record: Record) -> None:
    """The old key Priority stands for both PriorityTier and PriorityJobFactor."""
    if old := record.entries.pop("Priority", None):
        record.entries = {"PriorityTier": old, "PriorityJobFactor": old} | record.entries


def _pairs(place: str, line: str) -> Pairs:
    pairs, position = [], 0
    while position < len(line):
        if not (match := _PAIR.match(line, position)):
            rest = shortened(line[position:].strip())
            raise CoralQError(
                f"{place}: expected Key=Value, and found {rest!r}. Quote a value that has spaces."
            )
        pairs.append((match[1], match[2] or match[3] or ""))
        position = match.end()
    return pairs
