"""Computing a job's features from the history. `feature_layout` says what they are."""

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel, unchecked
from coralq_predictor import feature_layout as layout
from coralq_predictor.classes import CLASS_EDGES_S
from coralq_predictor.history import ASKED, SITE, History, apply, prepare
from coralq_predictor.shelves import Record, Records, jobs_on
from coralq_workloads.compiling import entry_kernel
from coralq_workloads.timeline import REVISED, SUBMITTED, Timeline

EVIDENCE_RUNTIMES = 5
_BATCH_JOBS = 64
_GROUP_JOBS = 24  # How many of the latest matching jobs a group's statistics cover.
_GROUPS = len(layout.PAST_GROUPS)
_MEDIAN_JOBS = 7
_FAST_DECAY, _SLOW_DECAY = 0.5, 0.9
# For a group of so many jobs, the newest one's weight, such that the decaying weights sum to one.
_FIRST_FAST, _FIRST_SLOW = (
    np.append(0, (1 - decay) / (1 - decay ** np.arange(1, _GROUP_JOBS + 1)))
    for decay in (_FAST_DECAY, _SLOW_DECAY)
)
_INSTANT_S = 60
_LOG_SCALE = 0.25  # Brings logarithms to about the range of the other features.


class Describer:
    """Applies events to a history, and describes each submitted job as of its submission."""

    def __init__(self) -> None:
        self.features = np.zeros((_BATCH_JOBS, len(layout.FEATURE_NAMES)), np.float32)
        self.evidence = np.zeros((_BATCH_JOBS, 1 + EVIDENCE_RUNTIMES))  # Similar jobs' count and runtimes.
        empty = History()
        self._kernel = unchecked(
            _describe_events, empty.rows, empty.shelves, *empty.encode([]), 0, 0, self.features, self.evidence
        )

    def describe(
        self, history: History, jobs: Records, timeline: Timeline, first: int, stop: int
    ) -> tuple[int, int]:
        """Begin on `timeline[first:stop]`. Return where it stopped, and how many rows it overwrote."""
        stopped, count = self._kernel(
            history.rows, history.shelves, jobs, timeline, first, stop, self.features, self.evidence
        )
        if stopped == first:
            history.repack()
        return stopped, count


@entry_kernel
def _describe_events(
    rows: Records,
    shelves: Records,
    jobs: Records,
    timeline: Timeline,
    first: int,
    stop: int,
    features: NDArray[np.float32],
    evidence: NDArray[np.float64],
) -> tuple[int, int]:
    members, ratios = np.empty(_GROUP_JOBS, np.uint32), np.empty(_GROUP_JOBS)
    described, count = features.view(layout.FEATURES), 0
    for position in range(first, stop):
        event = timeline[position]
        job = jobs[event.row]
        if count == len(features) or not prepare(rows, shelves, SITE, job, event):
            return position, count
        if event.kind == SUBMITTED or event.kind == ASKED or event.kind == REVISED:
            submit, job.submit = job.submit, event.time
            for column in range(features.shape[1]):
                features[count, column] = 0
            _describe(rows, shelves, job, members, ratios, described[count, 0], evidence[count])
            job.submit = submit
            count += 1
        apply(rows, shelves, SITE, job, event, event.kind != ASKED)
    return stop, count


@inner_kernel
def _describe(
    rows: Records,
    shelves: Records,
    job: Record,
    members: NDArray[np.uint32],
    ratios: NDArray[np.float64],
    out: Record,
    evidence: NDArray[np.float64],
) -> None:
    past, active = jobs_on(rows, shelves[job.shelf]), jobs_on(rows, shelves[job.shelf + 1])
    site = jobs_on(rows, shelves[SITE])
    _describe_job(job, past, site, out.job)
    _describe_active(job, active, False, out.active[0])
    _describe_active(job, active, True, out.active[1])
    for group in range(_GROUPS):
        jobs = site if group >= layout.SITE else past
        found = members[: _find_group(job, jobs, group, members)]
        if len(found):
            _describe_group(job, jobs, found, group >= layout.SITE, ratios, out.past[group])
        if group == layout.SIMILAR:
            _give_evidence(job, past, found, evidence)
    for age in range(min(len(past), layout.RECENT_JOBS)):
        _describe_recent(job, past[-1 - age], out.recent[age])
    _describe_as_gaussier(job, past, active, out.gaussier)


@inner_kernel
def _scaled_log(ratio: float) -> float:
    return float(_LOG_SCALE * np.log(ratio))


@inner_kernel
def _log_age(seconds: float) -> float:
    """Ages are capped at a year, and an event from a clock that runs ahead counts as just now."""
    return float(_scaled_log((min(max(seconds, 0.0), 3e7) + 1) / 3600))


@inner_kernel
def _describe_job(job: Record, past: Records, site: Records, out: Record) -> None:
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


@inner_kernel
def _describe_active(job: Record, active: Records, only_similar: bool, out: Record) -> None:
    queued, running, last_submit, first_start, last_start = 0, 0, -np.inf, np.inf, -np.inf
    for other in active:
        if only_similar and (other.request != job.request or other.size != job.size):
            continue
        last_submit = max(last_submit, other.submit)
        if other.time == np.inf:
            queued += 1
        else:
            running += 1
            first_start, last_start = min(first_start, other.time), max(last_start, other.time)
    if queued + running:
        out.any, out.log_since_submit = 1, _log_age(job.submit - last_submit)
        out.log_queued, out.log_running = _scaled_log(1 + queued), _scaled_log(1 + running)
    if running:
        out.longest_ratio = min(max(job.submit - first_start, 1.0) / job.request, 1.0)
        out.shortest_ratio = min(max(job.submit - last_start, 1.0) / job.request, 1.0)
        out.longest_log_ratio = _scaled_log(out.longest_ratio)
        out.shortest_log_ratio = _scaled_log(out.shortest_ratio)


@inner_kernel
def _find_group(job: Record, jobs: Records, group: int, members: NDArray[np.uint32]) -> int:
    """Put the rows of the group's latest jobs into `members`, newest first, and return their count."""
    count = 0
    if group != layout.NAME or job.name:
        for row in range(len(jobs) - 1, -1, -1):
            members[count] = row  # The next row overwrites one that does not belong.
            count += _belongs(job, jobs[row], group)
            if count == _GROUP_JOBS:
                break
    return count


@inner_kernel
def _give_evidence(job: Record, past: Records, found: NDArray[np.uint32], out: NDArray[np.float64]) -> None:
    count = len(found)
    for row in range(found[-1] if count == _GROUP_JOBS else 0):
        count += _belongs(job, past[row], layout.SIMILAR)
    out[0] = count
    for age in range(min(count, EVIDENCE_RUNTIMES)):
        out[1 + age] = past[found[age]].runtime


@inner_kernel
def _belongs(job: Record, other: Record, group: int) -> bool:
    same_request, same_size = other.request == job.request, other.size == job.size
    if group == layout.REQUEST or group == layout.SITE_REQUEST:
        return bool(same_request)
    if group == layout.SIMILAR:
        return bool(same_request & same_size)
    if group == layout.SIZE:
        return bool(same_size)
    if group == layout.NAME:
        return bool(other.name == job.name)
    if group == layout.CONTEXT:
        return bool(same_request & (other.context == job.context))
    return True


@inner_kernel
def _describe_group(
    job: Record,
    past: Records,
    rows: NDArray[np.uint32],
    site_wide: bool,
    ratios: NDArray[np.float64],
    out: Record,
) -> None:
    last, job_log_request = past[rows[0]], np.log(job.request)
    out.any, out.log_count, out.last_failed = 1, _scaled_log(len(rows)), last.failed
    out.log_since_end, out.log_since_submit = (
        _log_age(job.submit - last.time),
        _log_age(job.submit - last.submit),
    )
    fast, slow = _FIRST_FAST[len(rows)], _FIRST_SLOW[len(rows)]
    # Sums kept in `out` would be rounded and stored at every step.
    fast_ratio = slow_ratio = fast_log_ratio = slow_log_ratio = mean_square = 0.0
    min_log_ratio = max_ratio = slow_used = slow_at_limit = slow_instant = slow_failed = 0.0
    for age in range(len(rows)):
        other = past[rows[age]]
        used = other.runtime / other.request
        ratio = ratios[age] = used if site_wide else min(other.runtime / job.request, 1.0)
        log_request = other.log_request if site_wide else job_log_request
        log_ratio = _LOG_SCALE * min(other.log_runtime - log_request, 0.0)
        for slot in range(age, layout.LAST_JOBS):
            out.last_ratio[slot], out.last_log_ratio[slot] = ratio, log_ratio
        fast_ratio += fast * ratio
        slow_ratio += slow * ratio
        fast_log_ratio += fast * log_ratio
        slow_log_ratio += slow * log_ratio
        mean_square += slow * log_ratio * log_ratio
        min_log_ratio, max_ratio = min(min_log_ratio, log_ratio), max(max_ratio, ratio)
        slow_used += slow * used
        slow_at_limit += slow * (used >= 1)
        slow_instant += slow * (other.runtime < _INSTANT_S)
        slow_failed += slow * other.failed
        implied_class = _class_of(job.request * (1 - used) if site_wide else job.request - other.runtime)
        out.fast_class[implied_class] += np.float32(fast)
        out.slow_class[implied_class] += np.float32(slow)
        fast, slow = fast * _FAST_DECAY, slow * _SLOW_DECAY
    out.fast_ratio, out.fast_log_ratio = fast_ratio, fast_log_ratio
    out.slow_ratio, out.slow_log_ratio = slow_ratio, slow_log_ratio
    out.min_log_ratio, out.max_ratio, out.slow_used = min_log_ratio, max_ratio, slow_used
    out.slow_at_limit, out.slow_instant, out.slow_failed = slow_at_limit, slow_instant, slow_failed
    out.spread_log_ratio = np.sqrt(max(mean_square - slow_log_ratio * slow_log_ratio, 0.0))
    out.median_ratio = _median(ratios[: min(len(rows), _MEDIAN_JOBS)])


@inner_kernel
def _class_of(overestimate_s: float) -> int:
    found = 0
    for edge in CLASS_EDGES_S:
        found += overestimate_s > edge
    return found


@inner_kernel
def _median(values: NDArray[np.float64]) -> float:
    """Sorts its few values in place, several times faster than np.median."""
    for position in range(1, len(values)):
        for slot in range(position, 0, -1):
            low, high = values[slot - 1], values[slot]
            values[slot - 1], values[slot] = min(low, high), max(low, high)
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


@inner_kernel
def _describe_recent(job: Record, other: Record, out: Record) -> None:
    out.ratio = min(other.runtime / job.request, 1.0)
    out.log_ratio, out.used = _scaled_log(out.ratio), other.runtime / other.request
    out.same_request, out.same_size = other.request == job.request, other.size == job.size
    out.log_since_end = _log_age(job.submit - other.time)


@inner_kernel
def _describe_as_gaussier(job: Record, past: Records, active: Records, out: Record) -> None:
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
        if other.time < np.inf:
            running, occupied = running + 1, occupied + other.size
            running_time += np.floor(min(max(job.submit - other.time, 0.0), other.request))
    if running:
        out.log_mean_running_size, out.log_occupied = _scaled_log(occupied / running), _scaled_log(occupied)
        out.log_running_time_sum = _scaled_log(1 + running_time / job.request)
