"""Computing `feature_layout.CROWD_FEATURES`, for the models of format version 1."""

import numpy as np

from coralq_common.compiling import inner_kernel
from coralq_predictor.groups import log_age, scaled_log
from coralq_predictor.segments import Record, Records


@inner_kernel
def describe_largest(job: Record, site: Records, out: Record) -> None:
    longest, largest = job.request, job.size
    for other in site:
        longest, largest = max(longest, other.request), max(largest, other.size)
    out.log_request_of_largest = scaled_log(job.request / longest)
    out.log_size_of_largest = scaled_log(job.size / largest)


@inner_kernel
def describe_active(
    job: Record, now: float, running: Records, waiting: Records, only_similar: bool, out: Record
) -> None:
    queued, started, last_submit, first_start, last_start = 0, 0, -np.inf, np.inf, -np.inf
    for other in waiting:
        if _counts(job, other, only_similar):
            queued, last_submit = queued + 1, max(last_submit, other.submit)
    for other in running:
        if _counts(job, other, only_similar):
            started, last_submit = started + 1, max(last_submit, other.submit)
            first_start, last_start = min(first_start, other.time), max(last_start, other.time)
    if queued + started:
        out.any, out.log_since_submit = 1, log_age(now - last_submit)
        out.log_queued, out.log_running = scaled_log(1 + queued), scaled_log(1 + started)
    if started:
        out.longest_ratio = min(max(now - first_start, 1.0) / job.request, 1.0)
        out.shortest_ratio = min(max(now - last_start, 1.0) / job.request, 1.0)
        out.longest_log_ratio = scaled_log(out.longest_ratio)
        out.shortest_log_ratio = scaled_log(out.shortest_ratio)


@inner_kernel
def _counts(job: Record, other: Record, only_similar: bool) -> bool:
    similar = other.request == job.request and other.size == job.size
    return bool(other.id != job.id and (similar or not only_similar))


@inner_kernel
def describe_as_gaussier(job: Record, now: float, past: Records, running: Records, out: Record) -> None:
    runtimes, sizes = 0.0, 0.0
    for other in past:
        runtimes, sizes = runtimes + other.runtime, sizes + other.size
    if len(past):
        two = past[-1].runtime + past[-min(2, len(past))].runtime
        out.mean_two_ratio = min(two / 2 / job.request, 1.0)
        out.mean_three_ratio = min((two + past[-min(3, len(past))].runtime) / 3 / job.request, 1.0)
        out.mean_all_ratio = min(runtimes / len(past) / job.request, 1.0)
        out.log_mean_size = scaled_log(sizes / len(past))
        out.log_size_of_mean = scaled_log(job.size * len(past) / sizes)
    started, occupied, running_time = 0, 0.0, 0.0
    for other in running:
        if other.id != job.id:
            started, occupied = started + 1, occupied + other.size
            running_time += np.floor(min(max(now - other.time, 0.0), other.request))
    if started:
        out.log_mean_running_size, out.log_occupied = scaled_log(occupied / started), scaled_log(occupied)
        out.log_running_time_sum = scaled_log(1 + running_time / job.request)
