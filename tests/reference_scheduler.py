"""The five policies in plain Python, written for reading. The kernel must give the same starts."""

import math
from dataclasses import dataclass

STEPS_S = [60 * minutes for minutes in (1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000)]


@dataclass(eq=False)
class Job:
    submit: float
    runtime: float
    request: float
    size: int
    estimate: float
    planned: float = 0
    overruns: int = 0
    reserved: float = math.inf
    start: float = math.inf


def schedule(jobs, processors, policy, overrun="jump", window=0):
    """Return each job's start. `jobs` are in order of submission."""
    for job in jobs:
        job.planned = job.request if policy == "boost" else job.estimate
    coming, queue, running = list(jobs), [], []
    while coming or running:
        now = min([job.submit for job in coming] + [job.start + job.runtime for job in running])
        ended = [job for job in running if job.start + job.runtime == now]
        running = [job for job in running if job not in ended]
        queue += [job for job in coming if job.submit == now]
        coming = [job for job in coming if job.submit > now]
        overran = [job for job in running if job.start + job.planned <= now]
        for job in overran:
            while job.start + job.planned <= now:
                extend(job, overrun)
        if policy == "boost":
            queue.sort(key=lambda job: job.submit + window * boost_share(job.estimate))
        if policy == "conservative":
            chosen = conservative(now, queue, running, processors, ended, overran)
        else:
            chosen = easy(now, queue, running, processors, policy)
        for job in chosen:
            job.start = now
            queue.remove(job)
            running.append(job)
    return [job.start for job in jobs]


def boost_share(estimate):
    return math.log(max(estimate, 10) / 10) / math.log(86400 / 10)


def extend(job, rule):
    longer = {
        "jump": job.request,
        "steps": job.estimate + (STEPS_S + [math.inf])[min(job.overruns, len(STEPS_S))],  # noqa: RUF005
        "slurm": math.ceil((job.planned + job.request) / 2),
        "pbs": job.planned + job.estimate,
    }
    job.planned, job.overruns = min(longer[rule], job.request), job.overruns + 1


def easy(now, queue, running, processors, policy):
    free, chosen, rest = processors - sum(job.size for job in running), [], list(queue)
    while rest and rest[0].size <= free:
        chosen.append(rest.pop(0))
        free -= chosen[-1].size
    if not rest or policy == "fcfs":
        return chosen
    first = rest.pop(0)
    ends = [(min(job.start, now) + job.planned, job.size) for job in running + chosen]
    free_at = {time: processors - sum(size for end, size in ends if end > time) for time, _ in ends}
    shadow = min(time for time in free_at if free_at[time] >= first.size)
    spare = free_at[shadow] - first.size
    for job in sorted(rest, key=lambda job: job.planned) if policy == "sjbf" else rest:
        late = now + job.planned > shadow
        if job.size <= free and (not late or job.size <= spare):
            chosen.append(job)
            free -= job.size
            spare -= job.size * late
    return chosen


def conservative(now, queue, running, processors, ended, overran):
    if overran or any(job.reserved < now for job in queue):
        for job in queue:
            job.reserved = math.inf
    for job in queue:
        if ended or job.reserved == math.inf:
            taken = [(other.start, other) for other in running]
            taken += [(other.reserved, other) for other in queue if other is not job]
            job.reserved = earliest(now, job, taken, processors)
    return [job for job in queue if job.reserved == now]


def earliest(now, job, taken, processors):
    def fits_at(time):
        used = sum(other.size for start, other in taken if start <= time < start + other.planned)
        return used + job.size <= processors

    return min(
        time
        for time in [now] + [start + other.planned for start, other in taken]
        if fits_at(time) and all(fits_at(start) for start, _ in taken if time < start < time + job.planned)
    )
