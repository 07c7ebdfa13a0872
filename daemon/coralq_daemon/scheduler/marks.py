"""The note that CoralQ appends to a job's `admin_comment`.

It shows the estimate, and records what CoralQ changed. Since the record is in the job itself, and users
cannot write there, the changes can be undone with the daemon dead and its store lost. Later releases must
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

    def __str__(self) -> str:
        pairs = [f"{name}={value}" for name, value in self._asdict().items() if value is not None]
        return f"coralq[{' '.join(pairs)}]"

    @classmethod
    def read(cls, comment: str | None) -> "Mark | None":
        if not (match := _MARK.search(comment or "")):
            return None
        known = {name: int(value) for name, value in _NUMBER.findall(match[1]) if name in cls._fields}
        skipped = _SKIPPED.search(match[1])
        return cls(**{**known, "skipped": skipped and skipped[1]})  # type: ignore[arg-type]


def with_mark(comment: str | None, mark: Mark | None) -> str:
    """Return the site's own comment, followed by `mark` in place of any earlier one."""
    own = _MARK.sub("", comment or "")
    return " ".join(filter(None, [own, str(mark) if mark else ""]))
