"""What the starts before a question's moment say: the waits, the pace, and how much ran at once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from coralq_studies.starts.ledger import Floats, Ledger, Questions, Rows, log_wait

_STEPS = 1024  # Sums of whole numbers are exact, so that other jobs cannot show in their rounding.


class _Starts:
    """The starts in order of their group and time, and for each question those of its group until then."""

    def __init__(self, ledger: Ledger, questions: Questions, groups: Rows) -> None:
        started = np.flatnonzero(np.isfinite(ledger["start_s"]))
        self.rows = started[np.lexsort((ledger["start_s"][started], groups[started]))]
        self._keys = (
            groups[self.rows] + 1j * ledger["start_s"][self.rows]
        )  # Complex numbers sort as pairs do.
        self._groups, self._now_s = groups[questions.row], questions.now_s
        self.first, self.end = np.searchsorted(self._keys.real, self._groups), self._before(0)

    def latest(self, values: Floats) -> Floats:
        """`values` follow `rows`. NaN where the group has had no start."""
        return np.where(self.end > self.first, np.append(values, np.nan)[self.end - 1], np.nan)

    def mean(self, values: Floats, most: int) -> Floats:
        sums = np.append(0, np.cumsum(np.round(values * _STEPS)))
        first = np.maximum(self.first, self.end - most)
        counts = np.where(self.end > first, self.end - first, np.nan)
        return np.asarray((sums[self.end] - sums[first]) / (counts * _STEPS))

    def count(self, within_s: float) -> Rows:
        return self.end - self._before(within_s)

    def _before(self, ago_s: float) -> Rows:
        return np.searchsorted(self._keys, self._groups + 1j * (self._now_s - ago_s))


def users_last_wait_s(ledger: Ledger, questions: Questions) -> Floats:
    """That of the job which started last. Zero for a new user."""
    starts = _Starts(ledger, questions, ledger["user"])
    return np.nan_to_num(starts.latest((ledger["start_s"] - ledger["arrival_s"])[starts.rows]))


def recent_waits(ledger: Ledger, questions: Questions) -> Iterator[Floats | Rows]:
    """Columns on ever wider circles of jobs like the one asked about."""
    size, request = (
        np.log2(ledger["size"]).astype(np.int64),
        np.log2(ledger["request_s"] + 1).astype(np.int64),
    )
    shape = size * 64 + request
    circles = (ledger["user"] * 4096 + shape, ledger["user"], ledger["queue"] * 4096 + shape)
    for groups in (*circles, size, request, ledger["queue"], np.zeros(len(ledger), np.int64)):
        starts = _Starts(ledger, questions, groups)
        start_s = ledger["start_s"][starts.rows]
        waits = log_wait(start_s - ledger["arrival_s"][starts.rows])
        yield from (starts.latest(waits), starts.mean(waits, 5), starts.mean(waits, 40))
        yield from (questions.now_s - starts.latest(start_s), starts.count(3 * 3600))


def peaks(ledger: Ledger, questions: Questions) -> Floats:
    """(questions, 4): the most that was lately in use on the machine, in the partition and by the user.

    The last is the most jobs that the user ran at once. A log's own size may come from a later peak.
    """
    sizes = ledger["size"]
    scopes = (
        (np.zeros(len(ledger), np.int64), sizes, "30D"),
        (ledger["queue"], sizes, "30D"),
        (ledger["user"], sizes, "14D"),
        (ledger["user"], np.ones(len(ledger)), "14D"),
    )
    return np.column_stack([_peak(ledger, questions, *scope) for scope in scopes])


def _peak(ledger: Ledger, questions: Questions, groups: Rows, amounts: Floats, memory: str) -> Floats:
    starts = _Starts(ledger, questions, groups)
    rows = starts.rows
    by_end = rows[np.lexsort((ledger["end_s"][rows], groups[rows]))]
    ends = groups[by_end] + 1j * np.minimum(ledger["end_s"][by_end], np.finfo(float).max)
    ended = np.searchsorted(ends, groups[rows] + 1j * ledger["start_s"][rows], "right")
    in_use = np.cumsum(amounts[rows]) - np.append(0, np.cumsum(amounts[by_end]))[ended]
    over_time = pd.Series(in_use, pd.to_datetime(ledger["start_s"][rows].astype(np.int64), unit="s"))
    most = over_time.groupby(groups[rows]).rolling(memory).max().to_numpy() if len(rows) else in_use
    return np.fmax(starts.latest(most), amounts[questions.row])
