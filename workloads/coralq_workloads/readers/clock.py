"""Columns of text as Unix times.

sacct prints the wall clock with no zone, so an hour each autumn has two readings. A spreadsheet rewrites
dates in its user's order, which the file may or may not reveal.
"""

import math
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, option
from coralq_workloads.limits import MAX_TIME_S
from coralq_workloads.readers.values import (
    UNKNOWN,
    UNREADABLE,
    AmbiguousError,
    Floats,
    Numbers,
    each_distinct,
    flags,
    plain,
)
from coralq_workloads.table import DATED_FROM_S

DAY_S = 86400
SERIAL_DAYS = (25_569, 73_051)  # 1970 and 2100, as spreadsheets count.
_EPOCH = datetime(1970, 1, 1)
_WALL, _UNIX, _NUMBER = range(3)  # What a parsed value counts.
_TIME_OF_DAY = re.compile(
    r"(?:t|(?<![\d:]))(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?(?![\d:])"
)
_NUMERIC_DATE = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_OTHER_DATES = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %b %d %Y")


class Times(NamedTuple):
    """The two readings of each time. They differ only in the hour that the clock repeats.

    Where no such hour is near, they are one array.
    """

    early: Floats
    late: Floats


class Clock:
    """Reads one file's times. `dated` says that a small number cannot be seconds since the log began."""

    def __init__(self, zone: ZoneInfo | None, dates: str | None, numbers: Numbers, *, dated: bool) -> None:
        self._zone, self._numbers = zone, numbers
        self._order = None if dates == "serial" else dates
        self._serial = dated or dates == "serial"
        self._votes: Counter[str] = Counter()
        self.saw_wall_clock = self.saw_seconds = False

    def learn(self, cells: pa.StringArray) -> None:
        """Note the dates that can only be read in one order."""
        if self._order or self._votes or not _any_numeric_date(cells):
            return
        found = (_NUMERIC_DATE.match(text) for text in pc.utf8_slice_codeunits(cells, 0, 10).to_pylist())
        for match in filter(None, found):
            if (int(match[1]) > 12) != (int(match[3]) > 12):
                self._votes["day-first" if int(match[1]) > 12 else "month-first"] += 1

    def read(self, cells: pa.StringArray) -> Times:
        values, wall = self._values(cells)
        if self._serial and (never := wall & (values < DATED_FROM_S)).any():  # Slurm's zero, as 1970.
            values[never], wall[never] = np.nan, False
        if not wall.any():
            return Times(values, values)
        self.saw_wall_clock = True
        self.saw_seconds = self.saw_seconds or bool((values[wall] % 60).any())
        if wall.all():
            return unix_times(values, self._zone)
        times = unix_times(np.where(wall, values, values[wall.argmax()]), self._zone)
        others = np.flatnonzero(~wall)
        times.early[others] = times.late[others] = values[others]
        return times

    def _values(self, cells: pa.StringArray) -> tuple[Floats, NDArray[np.bool_]]:
        """Seconds, and which of them are the wall clock's."""
        usual = pc.binary_length(cells).to_numpy() == len("2024-01-31T10:00:00")
        values = np.zeros(len(cells))
        try:
            chosen = cells if usual.all() else cells.filter(usual)
            values[usual] = chosen.cast(pa.timestamp("s")).to_numpy().view(np.int64)
        except pa.ArrowInvalid:
            usual[:] = False
        wall = usual.copy()
        if len(others := np.flatnonzero(~usual)):
            values[others], wall[others] = self._unusual_values(cells.take(others))
        return values, wall

    def _unusual_values(self, cells: pa.StringArray) -> tuple[Floats, NDArray[np.bool_]]:
        kinds = np.full(len(cells), float(_NUMBER))
        if (values := self._numbers.simple(cells)) is None:
            values = np.zeros(len(cells))
            digits = flags(pc.ascii_is_decimal(cells)) & (pc.binary_length(cells).to_numpy() < 16)
            values[digits] = cells.filter(digits).cast(pa.float64()).to_numpy()
            if not digits.all():
                values[~digits], kinds[~digits] = each_distinct(cells.filter(~digits), self._parse).T
        number = kinds == _NUMBER
        if self._serial:
            serial = number & (values > SERIAL_DAYS[0]) & (values < SERIAL_DAYS[1])
            values[number & (values <= 0) & (values != UNREADABLE)] = np.nan
            values[number & ~serial & (values < DATED_FROM_S)] = UNREADABLE
            values[serial], kinds[serial] = np.round((values[serial] - SERIAL_DAYS[0]) * DAY_S), _WALL
        values[number & (values > MAX_TIME_S)] /= 1000  # Milliseconds.
        return values, (kinds == _WALL) & np.isfinite(values)

    def _parse(self, text: str) -> tuple[float, int]:
        cleaned = plain(text)
        if cleaned in UNKNOWN:
            return math.nan, _UNIX
        if ":" not in cleaned and (number := self._numbers.number(text.rstrip(" s") or text)) != UNREADABLE:
            return (UNREADABLE if cleaned.endswith("+") else number), _NUMBER
        order = self._order or next((order for order, _ in self._votes.most_common(1)), None)
        try:
            return _parse_date(cleaned, order)
        except AmbiguousError as error:
            raise AmbiguousError(text, error.cure) from None


def unix_times(wall_s: Floats, zone: ZoneInfo | None) -> Times:
    """From the wall clock's seconds. The zone is asked once for each day on which it does not change."""
    wall_s = np.clip(wall_s, -DAY_S, MAX_TIME_S)
    first, last = int(wall_s.min() // DAY_S), int(wall_s.max() // DAY_S)
    days = np.arange(first, last + 1) if last - first < 1000 else np.unique(wall_s // DAY_S).astype(np.int64)
    before, after = (
        np.array([_offset_s(each * DAY_S + shift, zone) for each in days.tolist()])
        for shift in (-1, DAY_S + 1)
    )
    if np.ptp([before, after]) == 0:
        unix_s = wall_s - before[0]
        return Times(unix_s, unix_s)
    day_of = np.searchsorted(days * DAY_S, wall_s, side="right") - 1
    early = wall_s - before[day_of]
    late = early.copy()
    for row in np.flatnonzero((before != after)[day_of]):
        minute = wall_s[row] // 60 * 60
        early[row] = wall_s[row] - _offset_s(minute, zone)
        late[row] = max(early[row], wall_s[row] - _offset_s(minute, zone, fold=1))
    return Times(early, late)


def parse_moment(text: str, zone: ZoneInfo | None, name: str) -> float:
    """The Unix time of the date that the option `name` gives."""
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError) as error:
        raise CoralQError(f"{option(name, text)}: write it like 2024-01-31 or 2024-01-31T08:00.") from error


def _offset_s(wall_s: float, zone: ZoneInfo | None, fold: int = 0) -> float:
    return wall_s - (_EPOCH + timedelta(seconds=wall_s)).replace(tzinfo=zone, fold=fold).timestamp()


def _any_numeric_date(cells: pa.StringArray) -> bool:
    """A column has one spelling, so a sample of it tells."""
    sample = cells.take(np.arange(0, len(cells), 1 + len(cells) // 10))
    return any(_NUMERIC_DATE.match(text) for text in sample.to_pylist())


def _parse_date(text: str, order: str | None) -> tuple[float, int]:
    time = _TIME_OF_DAY.search(text)
    if not time:
        return _midnight_s(text, order), _WALL
    midnight_s = _midnight_s(f"{text[: time.start()]} {text[time.end() :]}".strip(), order)
    hour, minute, second = int(time[1]), int(time[2]), float((time[3] or "0").replace(",", "."))
    if hour > (12 if time[4] else 23) or minute > 59 or second >= 61:
        return UNREADABLE, _WALL
    if time[4]:
        hour = hour % 12 + 12 * (time[4] == "p")
    seconds = midnight_s + hour * 3600 + minute * 60 + second
    if not time[5]:
        return seconds, _WALL
    offset = time[5].replace(":", "") if time[5][0] in "+-" else "+00"
    offset_s = int(offset[1:3]) * 3600 + int(offset[3:] or 0) * 60
    return seconds - (offset_s if offset[0] == "+" else -offset_s), _UNIX


@lru_cache(maxsize=4096)
def _midnight_s(date: str, order: str | None) -> float:
    layouts: tuple[str, ...] = _OTHER_DATES
    if match := _NUMERIC_DATE.fullmatch(date.rstrip(",")):
        first, second = int(match[1]), int(match[3])
        if order is None and match[2] != "." and first != second and max(first, second) <= 12:
            raise AmbiguousError(
                date,
                "may have the day or the month first, and no other date in the file tells. "
                f"Add {option('dates', 'day-first')} or {option('dates', 'month-first')}",
            )
        month_first = order == "month-first" if order else second > 12
        layouts = (("%m %d " if month_first else "%d %m ") + ("%Y" if len(match[4]) == 4 else "%y"),)
    words = " ".join(re.split(r"[\s/.,-]+", date)).strip()
    for layout in layouts:
        try:
            return datetime.strptime(words, layout).replace(tzinfo=UTC).timestamp()
        except ValueError:
            continue
    return UNREADABLE
