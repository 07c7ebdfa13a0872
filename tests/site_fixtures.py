"""The daemon's history and store in process, for tests that need no server."""

import time
from contextlib import contextmanager
from functools import cache

from coralq_daemon.logs import Problems
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.store import open_store
from coralq_predictor import Model
from coralq_proto.messages import add_events
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads import Job

DAY_S, YEAR_S = 86400, 365 * 86400
WIDE = Job(
    *("7_2", "ada", 1000.0, 600.0, 8, "align", "lab", "gpu"),
    **{"nodes": 2, "cpus": 8, "memory_mib": 4096.5, "gpus": 4, "gpu_type": "a100", "constraints": "ib&fast"},
    **{"qos": "high", "reservation": "course", "comment": "rule_ålign", "array_id": "7", "priority": 512.0},
)
shipped_model = cache(Model)


@contextmanager
def site_in(folder, **settings):
    """Yields a site whose `problems()` lists what is wrong."""
    with open_store(folder, despite_damage=True) as store:
        problems = Problems()
        site = Site(shipped_model(), store, Settings(**settings), problems)
        site.problems, site.store = lambda: " ".join(problems.current()), store
        yield site


def send(site, events):
    request = pb.ReportRequest()
    add_events(request.events, events)
    return site.acknowledge(request.events)


def end(job_id, user, end_s, runtime_s):
    job = Job(str(job_id), user, end_s - runtime_s, 7200, 1)
    return ("finished", end_s, job, runtime_s, "completed")


def history(users=1, jobs=40, runtime_s=6000, apart_s=600):
    """Each user's like jobs, which end up to now."""
    now = time.time() // 1
    return [
        end(f"{user}-{number}", f"user{user}", now - number * apart_s, runtime_s)
        for user in range(users)
        for number in reversed(range(jobs))
    ]


def recalled(site, user="user0"):
    """How many like jobs the user's estimate rests on, and the latest one's runtime."""
    estimate = site.estimate(Job("", user, time.time(), 7200, 1))
    return estimate.similar_jobs, *estimate.similar_runtimes_s[:1]
