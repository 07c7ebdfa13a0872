"""Slurm's ways of spelling a value. Each reader returns None for a value that is unset or unlimited."""

import grp
import math
import pwd
import re
from datetime import datetime
from functools import lru_cache

from coralq_common.durations import slurm_seconds

_UNSET = frozenset({"", "(null)", "N/A", "n/a"})
_INTEGER = re.compile(r"-?\d+", re.ASCII)
_QUANTITY = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)", re.ASCII)
_KEY = re.compile(r"(?:^|\s)([A-Z][\w/:]*)=", re.ASCII)


def text(value: str | None) -> str | None:
    return None if value is None or value in _UNSET else value


def words(value: str | None) -> list[str]:
    return value.split(",") if value and text(value) else []


def integer(value: str | None) -> int | None:
    return int(value) if value and _INTEGER.fullmatch(value) else None


def count(value: str | None) -> int | None:
    """Read `12`, `1.50K`, or the first number of the range `2-4`."""
    match = _QUANTITY.match(value or "")
    return round(float(match[1]) * 1024 ** " KMGTP".index(match[2] or " ")) if match else None


def mebibytes(value: str | None) -> int | None:
    match = _QUANTITY.match(value or "")
    return round(float(match[1]) * 1024 ** ("KMGTP".index(match[2] or "M") - 1)) if match else None


def timestamp(value: str | None) -> int | None:
    """Read epoch seconds, or an ISO time in the local zone."""
    try:
        return integer(value) or int(datetime.fromisoformat(value or "").timestamp())
    except ValueError:
        return None


def seconds(value: str | None) -> int | None:
    return slurm_seconds(value or "")


def minutes(value: str | None) -> int | None:
    total = seconds(value)
    return None if total is None else math.ceil(total / 60)


def exit_status(value: str | None) -> tuple[int, int]:
    """Split `CODE:SIGNAL`."""
    code, _, signal = (value or "").partition(":")
    return integer(code) or 0, integer(signal) or 0


@lru_cache(maxsize=4096)
def memory_in(resources: str | None) -> int | None:
    """The mebibytes in a list such as `cpu=4,mem=1000M`."""
    amounts = (item.removeprefix("mem=") for item in words(resources) if item.startswith("mem="))
    return mebibytes(next(amounts, None))


def pairs(record: str) -> list[tuple[str, str]]:
    """Split scontrol's `Key=value Key=value`, in which a value may hold spaces."""
    _, *parts = _KEY.split(record)
    return [(key, value.strip()) for key, value in zip(parts[::2], parts[1::2], strict=True)]


def records(output: str, first_key: str) -> list[str]:
    """Split scontrol's output into records. Sentences such as "No jobs in the system" give none."""
    return [first_key + rest for rest in re.split(rf"^{first_key}(?==)", output, flags=re.MULTILINE)[1:]]


@lru_cache(maxsize=65536)
def user_name(user_id: int) -> str:
    try:
        return pwd.getpwuid(user_id).pw_name
    except KeyError:
        return str(user_id)


@lru_cache(maxsize=65536)
def group_name(group_id: int) -> str:
    try:
        return grp.getgrgid(group_id).gr_name
    except KeyError:
        return str(group_id)
