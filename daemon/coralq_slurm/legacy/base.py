"""What the older interface's classes share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from coralq_slurm.collection import Record
from coralq_slurm.errors import RPCError

K = TypeVar("K")
Fields = dict[str, Any]


@contextmanager
def as_value_error() -> Iterator[None]:
    try:
        yield
    except (RPCError, AttributeError) as error:
        raise ValueError(str(error)) from error


class Listing(ABC, Generic[K]):
    """Records as dicts, by id or name. `find` searches what `get` fetched last, so that the two agree."""

    _last: dict[K, Fields] | None = None
    _fetched_at = 0

    @abstractmethod
    def _load(self) -> dict[K, Fields]: ...

    def get(self) -> dict[K, Fields]:
        with as_value_error():
            self._last, self._fetched_at = self._load(), int(time.time())
        return self._last

    def ids(self) -> list[K]:
        return list(self.get())

    def find(self, name: str = "", val: Any = "") -> list[K]:
        records = self.get() if self._last is None else self._last
        return [key for key, fields in records.items() if name in fields and fields[name] == val]

    def lastUpdate(self) -> int:
        return self._fetched_at


def renamed(record: Record, old_keys: Mapping[str, str]) -> Fields:
    """A record under its old keys, each given with the attribute that replaced it. An unset time is 0."""
    fields = {key: value or 0 if key.endswith("_time") else value for key, value in record.to_dict().items()}
    kept = {key: value for key, value in fields.items() if key not in old_keys.values()}
    return kept | {old: fields[new] for old, new in old_keys.items()}


def clock(seconds: int) -> str:
    return f"{seconds // 86400}-{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def epoch2date(epochSecs: float) -> str:
    """Spell a moment in UTC, like `Tue Nov 14 22:13:20 2023`."""
    return time.strftime("%a %b %d %H:%M:%S %Y", time.gmtime(epochSecs))
