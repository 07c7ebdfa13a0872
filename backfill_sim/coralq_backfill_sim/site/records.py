"""A site as its files spell it, before anything is interpreted. Every value remembers where it stood.

A slurm.conf and a folder both become a `SiteRecords`. Changes are made to that, and the model is built from
it, so a changed value is read and checked exactly as one in a file.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError

MAX_FILE_BYTES = 256 * 2**20
_UNSET = frozenset({"", "(null)", "n/a", "none", "unlimited", "infinite", "-1"})
_OFF_AT_ZERO = ("OverTimeLimit", "ResvOverRun")  # For the other keys, UNLIMITED is off.
_LARGEST = 2.0**63
_AMOUNT = re.compile(r"(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)(?:([kmgtp])b?)?")
_MODELLED_TRES = re.compile(r"cpu|mem|node|billing|gres/gpu(:.+)?")


def read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror or error}.") from error
    if len(content) > MAX_FILE_BYTES:
        raise CoralQError(f"{path}: a site's file may have at most {MAX_FILE_BYTES >> 20} MiB.")
    if b"\0" in content:
        raise CoralQError(f"{path}: this is not UTF-8 text. Unpack it, or save it as UTF-8.")
    return re.split(r"\r\n?|\n", content.decode("utf-8-sig", errors="replace"))


def shortened(text: str, length: int = 60) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


@dataclass(frozen=True)
class Entry:
    key: str
    text: str
    place: str  # Such as "slurm.conf, line 12".

    def error(self, problem: str) -> CoralQError:
        return CoralQError(f"{self.place}: {self.key}={shortened(self.text)}: {problem}")

    def number(self, text: str) -> float:
        """`text`, which is a part of this entry, as a number that is not negative."""
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value < _LARGEST:
            raise self.error("this must be a number, zero or more.")
        return value

    def amount(self, text: str, *, in_mib: bool) -> tuple[float, float]:
        """The number in `2G`, and what its suffix stands for."""
        if not (match := _AMOUNT.fullmatch(text.strip().lower())) or abs(float(match[1])) >= _LARGEST:
            raise self.error(f"{shortened(text)!r} is not an amount, like 64 or 200G.")
        return float(match[1]), 1024.0 ** ("kmgtp".index(match[2]) + 1 - 2 * in_mib) if match[2] else 1.0


@dataclass
class Record:
    """The settings, or one node, partition, QOS, association or reservation. Keys are as in `keywords`."""

    place: str
    entries: dict[str, Entry] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        """Whether `key` has a value. Slurm has many words for none."""
        return key in self.entries and self.entries[key].text.strip().lower() not in _UNSET

    def copy(self) -> "Record":
        return Record(self.place, dict(self.entries))

    def put(self, key: str, text: str, place: str) -> None:
        self.entries[key] = Entry(key, text, place)

    def name(self, key: str) -> str:
        """The text as it stands, for a name may be `none`."""
        return self.entries[key].text if key in self.entries else ""

    def text(self, key: str) -> str:
        return self.entries[key].text if key in self else ""

    def items(self, key: str) -> list[str]:
        """The parts of a list with commas."""
        return [item for part in self.text(key).split(",") if (item := part.strip())]

    def words(self, key: str) -> list[str]:
        return [item.lower() for item in self.items(key)]

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        if (chosen := self.text(key).lower() or default) not in choices:
            raise self.entries[key].error(f"this must be one of {', '.join(choices)}.")
        return chosen

    def flag(self, key: str, default: bool = False) -> bool:
        yes, no = ("yes", "true", "1"), ("no", "false", "0")
        return self.choice(key, yes + no, "yes" if default else "no") in yes

    def number(self, key: str, default: float) -> float:
        return self.entries[key].number(self.text(key)) if key in self else default

    def limit(self, key: str) -> int | None:
        if key not in self:
            return None
        value, unit = self.entries[key].amount(self.text(key), in_mib=False)
        if not 0 <= value * unit < _LARGEST or not (value * unit).is_integer():
            raise self.entries[key].error("this must be a whole number, zero or more.")
        return int(value * unit)

    def count(self, key: str, default: int) -> int:
        return default if (value := self.limit(key)) is None else value

    def mebibytes(self, key: str) -> float | None:
        if key not in self:
            return None
        value, unit = self.entries[key].amount(self.text(key), in_mib=True)
        if value < 0:
            raise self.entries[key].error("this must not be negative.")
        return value * unit

    def seconds(self, key: str, bare_unit_s: float = 60) -> float | None:
        if key not in self:
            return None
        try:
            seconds = parse_duration(self.text(key), bare_unit_s)
        except CoralQError:
            seconds = math.inf
        if seconds >= _LARGEST:
            raise self.entries[key].error("this is not a duration. Write it like 30, 2:00:00 or 7-0.")
        return seconds

    def tres(self, key: str, *, weights: bool = False) -> Iterator[tuple[str, float]]:
        """The pairs of `cpu=64,mem=200G`. A weight's suffix divides it: `mem=1G` is 1 for each GiB."""
        for item in self.words(key):
            name, equals, amount = item.partition("=")
            if not equals or not name:
                raise self.entries[key].error("write it like cpu=64,mem=200G,gres/gpu=4.")
            value, unit = self.entries[key].amount(amount, in_mib=name == "mem" or name.startswith("bb/"))
            if weights or value >= 0:  # A limit of -1 is none.
                yield name, value / unit if weights else value * unit


@dataclass
class SiteRecords:
    settings: Record
    exported: bool = False  # Whether these are the commands' output, in which states are of one moment.
    nodes: dict[str, Record] = field(default_factory=dict)  # Nodes of one line share their record.
    partitions: dict[str, Record] = field(default_factory=dict)
    members: dict[str, list[str]] = field(default_factory=dict)  # Each partition's nodes.
    node_sets: dict[str, list[str]] = field(default_factory=dict)
    qos: dict[str, Record] = field(default_factory=dict)
    associations: list[Record] = field(default_factory=list)
    reservations: list[Record] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Remarks:
    """What the replay ignores, and other warnings, gathered while the model is built."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._ignored: dict[tuple[str, str], dict[str, None]] = {}

    def ignore(self, name: str, kind: str = "", owner: str = "") -> None:
        self._ignored.setdefault((name, kind), {})[owner] = None

    def ignore_if_set(self, record: Record, keys: Collection[str], kind: str = "", owner: str = "") -> None:
        for key in keys:
            word = record.name(key).lower().strip().partition(" ")[0]  # scontrol may add a unit.
            endless = key in _OFF_AT_ZERO and word in ("unlimited", "infinite")
            if endless or word not in (*_UNSET, "0", "no", "all", "00:00:00"):
                self.ignore(key, kind, owner)

    def modelled_tres(
        self, record: Record, key: str, kind: str = "", owner: str = "", *, weights: bool = False
    ) -> dict[str, float]:
        modelled = {}
        for name, value in record.tres(key, weights=weights):
            if _MODELLED_TRES.fullmatch(name):
                modelled[name] = value
            elif "/" in name or name in ("energy", "vmem", "pages"):
                self.ignore(f"{key}={name}", kind, owner)
            else:
                raise record.entries[key].error(f"{name} is not a TRES, as cpu, mem, node and gres/gpu are.")
        return modelled

    def not_modelled(self) -> tuple[str, ...]:
        return tuple(
            f"{name} ({kind} {listed(owners)})" if kind else name
            for (name, kind), owners in self._ignored.items()
        )


def listed(names: Collection[str], most: int = 3) -> str:
    shown = ", ".join(list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
