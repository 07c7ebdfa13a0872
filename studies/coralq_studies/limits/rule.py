"""A user's recurring jobs, and the time limit that their past runs justify.

A limit just above the longest run so far is not safe: inputs grow, and the runs so far may all have been
trials. So a suggestion lies between that tight limit and the request, and comes down as evidence grows.
docs/limits.md says how the constants were chosen.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coralq_predictor.steps import step_of

DAY_S = 86400
WINDOW_DAYS = 90
RECURRING_RUNS = 5
_ENOUGH_GOOD_RUNS = 20
_RUNS_PER_OUTLIER = 200  # Such as a run that hung.
_MARGIN = 1.25
_WORTH_CHANGING = 0.8  # Of the request.
_DOUBT_OF_DAYS, _DOUBT_OF_RUNS, _DOUBT_OF_SPREAD = 0.4, 1.5, 0.1
_SHORTEST_RUN_S = 60.0
_ROUND_HOURS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 36, 48)
_ROUND_LIMITS_S = (*(60 * minutes for minutes in (10, 15, 20, 30, 45)), *(3600 * h for h in _ROUND_HOURS))

RUN_COLUMNS = ("end_s", "runtime_s", "state", "name", "comment", "queue", "request_s", "processors")
Run: TypeAlias = tuple[float, float, str, str, str, str, float, int]
Verdict: TypeAlias = Literal["lower", "too_few_runs", "uncertain", "fits", "reaches_limit"]


class Kind(NamedTuple):
    """A user's runs of one kind are one recurring job."""

    step: str
    queue: str
    request_s: float
    processors: int


@dataclass(frozen=True)
class Recurring:
    """`limits.proto` explains the fields."""

    user: str
    step: str
    queue: str
    request_s: float
    processors: int
    runs: int
    median_s: float
    longest_s: float
    last_end_s: float
    verdict: Verdict
    tight_s: float | None
    suggested_s: float | None
    cut_short: int
    saved_wait_s: float | None = None

    @property
    def kind(self) -> Kind:
        return Kind(self.step, self.queue, self.request_s, self.processors)

    def held_above(self, limit_s: float | None) -> float:
        """The processor seconds that its runs asked for beyond a limit."""
        return (self.request_s - (limit_s or self.request_s)) * self.processors * self.runs


@dataclass(frozen=True)
class UserTotals:
    user: str
    runs: int
    requested_processor_s: float
    used_processor_s: float
    needless_processor_s: float
    freed_processor_s: float
    suggestions: int


@dataclass
class Advice:
    """On the runs that ended in a period."""

    since_s: float
    until_s: float
    users: list[UserTotals] = field(default_factory=list)
    jobs: list[Recurring] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def advise(histories: Iterable["History"], since_s: float, until_s: float) -> Advice:
    """Users come by the time that they hold needlessly, and jobs by what they could free."""
    advice = Advice(since_s, until_s)
    for history in histories:
        jobs = list(history.recurring(since_s, until_s))
        if (totals := history.totals(since_s, until_s, jobs)).runs:
            advice.users.append(totals)
            advice.jobs += jobs
    advice.users.sort(key=lambda u: (-u.needless_processor_s, u.used_processor_s - u.requested_processor_s))
    advice.jobs.sort(key=lambda j: (-j.held_above(j.suggested_s), -j.held_above(j.tight_s), -j.runs))
    return advice


_step_of = lru_cache(4096)(step_of)


def kind_of(name: str, comment: str, queue: str, request_s: float, processors: int) -> Kind:
    return Kind(_step_of(name, comment)[0], queue, request_s, processors)


class History:
    """One user's runs, given in the order of their ends."""

    def __init__(self, user: str, runs: Iterable[Run]) -> None:
        self.user = user
        numbers: dict[Kind, int] = {}
        flat = array("d")
        for end_s, runtime_s, state, name, comment, queue, request_s, processors in runs:
            number = numbers.setdefault(kind_of(name, comment, queue, request_s, processors), len(numbers))
            good = state not in ("failed", "cancelled")
            flat.extend((end_s, min(runtime_s, request_s), good, number, request_s, processors))
        self._kinds = list(numbers)
        columns = np.frombuffer(flat).reshape(-1, 6).T.copy()
        self._end_s, self._runtime_s, self._good, self._kind, self._request_s, self._processors = columns

    def recurring(self, since_s: float, until_s: float) -> Iterator[Recurring]:
        within = self._within(since_s, until_s)
        if within.stop - within.start < RECURRING_RUNS:
            return
        order = within.start + np.argsort(self._kind[within], kind="stable")
        numbers, firsts, counts = np.unique(self._kind[order], return_index=True, return_counts=True)
        kinds = [self._kinds[int(number)] for number in numbers]
        rows_of = [order[first : first + count] for first, count in zip(firsts, counts, strict=True)]
        runtimes = [np.sort(self._runtime_s[rows]) for rows in rows_of]
        # What the user runs under the same request says how long a job of theirs may yet turn out.
        longest: dict[tuple[str | None, float], float] = {}
        for kind, runtime_s in zip(kinds, runtimes, strict=True):
            for key in ((kind.step, kind.request_s), (None, kind.request_s)):
                longest[key] = max(longest.get(key, 0), _top(runtime_s))
        needy_share = float(np.mean(self._runtime_s[within] > self._request_s[within] / 2))
        for kind, rows, runtime_s in zip(kinds, rows_of, runtimes, strict=True):
            if len(rows) >= RECURRING_RUNS:
                towards_others = math.sqrt(_top(runtime_s) * longest[None, kind.request_s])
                base_s = max(longest[kind.step, kind.request_s], towards_others)
                yield self._judge(kind, rows, runtime_s, base_s, needy_share)

    def totals(self, since_s: float, until_s: float, jobs: list[Recurring]) -> UserTotals:
        within = self._within(since_s, until_s)
        return UserTotals(
            self.user,
            runs=within.stop - within.start,
            requested_processor_s=float(self._request_s[within] @ self._processors[within]),
            used_processor_s=float(self._runtime_s[within] @ self._processors[within]),
            needless_processor_s=math.fsum(job.held_above(job.tight_s) for job in jobs),
            freed_processor_s=math.fsum(job.held_above(job.suggested_s) for job in jobs),
            suggestions=sum(job.suggested_s is not None for job in jobs),
        )

    def _within(self, since_s: float, until_s: float) -> slice:
        return slice(int(self._end_s.searchsorted(since_s)), int(self._end_s.searchsorted(until_s, "right")))

    def _judge(
        self, kind: Kind, rows: NDArray[np.intp], sorted_s: NDArray[np.float64], base_s: float, doubt: float
    ) -> Recurring:
        top_s, request_s, good_runs = _top(sorted_s), kind.request_s, self._good[rows].sum()
        tight_s, suggested_s = _limit_above(top_s, request_s), None
        verdict: Verdict = "too_few_runs"
        if tight_s is None:
            verdict = "reaches_limit" if top_s >= request_s else "fits"
        elif good_runs >= _ENOUGH_GOOD_RUNS:
            days = len(np.unique(self._end_s[rows] // DAY_S))  # A burst of runs is little more than one.
            spread = math.log(top_s) - np.log(np.maximum(sorted_s, _SHORTEST_RUN_S)).mean()
            doubt += _DOUBT_OF_DAYS / math.sqrt(days) + _DOUBT_OF_RUNS / math.sqrt(good_runs)
            doubt += _DOUBT_OF_SPREAD * spread
            suggested_s = _limit_above(base_s * (request_s / base_s) ** min(doubt, 1), request_s)
            verdict = "lower" if suggested_s else "uncertain"
        return Recurring(
            self.user,
            *kind,
            runs=len(rows),
            median_s=float(sorted_s[len(rows) // 2]),
            longest_s=float(sorted_s[-1]),
            last_end_s=float(self._end_s[rows[-1]]),
            verdict=verdict,
            tight_s=tight_s,
            suggested_s=suggested_s,
            cut_short=int(np.count_nonzero(sorted_s > suggested_s)) if suggested_s else 0,
        )


def _top(sorted_s: NDArray[np.float64]) -> float:
    return max(float(sorted_s[-1 - len(sorted_s) // _RUNS_PER_OUTLIER]), _SHORTEST_RUN_S)


def _limit_above(runtime_s: float, request_s: float) -> float | None:
    """A round limit with a margin, unless it is too near the request to be worth a change."""
    needed_s = _MARGIN * runtime_s
    place = bisect_left(_ROUND_LIMITS_S, needed_s)
    limit_s = _ROUND_LIMITS_S[place] if place < len(_ROUND_LIMITS_S) else math.ceil(needed_s / DAY_S) * DAY_S
    return float(limit_s) if limit_s <= _WORTH_CHANGING * request_s else None
