"""Columns of text as Unix times.

sacct prints the wall clock with no zone, so an hour each autumn has two readings. A spreadsheet rewrites
dates in its user's order, which the file may or may not reveal.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import cache, lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.errors import option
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
_COMPACT_DATES = (19.7e9, 21e9)  # 20240131100000, which is no count of milliseconds.
_EPOCH = datetime(1970, 1, 1)
_DEFAULT_DAYS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_WALL, _UNIX, _NUMBER = range(3)  # What a parsed value counts.
_TIME_OF_DAY = re.compile(
    r"(?:t|(?<![\d:]))(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)(?![\d:])"
)
_NUMERIC_DATE = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_RELATIVE_DAY = re.compile(r"\d\d? [a-z]{3} \d{4}")  # All that SLURM_TIME_FORMAT=relative shows of last year.


class Times(NamedTuple):
    """The two readings of each time. They differ only in the hour that the clock repeats.

    Where no such hour is near, they are one array.
    """

    early: Floats
    late: Floats


class Clock:
    """Reads one file's times. `dated` says that a small number cannot be seconds since the log began."""

    def __init__(self, zone: ZoneInfo | None, dates: str | None, numbers: Numbers, *, dated: bool) -> None:
        self._offsets_s, self._numbers = cache(partial(_offsets_s, zone)), numbers
        self._order = None if dates == "serial" else dates
        self._serial = dated or dates == "serial"
        self._votes: Counter[str] = Counter()
        self.saw_wall_clock = self.saw_seconds = False

    def learn(self, cells: pa.StringArray) -> None:
        """Note the dates that can only be read in one order."""
        sample = cells.take(np.arange(0, len(cells), 1 + len(cells) // 10))  # A column has one spelling.
        if self._order or self._votes or not any(map(_NUMERIC_DATE.match, sample.to_pylist())):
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
        first, second = self._offsets(values if wall.all() else np.where(wall, values, values[wall.argmax()]))
        early = values - first * wall
        return Times(early, early + np.fmax(first - second, 0) * wall if np.any(first > second) else early)

    def _offsets(self, wall_s: Floats) -> Floats:
        """From UTC, in the two readings. The zone is asked once a day, or near a change once a half hour."""
        wall_s = np.clip(wall_s, -DAY_S, MAX_TIME_S)
        days = range(int(wall_s.min() // DAY_S), int(wall_s.max() // DAY_S) + 2)
        if len(days) < 1000 and not np.ptp(daily := [self._offsets_s(day * DAY_S) for day in days]):
            return np.array(daily[0])
        codes, halves = pd.factorize((wall_s / 1800).astype(np.int64))
        return np.array([self._offsets_s(1800 * each) for each in halves.tolist()]).T[:, codes]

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
        values[number & (values > _COMPACT_DATES[0]) & (values < _COMPACT_DATES[1])] = UNREADABLE
        return values, (kinds == _WALL) & np.isfinite(values)

    def _parse(self, text: str) -> tuple[float, int]:
        cleaned = plain(text)
        if cleaned in UNKNOWN:
            return math.nan, _UNIX
        if ":" not in cleaned and (number := self._numbers.number(text.rstrip(" s") or text)) != UNREADABLE:
            return (UNREADABLE if cleaned.endswith("+") else number), _NUMBER
        if self._serial and _RELATIVE_DAY.fullmatch(cleaned):
            return UNREADABLE, _WALL
        order = self._order or next((order for order, _ in self._votes.most_common(1)), None)
        try:
            moment = _moment(cleaned, order)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), _UNIX if moment.tzinfo else _WALL
        except AmbiguousError as error:
            raise AmbiguousError(text, error.cure) from None
        except (ValueError, ArithmeticError):
            return UNREADABLE, _WALL


def _offsets_s(zone: ZoneInfo | None, wall_s: int) -> list[float]:
    wall = _EPOCH + timedelta(seconds=wall_s)
    return [wall_s - wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]


def _moment(text: str, order: str | None) -> datetime:
    """dateutil is slow, so it gets the day and the time of day apart: each of them has few values."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    before, clock, after = [*_TIME_OF_DAY.split(text, 1), "0:00", ""][:3]
    return datetime.combine(_day(f"{before} {after}".strip(" ,"), order), _time_of_day(clock))


@lru_cache(maxsize=1 << 17)
def _time_of_day(text: str) -> time:
    return dateutil.parser.parse(text.upper()).timetz()


@lru_cache(maxsize=4096)
def _day(text: str, order: str | None) -> datetime:
    numeric = _NUMERIC_DATE.fullmatch(text)
    first, second = (int(numeric[1]), int(numeric[3])) if numeric else (0, 0)
    if numeric and order is None and numeric[2] != "." and first != second and max(first, second) <= 12:
        raise AmbiguousError(
            text,
            "may have the day or the month first, and no other date in the file tells. "
            f"Add {option('dates', 'day-first')} or {option('dates', 'month-first')}",
        )
    day_first = bool(numeric) and (order == "day-first" if order else second <= 12)
    # dateutil fills in what is missing, and swaps a day and a month that do not fit.
    day, other = (dateutil.parser.parse(text, default=each, dayfirst=day_first) for each in _DEFAULT_DAYS)
    if day != other or (numeric and first != (day.day if day_first else day.month)):
        raise ValueError(text)
    return day
