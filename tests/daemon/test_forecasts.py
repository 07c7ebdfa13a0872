"""The child's work, on made-up looks at a queue. tests/deploy/test_when.py has a real Slurm."""

from dataclasses import replace
from itertools import count

import pytest

from coralq_backfill_sim.site.model import (
    Association,
    Limits,
    Node,
    Partition,
    Priority,
    Qos,
    Reservation,
    Site,
)
from coralq_common.errors import CoralQError
from coralq_daemon.forecast.desk import Desk
from coralq_daemon.forecast.messages import Look, Trial
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_predictor.model import SHIPPED
from coralq_proto.v1.starts_pb2 import ListStartsResponse, TryJobsResponse
from coralq_workloads.estimator import Job
from daemon_fixtures import Daemon, folder  # noqa: F401

NOW = 1_750_000_000
SITE = Site(
    nodes=(Node("a", 8, 8000), Node("b", 8, 8000), Node("g", 8, 8000, {"": 2})),
    partitions=(Partition("cpu", ("a", "b"), default=True), Partition("gpu", ("g",))),
    qos=(Qos("normal"), Qos("high", 10), Qos("one", per_user=Limits(1))),
    associations=(
        Association("lab", parent="root"),
        Association("small", parent="root", group=Limits(tres={"cpu": 6})),
        *(Association("lab", user) for user in ("ann", "bob")),
        Association("small", "cy"),
    ),
    priority=Priority(weight_fair_share=1000, weight_qos=5000, weight_age=100),
)


def waiting(number, user="ann", cpus=8, **fields):
    usual = {
        "state": "PENDING",
        "state_reason": "Priority",
        "partition": "cpu",
        "qos": "normal",
        "priority": 500,
    }
    usual |= {
        "time_limit": 120,
        "submit_time": NOW - 100,
        "num_nodes": 1,
        "memory": 100,
        "name": f"job{number}",
    }
    return QueuedJob(number, user_name=user, cpus=cpus, **usual | fields)


def running(number, node, user="bob", **fields):
    return waiting(
        number, user, **{"state": "RUNNING", "start_time": NOW - 50, "allocated_nodes": node} | fields
    )


FULL = [running(1, "a"), running(2, "b")]


class MadeUp(Desk):
    def __init__(self, state, site=SITE):
        super().__init__()
        self.state, self.site, self.readings = state, site, 0

    def read_site(self):
        self.readings += 1
        if self.site is None:
            raise CoralQError("the database is away")
        return self.site

    def see(self, records, after_s=0):
        self.latest = self.look(Look(NOW + after_s, 15, self.state / "coralq.sqlite3", SHIPPED), records)
        lists = map(ListStartsResponse.FromString, self.latest.by_user.values())
        return {job.job_id: job for listed in lists for job in listed.jobs}

    def tried(self, **fields):
        job = Job("", "ann", NOW, 7200, 8, queue="cpu", nodes=1, cpus=8, memory_mib=100)._replace(**fields)
        return TryJobsResponse.FromString(self.trial(Trial([job], True)))


@pytest.fixture
def desk(tmp_path):
    return MadeUp(tmp_path)


def test_jobs_start_in_order_of_priority_from_the_plan_alone(desk):
    seen = desk.see(
        [*FULL, *(waiting(number, priority=900 - number, name=f"{number}") for number in range(3, 9))]
    )
    waits = [seen[str(number)].forecast_s for number in range(3, 9)]
    assert waits == sorted(waits) and 0 < waits[0] < 7200 and waits[-1] > waits[0]
    assert all(job.upper_s > job.forecast_s for job in seen.values())
    assert "3 jobs of yours are ahead" in seen["6"].reason


@pytest.mark.parametrize(
    ("others", "fields", "cause", "words"),
    [
        ([], {"priority": 0, "state_reason": "JobHeldUser"}, "held", "scontrol release"),
        ([], {"state_reason": "DependencyNeverSatisfied"}, "dependency", "never be met"),
        ([], {"eligible_time": NOW + 9000, "state_reason": "BeginTime"}, "begin_time", "not begin before"),
        ([], {"cpus": 99, "state_reason": "PartitionConfig"}, "cannot_run", "more CPUs"),
        ([], {"state_reason": "AssocGrpCPUMinutesLimit"}, "limit", "waiting may not lift"),
        ([], {"state_reason": "Licenses"}, "other", "Licenses"),
        (FULL, {"state_reason": "Resources"}, "resources", "needs 8 CPUs, with none free"),
        (
            [running(1, "g", partition="gpu", cpus=1, memory=7000)],
            {"partition": "gpu", "cpus": 1, "memory": 2048},
            "resources",
            "memory: it needs 2.0 GiB",
        ),
        (
            [running(1, "a", "cy", cpus=4)],
            {"user": "cy", "cpus": 4, "state_reason": "AssocGrpCpuLimit"},
            "limit",
            "Account small has a limit of 6 CPUs",
        ),
        ([*FULL, waiting(3, "bob", qos="high", priority=5500)], {}, "priority", "their QOS"),
        ([*FULL, waiting(3, "bob", priority=900)], {"nice": 400}, "priority", "--nice"),
    ],
)
def test_reasons(desk, others, fields, cause, words):
    job = desk.see([*others, waiting(9, **fields)])["9"]
    assert job.cause == cause and words in job.reason and "bob" not in job.reason
    assert job.HasField("forecast_s") != any(
        each in words for each in ("release", "never", "more CPUs", "lift")
    )


def test_a_job_that_needs_a_node_that_is_down_has_no_start(desk):
    desk.site = replace(SITE, nodes=(replace(SITE.nodes[0], down=True), *SITE.nodes[1:]))
    job = desk.see([waiting(1, cpus=16, num_nodes=2)])["1"]
    assert not job.HasField("forecast_s") and "1 node of the cluster is down" in job.reason


def test_dependencies_come_one_after_another(desk):
    def after(number, dependency, **fields):
        return waiting(number, state_reason="Dependency", dependency=dependency, **fields)

    chain = [after(2, "afterok:1(unfulfilled)"), after(3, "afterany:2(unfulfilled),afterok:1(unfulfilled)")]
    chain += [
        after(4, "afterok:3(unfulfilled)?afterok:1(unfulfilled)"),
        after(5, "singleton(unfulfilled)", name="job3"),
    ]
    held = [waiting(6, priority=0), after(7, "afterok:6(unfulfilled)")]
    seen = desk.see([running(1, "a"), *chain, *held])
    assert 0 < seen["2"].forecast_s < seen["3"].forecast_s < seen["5"].forecast_s
    assert seen["4"].forecast_s < seen["3"].forecast_s and "one of jobs 3, 1 to succeed" in seen["4"].reason
    assert not seen["7"].HasField("forecast_s")


def test_an_array_is_one_entry_whose_tasks_all_count(desk):
    array = waiting(5, "bob", array_id=5, array_tasks_waiting="1-40", priority=900)
    behind_many = desk.see([*FULL, array, waiting(9)])
    assert set(behind_many) == {"5_[1-40]", "9"} and "40 jobs of other users" in behind_many["9"].reason
    task = running(6, "a", array_id=5, array_task_id=0)
    throttled = desk.see([task, replace(array, array_tasks_parallel=1), waiting(9)], 15)
    assert "1 task at once" in throttled["5_[1-40]"].reason
    assert throttled["9"].forecast_s < 60 < throttled["5_[1-40]"].forecast_s


def test_a_trial_shows_what_a_shorter_limit_or_another_partition_changes(desk):
    desk.site = replace(SITE, reservations=(Reservation("works", NOW + 3000, NOW + 90_000, ("a", "b")),))
    assert desk.see([]) == {}
    answer = desk.tried()
    assert answer.jobs[0].forecast_s > 80_000 and "reservation works" in answer.jobs[0].reason
    sooner = {(each.queue, each.request_s) for each in answer.alternatives if each.forecast_s < 60}
    assert sooner == {("cpu", 2700), ("cpu", 1800), ("gpu", 7200)}
    assert desk.tried(processors=99, cpus=99).jobs[0].cause == "cannot_run"
    desk.see([running(1, "a", "ann", qos="one", time_limit=30)], 15)
    assert "QOS one has a limit of 1 running job" in desk.tried(qos="one", request_s=60).jobs[0].reason


def test_it_learns_a_delay_that_the_plan_cannot_see_and_remembers_it(desk, tmp_path):
    """The machine is idle, yet every job waits for two hours."""
    numbers, jobs, first = count(1), [], None
    for hour in range(20):
        now = NOW + 3600 * hour
        jobs = [job for job in jobs if job.submit_time >= now - 7200]
        done = {"state": "COMPLETED", "start_time": now - 20, "end_time": now - 10, "run_time": 10}
        jobs = [replace(job, **done) if job.submit_time == now - 7200 else job for job in jobs]
        jobs += [waiting(next(numbers), cpus=1, submit_time=now) for _ in range(10)]
        forecast_s = desk.see(jobs, 3600 * hour)[str(jobs[-1].id)].forecast_s
        first = forecast_s if first is None else first
    assert first < 60 and 3000 < forecast_s < 15_000
    restarted = MadeUp(tmp_path)
    restarted.see([], 3600 * 20)
    assert restarted.latest.scored >= desk.latest.scored > 150


def test_the_site_is_read_seldom_sooner_for_a_new_puzzle_and_kept_through_a_failure(desk):
    readings = []
    for look in range(15):
        desk.see([waiting(1, state_reason="QOSGrpJobsLimit")] * (look > 5), 15 * look)
        desk.site = None
        readings.append(desk.readings)
    assert readings == [1] * 7 + [2] * 8
    with pytest.raises(CoralQError, match="cannot be read: the database is away"):
        MadeUp(desk.state, None).see([])


def test_the_history_in_the_store_is_learned_from_at_once(folder):  # noqa: F811
    jobs = [Job(f"old{n}", "ann", NOW - 90_000 + 200 * n, 7200, 8, queue="cpu") for n in range(300)]
    with Daemon(folder) as daemon:
        daemon.client.report([("finished", job.submit_s + 20_060, job, 60, "completed") for job in jobs])
    assert MadeUp(folder / "coralq-state").see([waiting(1, submit_time=NOW)])["1"].forecast_s > 200
