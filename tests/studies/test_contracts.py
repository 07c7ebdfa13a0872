import itertools
import random

import pytest

from coralq_backfill_sim import Backfill, Scheduler
from coralq_backfill_sim.schedulers.backfill import FirstComeFirstServed
from coralq_predictor import Dcoral, LastSimilar, LastTwo, MaxRatio, Request
from coralq_studies import check_estimator, check_scheduler
from coralq_workloads import CoralQError, Estimate, Estimator


def changed(base, **methods):
    return type("Mine", (base,), methods)


@pytest.mark.parametrize("estimator", [Request, LastTwo, LastSimilar, MaxRatio, Dcoral])
def test_the_shipped_estimators_keep_the_contract(estimator):
    assert check_estimator(estimator) is None


def counting(self, job):
    self.asked = getattr(self, "asked", 0) + 1
    return Estimate.point(min(self.asked, job.request_s))


def needs_the_submission(self, job, time_s, runtime_s, state=""):
    del self.waiting[job.job_id]


class Base(Estimator):
    def __init__(self):
        self.waiting = {}

    def submitted(self, job):
        self.waiting[job.job_id] = job

    def estimate(self, job):
        return Estimate.point(job.request_s / 2)


CALLS = itertools.count(1)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"estimate": lambda self, job: 60.0}, "Return Estimate.point"),
        ({"estimate": lambda self, job: Estimate.point(2 * job.request_s)}, "between zero and the request"),
        ({"estimate": lambda self, job: Estimate.point(float("nan"))}, "between zero and the request"),
        ({"estimate": lambda self, job: Estimate(2, 1, 1)}, "below its best guess"),
        ({"estimate": lambda self, job: Estimate(1, 1, 1, (0.5, 0.5))}, "6 that sum to 1"),
        ({"estimate": lambda self, job: Estimate.point(1 / next(CALLS))}, "Two fresh estimators"),
        ({"estimate": counting}, "Asking changes nothing"),
        ({"revise": lambda self, job, time_s, start_s=None: Estimate.point(0)}, "s of running"),
        ({"process": lambda self, events: []}, "300 jobs were submitted, but 0 answers"),
        ({"estimate": lambda self, job: Estimate.point(1 / (1 + job.priority))}, "job.priority"),
        ({"finished": needs_the_submission}, "ended unannounced.*KeyError"),
    ],
)
def test_an_estimator_s_breach_is_named(methods, message):
    with pytest.raises(CoralQError, match=f"Mine breaks a rule.*{message}"):
        check_estimator(changed(Base, **methods))


@pytest.mark.parametrize("scheduler", [FirstComeFirstServed, "coralq_backfill_sim:Backfill"])
def test_the_shipped_schedulers_keep_the_contract(scheduler):
    assert check_scheduler(scheduler) is None


def sets_the_start(self, state):
    for job in state.queue:
        job.start_s = state.now_s
    return []


SHARED = random.Random(0)


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        (changed(Scheduler, schedule=lambda self, state: state.queue), "when 0 were free"),
        (changed(Scheduler, schedule=lambda self, state: []), "never started job"),
        (changed(Scheduler, schedule=lambda self, state: [state.queue[0]]), "IndexError"),
        (changed(Scheduler, schedule=sets_the_start), "Return a job to start it"),
        (changed(Backfill, backfill_order=lambda self, jobs: SHARED.sample(jobs, len(jobs))), "Two fresh"),
    ],
)
def test_a_scheduler_s_breach_is_named(scheduler, message):
    with pytest.raises(CoralQError, match=f"Mine breaks a rule.*{message}"):
        check_scheduler(scheduler)
