"""Computing a job's features from the history. `feature_layout` says what they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coralq_predictor import feature_layout as layout
from coralq_predictor.classes import CLASS_EDGES_S
from coralq_predictor.history import History, Record, Records, label_code
from coralq_workloads.estimator import Event, Job

EVIDENCE_RUNTIMES = 5
_GROUP_JOBS = 24  # How many of the latest matching jobs a group's statistics cover.
_GROUPS = len(layout.PAST_GROUPS)
_FAST_DECAY, _SLOW_DECAY = 0.5, 0.9
_INSTANT_S = 60
_LOG_SCALE = 0.25  # Brings logarithms to about the range of the other features.


class FeatureBatch(NamedTuple):
    features: NDArray[np.float32]  # (jobs, features)
    evidence: NDArray[np.float64]  # (jobs, 1 + EVIDENCE_RUNTIMES): the similar jobs' count and runtimes


class _NewJob(NamedTuple):
    now: float
    request: float
    size: int
    name: int
    context: int


def describe(history: History, job: Job) -> FeatureBatch:
    """The features of one job, leaving the history as it is."""
    batch = _empty_batch(1)
    _fill(history, job, batch, 0)
    return batch


def describe_and_learn(history: History, events: Sequence[Event]) -> FeatureBatch:
    """Apply the events, and return the features of each submitted job as of its submission."""
    batch = _empty_batch([event.kind for event in events].count("submitted"))
    row = 0
    for kind, time_s, job, runtime_s, state in events:
        if kind == "submitted":
            _fill(history, job, batch, row)
            history.submitted(job)
            row += 1
        elif kind == "started":
            history.started(job, time_s)
        else:
            history.finished(job, time_s, runtime_s, state)
    return batch


def _empty_batch(jobs: int) -> FeatureBatch:
    return FeatureBatch(
        np.zeros((jobs, len(layout.FEATURE_NAMES)), np.float32), np.zeros((jobs, 1 + EVIDENCE_RUNTIMES))
    )


def _fill(history: History, job: Job, batch: FeatureBatch, row: int) -> None:
    user = history.of(job.user)
    _fill_row(
        float(job.submit_s),
        float(job.request_s),
        job.processors,
        label_code(job.name),
        label_code(job.account, job.queue),
        user.finished.latest(),
        user.active.rows[: len(user.active.ids)],
        history.site.latest(),
        batch.features,
        batch.evidence,
        row,
    )


@njit(cache=True)
def _fill_row(
    now: float,
    request: float,
    size: int,
    name: int,
    context: int,
    past: Records,
    active: Records,
    site: Records,
    features: NDArray[np.float32],
    evidence: NDArray[np.float64],
    row: int,
) -> None:
    job, out = _NewJob(now, request, size, name, context), features[row].view(layout.FEATURES)[0]
    _describe_job(job, past, site, out.job)
    _describe_active(job, active, False, out.active[0])
    _describe_active(job, active, True, out.active[1])
    members, counts = _find_groups(job, past, site)
    for group in range(_GROUPS):
        rows, site_wide = members[group, : min(counts[group], _GROUP_JOBS)], group >= layout.SITE
        if len(rows):
            _describe_group(job, site if site_wide else past, rows, site_wide, out.past[group])
    for age in range(min(len(past), layout.RECENT_JOBS)):
        _describe_recent(job, past[-1 - age], out.recent[age])
    _describe_as_gaussier(job, past, active, out.gaussier)
    evidence[row, 0] = counts[layout.SIMILAR]
    for age in range(min(counts[layout.SIMILAR], EVIDENCE_RUNTIMES)):
        evidence[row, 1 + age] = past[members[layout.SIMILAR, age]].runtime


@njit(inline="always")
def _scaled_log(ratio: float) -> float:
    return float(_LOG_SCALE * np.log(ratio))


@njit(inline="always")
def _log_age(seconds: float) -> float:
    """Ages are capped at a year, and an event from a clock that runs ahead counts as just now."""
    return float(_scaled_log((min(max(seconds, 0.0), 3e7) + 1) / 3600))


@njit
def _describe_job(job: _NewJob, past: Records, site: Records, out: Record) -> None:
    out.log_request, out.log_size = 2 * _scaled_log(job.request / 3600), _scaled_log(job.size)
    out.serial = job.size == 1
    out.whole_hours, out.whole_minutes = job.request % 3600 == 0, job.request % 60 == 0
    if len(past):
        out.log_request_change = _scaled_log(job.request / past[-1].request)
        out.log_size_change = _scaled_log(job.size / past[-1].size)
    longest, largest = job.request, job.size
    for other in site:
        longest, largest = max(longest, other.request), max(largest, other.size)
    out.log_request_of_largest = _scaled_log(job.request / longest)
    out.log_size_of_largest = _scaled_log(job.size / largest)
    for edge in range(len(CLASS_EDGES_S)):
        out.class_edge_ratio[edge] = max(1 - CLASS_EDGES_S[edge] / job.request, 0.0)


@njit
def _describe_active(job: _NewJob, active: Records, only_similar: bool, out: Record) -> None:
    queued, running, last_submit, first_start, last_start = 0, 0, -np.inf, np.inf, -np.inf
    for other in active:
        if only_similar and (other.request != job.request or other.size != job.size):
            continue
        last_submit = max(last_submit, other.submit)
        if other.start == np.inf:
            queued += 1
        else:
            running += 1
            first_start, last_start = min(first_start, other.start), max(last_start, other.start)
    if queued + running:
        out.any, out.log_since_submit = 1, _log_age(job.now - last_submit)
        out.log_queued, out.log_running = _scaled_log(1 + queued), _scaled_log(1 + running)
    if running:
        out.longest_ratio = min(max(job.now - first_start, 1.0) / job.request, 1.0)
        out.shortest_ratio = min(max(job.now - last_start, 1.0) / job.request, 1.0)
        out.longest_log_ratio = _scaled_log(out.longest_ratio)
        out.shortest_log_ratio = _scaled_log(out.shortest_ratio)


@njit
def _find_groups(job: _NewJob, past: Records, site: Records) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each group, the rows of its latest jobs, newest first, and how many jobs match in all."""
    members, counts = np.empty((_GROUPS, _GROUP_JOBS), np.int64), np.zeros(_GROUPS, np.int64)

    def note(group: int, row: int) -> None:
        if counts[group] < _GROUP_JOBS:
            members[group, counts[group]] = row
        counts[group] += 1

    for row in range(len(past) - 1, -1, -1):
        other = past[row]
        note(layout.USER, row)
        if other.size == job.size:
            note(layout.SIZE, row)
        if job.name and other.name == job.name:
            note(layout.NAME, row)
        if other.request == job.request:
            note(layout.REQUEST, row)
            if other.size == job.size:
                note(layout.SIMILAR, row)
            if other.context == job.context:
                note(layout.CONTEXT, row)
    for row in range(len(site) - 1, -1, -1):
        note(layout.SITE, row)
        if site[row].request == job.request:
            note(layout.SITE_REQUEST, row)
    return members, counts


@njit
def _describe_group(
    job: _NewJob, past: Records, rows: NDArray[np.int64], site_wide: bool, out: Record
) -> None:
    last, log_request = past[rows[0]], np.log(job.request)
    out.any, out.log_count, out.last_failed = 1, _scaled_log(len(rows)), last.failed
    out.log_since_end, out.log_since_submit = _log_age(job.now - last.end), _log_age(job.now - last.submit)
    # Exponential weights, newest first, that sum to one.
    fast = (1 - _FAST_DECAY) / (1 - _FAST_DECAY ** len(rows))
    slow = (1 - _SLOW_DECAY) / (1 - _SLOW_DECAY ** len(rows))
    mean_square, ratios = 0.0, np.empty(len(rows))
    for age, row in enumerate(rows):
        other = past[row]
        used = other.runtime / other.request
        ratio = used if site_wide else min(other.runtime / job.request, 1.0)
        log_ratio = _LOG_SCALE * min(other.log_runtime - (other.log_request if site_wide else log_request), 0)
        if age < layout.LAST_JOBS:
            out.last_ratio[age:], out.last_log_ratio[age:] = ratio, log_ratio
        ratios[age] = ratio
        out.fast_ratio += fast * ratio
        out.slow_ratio += slow * ratio
        out.fast_log_ratio += fast * log_ratio
        out.slow_log_ratio += slow * log_ratio
        mean_square += slow * log_ratio**2
        out.min_log_ratio, out.max_ratio = min(out.min_log_ratio, log_ratio), max(out.max_ratio, ratio)
        out.slow_used += slow * used
        out.slow_at_limit += slow * (used >= 1)
        out.slow_instant += slow * (other.runtime < _INSTANT_S)
        out.slow_failed += slow * other.failed
        implied_class = _class_of(job.request * (1 - used) if site_wide else job.request - other.runtime)
        out.fast_class[implied_class] += fast
        out.slow_class[implied_class] += slow
        fast, slow = fast * _FAST_DECAY, slow * _SLOW_DECAY
    out.spread_log_ratio = np.sqrt(max(mean_square - out.slow_log_ratio**2, 0.0))
    out.median_ratio = _median(ratios[:7])


@njit(inline="always")
def _class_of(overestimate_s: float) -> int:
    found = 0
    for edge in CLASS_EDGES_S:
        found += overestimate_s > edge
    return found


@njit
def _median(values: NDArray[np.float64]) -> float:
    """Sorts its few values in place, several times faster than np.median."""
    for position in range(1, len(values)):
        for slot in range(position, 0, -1):
            low, high = values[slot - 1], values[slot]
            values[slot - 1], values[slot] = min(low, high), max(low, high)
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


@njit
def _describe_recent(job: _NewJob, other: Record, out: Record) -> None:
    out.ratio = min(other.runtime / job.request, 1.0)
    out.log_ratio, out.used = _scaled_log(out.ratio), other.runtime / other.request
    out.same_request, out.same_size = other.request == job.request, other.size == job.size
    out.log_since_end = _log_age(job.now - other.end)


@njit
def _describe_as_gaussier(job: _NewJob, past: Records, active: Records, out: Record) -> None:
    runtimes, sizes = 0.0, 0.0
    for other in past:
        runtimes, sizes = runtimes + other.runtime, sizes + other.size
    if len(past):
        two = past[-1].runtime + past[-min(2, len(past))].runtime
        out.mean_two_ratio = min(two / 2 / job.request, 1.0)
        out.mean_three_ratio = min((two + past[-min(3, len(past))].runtime) / 3 / job.request, 1.0)
        out.mean_all_ratio = min(runtimes / len(past) / job.request, 1.0)
        out.log_mean_size = _scaled_log(sizes / len(past))
        out.log_size_of_mean = _scaled_log(job.size * len(past) / sizes)
    running, occupied, running_time = 0, 0.0, 0.0
    for other in active:
        if other.start < np.inf:
            running, occupied = running + 1, occupied + other.size
            running_time += np.floor(min(max(job.now - other.start, 0.0), other.request))
    if running:
        out.log_mean_running_size, out.log_occupied = _scaled_log(occupied / running), _scaled_log(occupied)
        out.log_running_time_sum = _scaled_log(1 + running_time / job.request)
