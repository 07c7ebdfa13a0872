"""The note that CoralQ keeps for a job, by default at the end of its `admin_comment`.

It shows the estimate, and records what CoralQ changed. Where the record is in the job itself, in a field that
users cannot write, the changes can be undone with the daemon dead and its store lost. Later releases must
keep reading it: add keys, and change none.
"""

import re
from typing import NamedTuple

_MARK = re.compile(r" ?coralq\[([\w= -]*)\]", re.ASCII)
_NUMBER = re.compile(r"(\w+)=(-?\d{1,12})\b")
_SKIPPED = re.compile(r"\bskipped=(\S+)")


class Mark(NamedTuple):
    estimate_s: int = 0
    upper_s: int = 0
    limit_min: int | None = None  # The limit that the job asked for, where it is known to have asked.
    factor: int | None = None  # What CoralQ added to the site factor,
    base: int | None = None  # and what the site had put there.
    time_min: int | None = None
    skipped: str | None = None  # Why soft-limit mode left the job alone.
    old_factor: int | None = None  # What CoralQ had added before. It stays if the update fails half way.
    withdrawing: int | None = None  # 1 from the removal of `time_min` until a later look confirms it.
    restored: int | None = None  # The run, counted from 1, whose cut limit was restored; 0 while it waited.
    rank_s: int | None = None  # The estimate that earned the factor,
    loss: int | None = None  # and the percent of its boost that the user had lost.
    first: int | None = None  # The job's first factor, once it has another.

    def __str__(self) -> str:
        pairs = [f"{name}={value}" for name, value in self._asdict().items() if value is not None]
        return f"coralq[{' '.join(pairs)}]"

    @classmethod
    def read(cls, comment: str | None) -> "Mark | None":
        if not comment or not (match := _MARK.search(comment)):
            return None
        known = {name: int(value) for name, value in _NUMBER.findall(match[1]) if name in cls._fields}
        skipped = _SKIPPED.search(match[1])
        return cls(**{**known, "skipped": skipped and skipped[1]})  # type: ignore[arg-type]


def with_mark(comment: str | None, mark: Mark | None) -> str:
    """Return the site's own comment, followed by `mark` in place of any earlier one."""
    own = _MARK.sub("", comment or "")
    return " ".join(filter(None, [own, str(mark) if mark else ""]))
