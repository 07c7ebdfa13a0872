"""Computing a job's features from the history. `feature_layout` says what they are."""

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel, unchecked
from coralq_predictor import crowd_features as crowd
from coralq_predictor import feature_layout as layout
from coralq_predictor import groups
from coralq_predictor.classes import CLASS_EDGES_S
from coralq_predictor.feature_layout import LOG_SCALE
from coralq_predictor.groups import Masks, Members, log_age, scaled_log
from coralq_predictor.history import RUNNING, SITE, USER_MEMORY, WAITING, History, apply, prepare
from coralq_predictor.segments import Record, Records, jobs_in
from coralq_workloads.compiling import entry_kernel
from coralq_workloads.timeline import REVISED, SUBMITTED, Timeline

EVIDENCE_RUNTIMES = 5
# What an answer needs beside the network's output. Times are seconds, up to the request.
EVIDENCE = np.dtype(
    [
        ("similar_jobs", "i8"),
        ("similar_runtimes", "f8", (EVIDENCE_RUNTIMES,)),
        ("last_similar", "f8"),  # The rule of that name, as far as the history reaches.
        ("last_closest", "f8"),
        ("usual", "f8"),  # The median of the closest jobs, or zero.
    ]
)
_BATCH_JOBS = 64
_LONG_GROUP_JOBS, _USUAL_JOBS = 128, 15
_REAL_RUNS, _REAL_RUN_RATIO = 5, 0.05
_OUTLIVED_FACTOR, _LATE_END_S = 1.1, 60  # A daemon hears of an end some time after it.
_LOST_END_S = 3600  # So long past its limit, a job no longer runs, whatever was reported.
_MOST_COUNTED = 32  # Beyond this, an array is no different for being larger.
_REPEAT_LOG_RATIO = 0.05


class Describer:
    """Applies events to a history, and describes each job that is submitted or revised, as of then."""

    def __init__(self) -> None:
        self.features = np.zeros((_BATCH_JOBS, len(layout.FEATURE_NAMES)), np.float32)
        self.evidence = np.zeros(_BATCH_JOBS, EVIDENCE)
        empty = History()
        example = (empty.rows, empty.segments, *empty.encode([]), 0, 0, True, self.features, self.evidence)
        self._kernel = unchecked(_describe_events, *example)

    def describe(
        self, history: History, jobs: Records, timeline: Timeline, first: int, stop: int, crowd: bool = True
    ) -> tuple[int, int]:
        """Begin on `timeline[first:stop]`. Return where it stopped, and how many rows it overwrote.

        Without `crowd`, the features of `crowd_features` stay zero.
        """
        stopped, count = self._kernel(
            history.rows, history.segments, jobs, timeline, first, stop, crowd, self.features, self.evidence
        )
        if stopped == first:
            history.repack()
        return stopped, count


@entry_kernel
def _describe_events(
    rows: Records,
    segments: Records,
    jobs: Records,
    timeline: Timeline,
    first: int,
    stop: int,
    with_crowd: bool,
    features: NDArray[np.float32],
    evidence: Records,
) -> tuple[int, int]:
    masks, members = np.empty(USER_MEMORY, np.uint8), np.empty(_LONG_GROUP_JOBS, np.uint32)
    ratios, described, count = np.empty(groups.GROUP_JOBS), features.view(layout.FEATURES), 0
    for position in range(first, stop):
        event = timeline[position]
        job = jobs[event.row]
        if count == len(features) or not prepare(rows, segments, SITE, job, event):
            return position, count
        if event.kind == SUBMITTED or event.kind == REVISED:
            for column in range(features.shape[1]):
                features[count, column] = 0
            now, out = job.submit if event.kind == SUBMITTED else event.time, described[count, 0]
            _describe(rows, segments, job, now, with_crowd, masks, members, ratios, out, evidence[count])
            count += 1
        apply(rows, segments, SITE, job, event)
    return stop, count


@inner_kernel
def _describe(
    rows: Records,
    segments: Records,
    job: Record,
    now: float,
    with_crowd: bool,
    masks: Masks,
    members: Members,
    ratios: NDArray[np.float64],
    out: Record,
    evidence: Record,
) -> None:
    past, running = jobs_in(rows, segments[job.segment]), jobs_in(rows, segments[job.segment + RUNNING])
    _describe_job(job, past, out.job)
    _describe_locally(job, out.local)
    for age in range(min(len(past), layout.RECENT_JOBS)):
        _describe_recent(job, now, past[-1 - age], out.recent[age])
    jobs = past
    closest, shared = groups.compare(job, past, masks)
    _give_evidence(job, past, masks[: len(past)], evidence)
    found = members[: groups.find_group(masks[: len(past)], closest, members)]
    _describe_match(job, now, past, found, closest, shared, ratios, out.match, evidence)
    found = found[: groups.GROUP_JOBS]
    for group in range(len(out.running)):
        _describe_running(job, now, running, group, past, found, evidence, out.running[group])
    for group in range(layout.SITE_REQUEST + 1 if with_crowd else layout.CONTEXT):
        if group == layout.SITE:
            jobs = jobs_in(rows, segments[SITE])
            _, shared = groups.compare(job, jobs, masks)
            crowd.describe_largest(job, jobs, out.job)
        traits = groups.traits_of(group, closest, shared)
        if shared & traits == traits:
            found = members[: groups.find_group(masks[: len(jobs)], traits, members[: groups.GROUP_JOBS])]
            if len(found):
                groups.describe_group(job, now, jobs, found, group >= layout.SITE, ratios, out.past[group])
    if with_crowd:
        waiting = jobs_in(rows, segments[job.segment + WAITING])
        for group in range(len(out.active)):
            crowd.describe_active(job, now, running, waiting, group > 0, out.active[group])
        crowd.describe_as_gaussier(job, now, past, running, out.gaussier)


@inner_kernel
def _describe_job(job: Record, past: Records, out: Record) -> None:
    out.log_request, out.log_size = 2 * scaled_log(job.request / 3600), scaled_log(job.size)
    out.serial = job.size == 1
    out.whole_hours, out.whole_minutes = job.request % 3600 == 0, job.request % 60 == 0
    if len(past):
        out.log_request_change = scaled_log(job.request / past[-1].request)
        out.log_size_change = scaled_log(job.size / past[-1].size)
    for edge in range(len(CLASS_EDGES_S)):
        out.class_edge_ratio[edge] = max(1 - CLASS_EDGES_S[edge] / job.request, 0.0)


@inner_kernel
def _describe_locally(job: Record, out: Record) -> None:
    out.log_nodes = scaled_log(1 + job.nodes) if job.nodes > 0 else 0
    out.log_memory = scaled_log(1 + job.memory / 1024) if job.memory > 0 else 0
    out.log_gpus = scaled_log(1 + job.gpus) if job.gpus > 0 else 0
    out.in_array = job.array != 0
    for code, columns in ((job.queue, out.queue), (job.qos, out.qos)):
        columns[code // 2 % len(columns)] = code != 0
    out.user[job.user // 2 % len(out.user)] = job.user != 0
    out.step[job.step // 2 % len(out.step)] = job.step != 0


@inner_kernel
def _describe_recent(job: Record, now: float, other: Record, out: Record) -> None:
    out.ratio = min(other.runtime / job.request, 1.0)
    out.log_ratio, out.used = scaled_log(out.ratio), other.runtime / other.request
    out.same_request, out.same_size = other.request == job.request, other.size == job.size
    out.log_since_end = log_age(now - other.time)


@inner_kernel
def _give_evidence(job: Record, past: Records, masks: Masks, out: Record) -> None:
    count = 0
    for row in range(len(masks)):
        count += masks[row] & groups.SIMILAR == groups.SIMILAR
    out.similar_jobs, row = count, len(masks) - 1
    for age in range(min(count, EVIDENCE_RUNTIMES)):
        while masks[row] & groups.SIMILAR != groups.SIMILAR:
            row -= 1
        out.similar_runtimes[age], row = past[row].runtime, row - 1
    last_two = (past[-1].runtime + past[-2].runtime) / 2 if len(past) > 1 else job.request
    out.last_similar = out.similar_runtimes[0] if count else min(last_two, job.request)


@inner_kernel
def _describe_match(
    job: Record,
    now: float,
    past: Records,
    rows: Members,
    closest: int,
    shared: int,
    ratios: NDArray[np.float64],
    out: Record,
    evidence: Record,
) -> None:
    out.log_waited = scaled_log(1 + min(max(now - job.submit, 0.0), 3e7) / 60)
    out.new_step = job.step != 0 and not shared & groups.STEP
    evidence.last_closest, evidence.usual = job.request, 0.0
    if not len(rows):
        return
    for bit in range(len(out.shares)):
        out.shares[bit] = closest >> bit & 1
    total, at_limit, repeats, log_request = 0.0, 0, 0, np.log(job.request)
    real_time, real_runs = 0.0, 0.0
    for age in range(len(rows)):
        other = past[rows[age]]
        total += min(other.runtime, job.request)
        at_limit += other.runtime >= other.request
        if other.runtime > _REAL_RUN_RATIO * job.request and real_runs < _REAL_RUNS:
            real_time += min(other.runtime, job.request)
            real_runs += 1
        if 0 < age < groups.GROUP_JOBS:
            repeats += abs(other.log_runtime - past[rows[age - 1]].log_runtime) < _REPEAT_LOG_RATIO
    out.log_count, out.at_limit = scaled_log(len(rows)), at_limit / len(rows)
    out.mean_ratio, out.repeats = total / len(rows) / job.request, repeats / min(len(rows), groups.GROUP_JOBS)
    out.real_ratio = real_time / max(real_runs, 1) / job.request
    for age in range(layout.MATCH_JOBS):
        out.log_ratio[age] = LOG_SCALE * min(past[rows[age % len(rows)]].log_runtime - log_request, 0.0)
    latest = ratios[: min(len(rows), _USUAL_JOBS)]
    for age in range(len(latest)):
        latest[age] = min(past[rows[age]].runtime, job.request)
    evidence.last_closest = latest[0]
    evidence.usual = groups.median(latest)
    out.median_log_ratio = scaled_log(evidence.usual / job.request)
    out.low_ratio, out.high_ratio = (
        latest[len(latest) // 4] / job.request,
        latest[-1 - len(latest) // 4] / job.request,
    )


@inner_kernel
def _describe_running(
    job: Record,
    now: float,
    running: Records,
    group: int,
    past: Records,
    rows: Members,
    evidence: Record,
    out: Record,
) -> None:
    """`rows` are the closest finished jobs."""
    traits = groups.SIMILAR | groups.STEP if group else 0
    expected = min(evidence.usual, evidence.last_closest) if evidence.similar_jobs else 0.0
    floor = _OUTLIVED_FACTOR * expected + _LATE_END_S
    count, longest, total = 0, 0.0, 0.0
    for other in running:
        ran, lost = min(now - other.time, job.request), now - other.time > other.request + _LOST_END_S
        if (
            ran > floor
            and not lost
            and other.id != job.id
            and groups.shared_traits(job, other) & traits == traits
        ):
            count, longest, total = count + 1, max(longest, ran), total + ran
    if not count:
        return
    out.any, out.log_count = 1, scaled_log(min(count, _MOST_COUNTED))
    out.longest_ratio, out.longest_log_ratio = longest / job.request, scaled_log(longest / job.request)
    out.mean_ratio, out.mean_log_ratio = total / count / job.request, scaled_log(total / count / job.request)
    if len(rows):
        outlived = 0
        for row in rows:
            outlived += past[row].runtime < longest
        out.log_longest_of_usual, out.outlived_share = (
            scaled_log(longest / evidence.usual),
            outlived / len(rows),
        )
