"""What a user can say about a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from coralq_common.errors import CoralQError, option
from coralq_workloads.limits import MAX_DURATION_S

_CHOICES = {
    "size": ("cpus", "allocated", "nodes", "gpus"),
    "dates": ("day-first", "month-first", "serial"),
    "decimal": ("point", "comma"),
    "arrival": ("eligible", "submit"),
}


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `read_log`, which describes them."""

    processors: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    fields: str | None = None
    size: str | None = None
    since: str | None = None
    until: str | None = None
    partitions: Sequence[str] = ()
    timezone: str | None = None
    dates: str | None = None
    decimal: str | None = None
    arrival: str = "eligible"
    default_request_s: float | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise CoralQError(f"{option(name, value)}: choose from {', '.join(choices)}.")
        if self.default_request_s is not None and not 0 < self.default_request_s <= MAX_DURATION_S:
            raise CoralQError(f"{option('default_request_s')}: give a time above zero and under 68 years.")
        if self.timezone and not find_zone(self.timezone):
            raise CoralQError(f"{option('timezone', self.timezone)}: write it like Europe/Oslo or UTC.")


def find_zone(name: str | None) -> ZoneInfo | None:
    """None, which `datetime` takes for this machine's zone, when there is no zone of that name."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
