"""What all records, and all mappings of them, have in common."""

import dataclasses
import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar


@dataclasses.dataclass
class Record:
    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    as_dict = to_dict


K = TypeVar("K")
R = TypeVar("R", bound=Record)


class Collection(dict[K, R], Generic[K, R]):
    """A dict of records by id or name. It can be built from records, ids or names."""

    _record: ClassVar[type[Any]]
    _key: ClassVar[str] = "name"

    def __init__(self, items: Mapping[K, R] | Iterable[R | K] | str | None = None, frozen: bool = False):
        super().__init__()
        self.frozen = frozen
        members: Iterable[Any] = items.split(",") if isinstance(items, str) else items or ()
        for item in members.values() if isinstance(members, Mapping) else members:
            self.add(item if isinstance(item, Record) else self._record(item))

    @classmethod
    @abstractmethod
    def load(cls) -> Self:
        """Fetch every record from Slurm."""

    def reload(self) -> Self:
        """Fetch everything again. A `frozen` collection neither gains nor loses members."""
        fresh = self._fetch()
        if self.frozen:
            self.update({key: record for key, record in fresh.items() if key in self})
        else:
            self.clear()
            self.update(fresh)
        return self

    def add(self, record: Any) -> None:
        self[getattr(record, self._key)] = record

    def to_dict(self) -> dict[K, dict[str, Any]]:
        return {key: record.to_dict() for key, record in self.items()}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def _fetch(self) -> Self:
        return self.load()

    def _total(self, attribute: str) -> int:
        return sum(getattr(record, attribute) or 0 for record in self.values())
