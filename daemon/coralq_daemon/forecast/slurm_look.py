"""Slurm's records as the forecaster's jobs: arrays are spelled out, and dependencies are resolved."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from coralq_daemon.forecast.messages import number_of
from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.wire import read_job
from coralq_slurm import controller
from coralq_studies.starts.watch import LiveJob

UNLIMITED_MIN = 365 * 1440  # As Slurm plans with.
_MOST_TASKS, _MOST_TASKS_IN_ALL = 2000, 20_000
_MOST_AWAITED = 50  # Of a long array, a job is taken to depend on the last tasks only.
_DEPENDENCY = re.compile(r"(after\w*):(\d+(?:_\d+)?)[_*+\d]*\(unfulfilled\)")
# Jobs with these reasons wait for a person, or for what the plan cannot see.
_STUCK = re.compile(
    r"JobH|DependencyNever|Invalid|BadConstraints|ReservationDeleted|NotAllowed|held"
    r"|PerJob|PerNode|QOSMin|GrpWall|UsageThreshold|(?<!Run)Minutes"  # No job's end lifts these limits.
)


def is_stuck(record: QueuedJob) -> bool:
    return not record.priority or bool(_STUCK.search(record.state_reason or ""))


def awaited_ids(record: QueuedJob) -> list[tuple[str, str]]:
    """The kind and the job of each dependency that is not yet met."""
    return _DEPENDENCY.findall(record.dependency or "")


def live_jobs(records: Sequence[QueuedJob], now_s: float) -> tuple[list[LiveJob], dict[str, QueuedJob]]:
    """The jobs, and the record of each waiting one by its id. An array's goes by its next task."""
    arrays = sum(bool(record.array_tasks_waiting) for record in records)
    most_tasks = max(min(_MOST_TASKS, _MOST_TASKS_IN_ALL // max(arrays, 1)), 1)
    jobs: dict[str, LiveJob] = {}
    waiting: dict[str, QueuedJob] = {}
    tasks: dict[int, list[str]] = {}  # By a waiting record's id.
    for record in sorted(records, key=lambda record: record.id):
        if ids := list(islice(_ids(record), most_tasks)):
            first = _live_job(record, ids[0], now_s)
            jobs |= {ids[0]: first} | {
                each: first._replace(job=first.job._replace(job_id=each)) for each in ids[1:]
            }
            if record.state in slurm_jobs.WAITING_STATES:
                waiting[ids[0]], tasks[record.id] = record, ids
    families, namesakes = defaultdict(list), defaultdict(list)  # Each has the running jobs first.
    active = [each for each in jobs.values() if each.end_s is None]
    for each in sorted(active, key=lambda each: each.start_s or float("inf")):
        families[number_of(each.job.job_id)].append(each.job.job_id)
        namesakes[each.job.user, each.job.name].append(each.job.job_id)
    places = {job_id: at for group in namesakes.values() for at, job_id in enumerate(group)}
    for job_id, record in waiting.items():
        after = [
            (other, kind == "after")
            for kind, awaited in awaited_ids(record)
            for other in ([awaited] if "_" in awaited else families[awaited][-_MOST_AWAITED:])
            if other in places
        ]
        if "singleton(unfulfilled)" in (record.dependency or "") and places[job_id]:
            after.append((namesakes[jobs[job_id].job.user, jobs[job_id].job.name][places[job_id] - 1], False))
        family, at_once = families[number_of(job_id)], record.array_tasks_parallel
        for position, task in enumerate(tasks[record.id], family.index(job_id) if at_once else 0):
            turn = [(family[position - at_once], False)] if at_once and position >= at_once else []
            if after or turn:
                any_one = "?" in (record.dependency or "") and not turn
                jobs[task] = jobs[task]._replace(after=tuple(dict.fromkeys(after + turn)), after_any=any_one)
    return list(jobs.values()), waiting


def _ids(record: QueuedJob) -> Iterator[str]:
    if record.array_tasks_waiting:
        if record.state in slurm_jobs.WAITING_STATES:
            yield from (
                f"{record.array_id}_{task}" for task in controller.task_numbers(record.array_tasks_waiting)
            )
    elif record.submit_time and (record.state in slurm_jobs.WAITING_STATES or slurm_jobs.has_run(record)):
        yield controller.full_id(record)


def _live_job(record: QueuedJob, job_id: str, now_s: float) -> LiveJob:
    described = slurm_jobs.describe(record, record.time_limit or UNLIMITED_MIN, job_id)
    described.submit_s = record.eligible_time or record.submit_time or now_s
    job = read_job(described)
    if record.state in slurm_jobs.WAITING_STATES:
        return LiveJob(job, nice=record.nice, held=is_stuck(record))
    # A job that is suspended or completing holds its CPUs no longer, or not for long.
    ended = record.state not in ("RUNNING", "CONFIGURING")
    end_s = min(record.end_time or now_s, now_s) if ended else None
    state = slurm_jobs.FINAL_STATES.get(record.state, "")
    return LiveJob(job, record.start_time or now_s, end_s, state, record.allocated_nodes or "")
