"""What happened to each job, as numbers. Whatever reads it takes a moment, and ignores all that is later."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.int64]
Ledger: TypeAlias = NDArray[Any]  # Of `JOB`, in the order in which the jobs joined the queue.

JOB = np.dtype(
    [
        ("arrival_s", "f8"),  # Unix time, where the log has dates.
        ("start_s", "f8"),  # This and the next are infinite until they happen.
        ("end_s", "f8"),  # Also when it left the queue without starting.
        ("request_s", "f8"),
        ("median_s", "f8"),  # This and the next are DCORAL's answers for its runtime.
        ("upper_s", "f8"),
        ("size", "f8"),
        ("user", "i8"),
        ("queue", "i8"),
    ]
)
SHORTEST_WAIT_S = 600.0  # In a score, all shorter waits count as this long.
LONGEST_WAIT_S = 365 * 86400.0
COVERAGE = 0.9  # The share of jobs that should start within their bound.
_KNEE_S = 100.0


class Questions(NamedTuple):
    """How much longer will job `row` wait, at `now_s`, when the first `known` jobs have arrived?

    They are in order of `known`, and those with the same `known` have the same `now_s`.
    """

    row: Rows
    now_s: Floats
    known: Rows

    @classmethod
    def on_arrival(cls, ledger: Ledger, rows: Rows) -> "Questions":
        return cls(rows, ledger["arrival_s"][rows], rows + 1)

    @classmethod
    def at(cls, ledger: Ledger, rows: Rows, now_s: float) -> "Questions":
        return cls(rows, np.full(len(rows), now_s), np.full(len(rows), len(ledger)))

    @classmethod
    def joined(cls, parts: "list[Questions]") -> "Questions":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def only(self, chosen: NDArray[Any] | slice) -> "Questions":
        return Questions(self.row[chosen], self.now_s[chosen], self.known[chosen])


def log_wait(wait_s: ArrayLike) -> Floats:
    """Zero up to ten minutes."""
    return np.log(np.maximum(wait_s, SHORTEST_WAIT_S) / SHORTEST_WAIT_S)


class WaitScore(NamedTuple):
    log_error: float  # The mean of |ln(forecast ÷ wait)|, where less than ten minutes counts as ten.
    within_twice: float  # The share of jobs for which that ratio lies between a half and two.
    upper_coverage: float | None

    @classmethod
    def of(cls, wait_s: Floats, forecast_s: ArrayLike, upper_s: Floats | None = None) -> "WaitScore":
        errors = np.abs(log_wait(forecast_s) - log_wait(wait_s))
        coverage = None if upper_s is None else float(np.mean(wait_s <= upper_s))
        return cls(float(errors.mean()), float(np.mean(errors <= np.log(2))), coverage)


def scaled(wait_s: ArrayLike) -> Floats:
    """The scale on which waits are learned: logarithmic, and levelling off below a minute or two."""
    return np.log1p(np.maximum(wait_s, 0) / _KNEE_S)


def unscaled(values: Floats) -> Floats:
    return _KNEE_S * np.expm1(np.clip(values, 0, scaled(LONGEST_WAIT_S)))
