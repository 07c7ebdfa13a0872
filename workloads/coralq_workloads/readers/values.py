"""Columns of text as numbers, durations, counts and states.

Each reader returns floats: NaN where the log says that it does not know, and `UNREADABLE` for junk. The
usual spelling is read a column at a time; any other goes through plain Python, once a distinct value.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError, option

Floats = NDArray[np.float64]
UNREADABLE = -math.inf
UNKNOWN = frozenset(
    {"", "-", "unknown", "none", "null", "n/a", "na", "nan", "nat", "invalid", "unlimited", "infinite"}
    | {"partition_limit"}
)
_LONGEST_VALUE = 80
_SAMPLE = 200
_DIGIT_S = np.array([8_640_000, 864_000, 86_400, 0, 36_000, 3600, 0, 600, 60, 0, 10, 1], np.int32)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_TWELVE_HOUR = re.compile(r"(\d\d?)(:\d\d:\d\d) ?([ap])m")
_DAYS_AND_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?([\d:]+?)([.,]\d+)?")


class AmbiguousError(Exception):
    """A value has two readings, and nothing in the file so far says which is meant."""

    def __init__(self, value: str, cure: str) -> None:
        self.value, self.cure = value, cure


def each_distinct(cells: pa.StringArray, parse: Callable[[str], Any]) -> NDArray[Any]:
    encoded = cells.dictionary_encode()
    parsed = np.array([parse(text) for text in encoded.dictionary.to_numpy(zero_copy_only=False)])
    return np.asarray(parsed[encoded.indices.to_numpy()])


def raw_bytes(cells: pa.Array) -> NDArray[np.uint8]:
    """All the cells' bytes. One look at them is much quicker than a look at each cell."""
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)


def flags(booleans: pa.BooleanArray) -> NDArray[np.bool_]:
    return np.require(booleans.to_numpy(zero_copy_only=False), bool, "W")


def plain(text: str) -> str:
    """Lower case, with full-width forms as ASCII. What is too long for a value becomes junk."""
    return unicodedata.normalize("NFKC", text).strip().lower() if len(text) <= _LONGEST_VALUE else "?"


def labels(cells: pa.StringArray) -> pa.StringArray:
    """Names, with each accent in one spelling."""
    if raw_bytes(cells).max(initial=0) < 128:
        return cells
    return pa.array([unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], pa.string())


class Numbers:
    """Reads one file's numbers, and learns from them whether `1,024` is a thousand or about one.

    `decimal` is `point`, `comma`, None when the file must tell, or `whole` when no number has a fraction.
    """

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self._votes: Counter[str] = Counter()

    def learn(self, cells: pa.StringArray) -> None:
        if self._decimal is None and not self._votes:
            telling = r"^-?(\d+[.,]\d{1,2}|\d+[.,]\d{4,}|(0|\d{4,})[.,]\d{3})$"
            found = cells.filter(pc.match_substring_regex(cells, telling)).to_pylist()
            self._votes.update("comma" if "," in text else "point" for text in found)

    def read(self, cells: pa.StringArray) -> Floats:
        values = self.simple(cells)
        return each_distinct(cells, self.number) if values is None else values

    def simple(self, cells: pa.StringArray) -> Floats | None:
        """The whole column at once, if it holds nothing but numbers as programs write them."""
        characters = raw_bytes(cells)
        if self._decimal != "point" and (
            characters.min(initial=255) < ord("0") or characters.max(initial=0) > ord("9")
        ):
            return None
        if ":" in (cells[0].as_py() if len(cells) else ""):  # A cast takes long to fail.
            return None
        if (empty := pc.equal(cells, "")).true_count:
            cells = pc.if_else(empty, None, cells)
        try:
            values: Floats = np.array(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        return np.where(np.isinf(values), UNREADABLE, values)

    def number(self, text: str) -> float:
        cleaned = plain(text)
        if cleaned in UNKNOWN or cleaned.endswith("+"):
            return math.nan
        if cleaned.endswith(("k", "m")):  # sacct shortens counts in steps of 1024.
            return float(np.round(_finite(cleaned[:-1]) * (1024 if cleaned.endswith("k") else 1024**2)))
        if either := _EITHER_WAY.fullmatch(cleaned):
            decimal = self._decimal or next((mark for mark, _ in self._votes.most_common(1)), None)
            if decimal is None:
                raise AmbiguousError(
                    text,
                    "may hold a fraction or a mark for thousands. "
                    f"Add {option('decimal', 'point')} or {option('decimal', 'comma')}",
                )
            is_fraction = decimal == ("point" if either[1] == "." else "comma")
            return float(cleaned.replace(either[1], "." if is_fraction else ""))
        if grouped := _GROUPED.fullmatch(cleaned):
            return float(cleaned.replace(grouped[1], "").replace(",", "."))
        return _finite(cleaned.replace(",", "."))

    def durations(self, cells: pa.StringArray, bare_unit_s: float) -> Floats:
        """Seconds. A number with no unit counts `bare_unit_s`."""
        if (numbers := self.simple(cells)) is not None:
            return numbers * bare_unit_s

        def duration(text: str) -> float:
            if ":" not in text and not text.lower().endswith(("k", "m")):
                number = self.number(text)
                if number != UNREADABLE:
                    # A spreadsheet keeps a duration as a fraction of a day, which must not pass for seconds.
                    fraction = self._decimal == "whole" and number % 1 > 0
                    return UNREADABLE if fraction else number * bare_unit_s
            return _spelled_duration(text)

        if len(cells[:_SAMPLE].unique()) < len(cells[:_SAMPLE]) / 4:  # Requests are a few round values.
            return each_distinct(cells, duration)
        seconds = _clock_durations(cells)
        if (others := np.isnan(seconds)).any():
            seconds[others] = each_distinct(cells.filter(others), duration)
        return seconds


def _finite(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        return UNREADABLE
    return value if math.isfinite(value) and "_" not in text else UNREADABLE


@lru_cache(maxsize=4096)
def _spelled_duration(text: str) -> float:
    cleaned = plain(text)
    if cleaned in UNKNOWN or cleaned.endswith("+"):
        return math.nan
    if twelve := _TWELVE_HOUR.fullmatch(cleaned):  # A spreadsheet took it for a time of day.
        cleaned = f"{int(twelve[1]) % 12 + 12 * (twelve[3] == 'p')}{twelve[2]}"
    if parts := _DAYS_AND_CLOCK.fullmatch(cleaned):
        cleaned = f"{parts[1]}-{parts[2]}" if parts[1] else parts[2]
    try:
        return parse_duration(cleaned) + (float(f"0.{parts[3][1:]}") if parts and parts[3] else 0)
    except CoralQError:
        return UNREADABLE


def _clock_durations(cells: pa.StringArray) -> Floats:
    """Read `HH:MM:SS` and up to `DDD-HH:MM:SS`, and leave NaN for the rest."""
    fits = flags(pc.match_substring_regex(cells, r"^(\d{1,3}-)?\d\d:\d\d:\d\d$"))
    seconds, width = np.full(len(cells), np.nan), len(_DIGIT_S)
    padded = raw_bytes(pc.ascii_lpad(cells.filter(fits), width, "0"))[: width * fits.sum()]
    seconds[fits] = (padded.reshape(-1, width) - ord("0")) @ _DIGIT_S
    return seconds
