"""The groups of finished jobs that resemble a job, and their statistics.

Two jobs share some traits, each a bit of a mask. A group is the latest jobs that share certain traits with
the job. For `closest` and `step`, those are the first in a list that any remembered job shares.
"""

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel
from coralq_predictor import feature_layout as layout
from coralq_predictor.classes import CLASS_EDGES_S
from coralq_predictor.feature_layout import LOG_SCALE
from coralq_predictor.segments import Record, Records

Masks = NDArray[np.uint8]
Members = NDArray[np.uint32]

REQUEST, SIZE, RESOURCES, NAME, STEP, FAMILY, ARRAY, CONTEXT = (1 << bit for bit in range(len(layout.TRAITS)))
SIMILAR = REQUEST | SIZE
_CLOSEST = np.array(
    [
        SIMILAR | ARRAY,
        SIMILAR | STEP | NAME | RESOURCES,
        SIMILAR | STEP | RESOURCES,
        SIMILAR | STEP | NAME,  # A submission hook does not know the defaults that the scheduler fills in.
        SIMILAR | STEP,
        STEP,
        SIMILAR | FAMILY,
        SIMILAR | RESOURCES,
        SIMILAR,
        REQUEST,
        0,
    ],
    np.uint8,
)
# For each mask, the first of those that it satisfies.
_CLOSENESS = np.array([np.argmax(mask & _CLOSEST == _CLOSEST) for mask in range(256)], np.uint8)
_FIXED = np.array([0, REQUEST, SIMILAR, SIZE, NAME, 0, 0, REQUEST | CONTEXT, 0, REQUEST], np.uint8)

GROUP_JOBS = 24  # How many of the latest matching jobs a group's statistics cover.
_MEDIAN_JOBS = 7
_FAST_DECAY, _SLOW_DECAY = 0.5, 0.9
# For a group of so many jobs, the newest one's weight, such that the decaying weights sum to one.
_FIRST_FAST, _FIRST_SLOW = (
    np.append(0, (1 - decay) / (1 - decay ** np.arange(1, GROUP_JOBS + 1)))
    for decay in (_FAST_DECAY, _SLOW_DECAY)
)
_INSTANT_S = 60


@inner_kernel
def scaled_log(ratio: float) -> float:
    return float(LOG_SCALE * np.log(ratio))


@inner_kernel
def log_age(seconds: float) -> float:
    """Ages are capped at a year, and an event from a clock that runs ahead counts as just now."""
    return float(scaled_log((min(max(seconds, 0.0), 3e7) + 1) / 3600))


@inner_kernel
def shared_traits(job: Record, other: Record) -> int:
    return int(
        REQUEST * (other.request == job.request)
        | SIZE * (other.size == job.size)
        | RESOURCES * (other.resources == job.resources)
        | NAME * (other.name == job.name)
        | STEP * (other.step == job.step)
        | FAMILY * (other.family == job.family)
        | ARRAY * (other.array == job.array)
        | CONTEXT * (other.context == job.context)
    )


@inner_kernel
def compare(job: Record, jobs: Records, masks: Masks) -> tuple[int, int]:
    """Fill in what each of `jobs` shares. Return the traits of `closest`, and all that any job shares."""
    known = SIMILAR | RESOURCES | CONTEXT | NAME * (job.name != 0) | ARRAY * (job.array != 0)
    known |= STEP * (job.step != 0) | FAMILY * (job.family != 0)
    closeness, shared = len(_CLOSEST) - 1, 0
    for row in range(len(jobs)):
        mask = masks[row] = shared_traits(job, jobs[row]) & known
        closeness, shared = min(closeness, _CLOSENESS[mask]), shared | mask
    return _CLOSEST[closeness], shared


@inner_kernel
def traits_of(group: int, closest: int, shared: int) -> int:
    if group == layout.STEP:
        return STEP if shared & STEP else FAMILY
    return closest if group == layout.CLOSEST else int(_FIXED[group])


@inner_kernel
def find_group(masks: Masks, traits: int, members: Members) -> int:
    """Put the rows of the group's latest jobs into `members`, newest first, and return their count."""
    count = 0
    for row in range(len(masks) - 1, -1, -1):
        members[count] = row  # The next row overwrites one that does not belong.
        count += masks[row] & traits == traits
        if count == len(members):
            break
    return count


@inner_kernel
def describe_group(
    job: Record,
    now: float,
    past: Records,
    rows: Members,
    site_wide: bool,
    ratios: NDArray[np.float64],
    out: Record,
) -> None:
    last, job_log_request = past[rows[0]], np.log(job.request)
    out.any, out.log_count, out.last_failed = 1, scaled_log(len(rows)), last.failed
    out.log_since_end, out.log_since_submit = (
        log_age(now - last.time),
        log_age(abs(job.submit - last.submit)),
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
        log_ratio = LOG_SCALE * min(other.log_runtime - log_request, 0.0)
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
    out.median_ratio = median(ratios[: min(len(rows), _MEDIAN_JOBS)])


@inner_kernel
def _class_of(overestimate_s: float) -> int:
    found = 0
    for edge in CLASS_EDGES_S:
        found += overestimate_s > edge
    return found


@inner_kernel
def median(values: NDArray[np.float64]) -> float:
    """Sorts its few values in place, several times faster than np.median."""
    for position in range(1, len(values)):
        for slot in range(position, 0, -1):
            low, high = values[slot - 1], values[slot]
            values[slot - 1], values[slot] = min(low, high), max(low, high)
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
