"""Describing the queue as it stood at each question's moment."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_common.compiling import entry_kernel
from coralq_studies.starts.kernel.plans import likely_runtime_s, plan
from coralq_studies.starts.ledger import Floats, Ledger, Rows

# A plan has the jobs of the whole machine, of the job's partition, or of its user.
BY_REQUESTS, BY_ARRIVAL, BY_FAIR_SHARE, IN_PARTITION, BY_USERS_JOBS, BY_USERS_SIZE = range(6)
PLANS = 6
_MACHINE, _PARTITION, _USER, _SIZE_CLASS = range(4)  # The scopes of which the crowd is described.
_RUNNING, _IN_USE, _FREE, _AHEAD, _SIZE_AHEAD, _WORK_AHEAD, _BEHIND, _OLDEST, _NEWEST, _NEXT_END = range(10)
_SHARE, _HEAVIER_SIZE, _LIGHTER_SIZE = range(PLANS, PLANS + 3)
_FIRST_SCOPE, _PER_SCOPE = PLANS + 3, 10
WIDTH = _FIRST_SCOPE + 4 * _PER_SCOPE
_USAGE_LIFE_S = 5 * 86400.0
_LOST_AFTER_S = 60 * 86400.0  # A job that has waited so long, or overrun for a tenth of that, has no record.


@entry_kernel
def describe_queue(
    ledger: Ledger, rows: Rows, nows_s: Floats, knowns: Rows, peaks: Floats, out: NDArray[np.float32]
) -> None:
    """Fill a row of `out` for each question. `peaks` are those of `past.peaks`."""
    active, usage = np.empty(len(ledger), np.int64), np.zeros(ledger["user"].max() + 1)
    count = seen = first = 0
    while first < len(rows):
        end, now_s = first, nows_s[first]
        while end < len(rows) and knowns[end] == knowns[first]:
            end += 1
        for row in range(seen, knowns[first]):
            active[count] = row
            count += 1
        seen = knowns[first]
        usage *= np.exp((nows_s[max(first - 1, 0)] - now_s) / _USAGE_LIFE_S)
        count = _drop_ended(ledger, active[:count], now_s, usage)
        _describe(ledger, active[:count], rows[first:end], now_s, usage, peaks[first:end], out[first:end])
        first = end


@njit(error_model="numpy")
def _drop_ended(ledger: Ledger, active: Rows, now_s: float, usage: Floats) -> int:
    kept = 0
    for row in active:
        job = ledger[row]
        if job.end_s > now_s or job.arrival_s >= now_s:
            active[kept] = row
            kept += 1
        elif job.start_s < now_s:
            usage[job.user] += _used(job.size, job.start_s - now_s, job.end_s - now_s)
    return kept


@njit(error_model="numpy")
def _used(size: float, from_s: float, until_s: float) -> float:
    return float(size * (np.exp(until_s / _USAGE_LIFE_S) - np.exp(from_s / _USAGE_LIFE_S)))


@njit(error_model="numpy")
def _describe(
    ledger: Ledger,
    active: Rows,
    rows: Rows,
    now_s: float,
    past_usage: Floats,
    peaks: Floats,
    out: NDArray[np.float32],
) -> None:
    """Here a job is its position in `active`."""
    count, usage = len(active), past_usage.copy()
    sizes, likely_s, longest_s, waited_s = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    keys, jobs = np.zeros((4, count), np.int64), np.empty((2, count), np.int64)
    asked, runs, waits = np.searchsorted(active, rows), 0, 0
    for at in range(count):
        job = ledger[active[at]]
        elapsed_s = max(now_s - job.start_s, 0.0)
        sizes[at], waited_s[at] = job.size, now_s - job.arrival_s
        likely_s[at] = max(
            likely_runtime_s(job.median_s, job.upper_s, job.request_s, elapsed_s) - elapsed_s, 30
        )
        longest_s[at] = max(job.request_s - elapsed_s, 30)
        keys[_PARTITION, at], keys[_USER, at] = job.queue, job.user
        keys[_SIZE_CLASS, at] = int(np.log2(job.size)) * 64 + int(np.log2(job.request_s + 1) / 2)
        if 0 < elapsed_s < job.request_s + _LOST_AFTER_S / 10:
            usage[job.user] += _used(job.size, -elapsed_s, 0.0)
            jobs[0, runs] = at
            runs += 1
        elif not elapsed_s and waited_s[at] < _LOST_AFTER_S:
            jobs[1, waits] = at
            waits += 1
    running, waiting = _sorted(jobs[0, :runs], likely_s), jobs[1, :waits]
    own_usage, values = usage[keys[_USER]], np.full(count, np.nan)
    by_usage, capacity = _sorted(waiting, own_usage), peaks[0, _MACHINE]
    plan(_sorted(running, longest_s), waiting, sizes, longest_s, capacity, values)
    _copy(values, asked, out, BY_REQUESTS)
    plan(running, waiting, sizes, likely_s, capacity, values)
    _copy(values, asked, out, BY_ARRIVAL)
    plan(running, by_usage, sizes, likely_s, capacity, values)
    _copy(values, asked, out, BY_FAIR_SHARE)
    _copy(own_usage / max(usage.sum(), 1e-9), asked, out, _SHARE)
    ahead = 0.0
    for job in by_usage:
        values[job] = ahead / capacity
        ahead += sizes[job]
    _copy(values, asked, out, _LIGHTER_SIZE)
    _copy(ahead / capacity - values, asked, out, _HEAVIER_SIZE)

    crowd, ones = np.full((count, PLANS + _PER_SCOPE), np.nan), np.ones(count)
    for scope in range(4):
        done = np.zeros(count, np.bool_)
        for question, job in enumerate(asked):
            if not done[job]:
                its_running, its_waiting = (
                    _among(running, keys[scope], job),
                    _among(waiting, keys[scope], job),
                )
                peak = peaks[question, scope % _SIZE_CLASS]
                _crowd(its_running, its_waiting, sizes, likely_s, waited_s, peak, crowd[:, PLANS:])
                if scope in (_PARTITION, _USER):
                    plan(its_running, its_waiting, sizes, likely_s, peak, values)
                    for each in its_waiting:
                        crowd[each, IN_PARTITION if scope == _PARTITION else BY_USERS_SIZE] = values[each]
                if scope == _USER:
                    plan(its_running, its_waiting, ones, likely_s, peaks[question, -1], values)
                    for each in its_waiting:
                        crowd[each, BY_USERS_JOBS] = values[each]
                for each in its_waiting:
                    done[each] = True
            for column in range(_PER_SCOPE):
                out[question, _FIRST_SCOPE + scope * _PER_SCOPE + column] = crowd[job, PLANS + column]
            for column in range(IN_PARTITION, PLANS):
                out[question, column] = crowd[job, column]


@njit(error_model="numpy")
def _crowd(
    running: Rows, waiting: Rows, sizes: Floats, likely_s: Floats, waited_s: Floats, peak: float, out: Floats
) -> None:
    """Describe, for each waiting job of a scope, the others of that scope."""
    in_use = size_ahead = work_ahead = 0.0
    for job in running:
        in_use += sizes[job]
    for position, job in enumerate(waiting):
        facts = out[job]
        facts[_RUNNING], facts[_IN_USE] = len(running), in_use / peak
        facts[_FREE] = (peak - in_use) / sizes[job]
        facts[_AHEAD], facts[_BEHIND] = position, len(waiting) - position - 1
        facts[_SIZE_AHEAD], facts[_WORK_AHEAD] = size_ahead / peak, work_ahead / peak
        facts[_OLDEST] = waited_s[waiting[0]] if position else -1
        facts[_NEWEST] = waited_s[waiting[position - 1]] if position else -1
        facts[_NEXT_END] = likely_s[running[0]] if len(running) else -1
        size_ahead, work_ahead = size_ahead + sizes[job], work_ahead + sizes[job] * likely_s[job]


@njit(error_model="numpy")
def _sorted(jobs: Rows, key: Floats) -> Rows:
    return jobs[np.argsort(key[jobs], kind="mergesort")]


@njit(error_model="numpy")
def _among(jobs: Rows, keys: Rows, like: int) -> Rows:
    found, count = np.empty(len(jobs), np.int64), 0
    for job in jobs:
        found[count] = job
        count += keys[job] == keys[like]
    return found[:count]


@njit(error_model="numpy")
def _copy(values: Floats, asked: Rows, out: NDArray[np.float32], column: int) -> None:
    for question, job in enumerate(asked):
        out[question, column] = values[job]
