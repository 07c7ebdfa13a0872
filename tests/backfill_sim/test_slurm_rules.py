"""Small cases of the `slurm` policy whose right answer is plain."""

from dataclasses import replace

import pandas as pd
import pytest

from coralq_backfill_sim import replay
from coralq_backfill_sim.site import model
from coralq_backfill_sim.slurm.constraints import meets
from coralq_workloads import CoralQError, Workload

NODES = (
    model.Node("c1", 8, 8000, features=frozenset(["old"])),
    model.Node("g1", 8, 8000, {"a100": 2}, frozenset(["new", "ib"])),
)
SITE = model.Site(
    nodes=NODES,
    partitions=(model.Partition("all", ("c1", "g1"), default=True, max_time_s=7200),),
    qos=(model.Qos("normal"), model.Qos("small", max_tres_per_job={"cpu": 2})),
)
ONE_NODE = replace(SITE, nodes=NODES[:1])


def log(*jobs):
    usual = {"submit_s": 0, "runtime_s": 600, "request_s": 600, "processors": 8, "nodes": 1, "wait_s": 0}
    return Workload.from_table(pd.DataFrame([usual | {"queue": "all", "user": "a"} | job for job in jobs]))


def starts(site, *jobs):
    return pytest.approx(replay(log(*jobs), "slurm", site=site).start_s.tolist(), abs=30)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"processors": 17}, "more CPUs"),
        ({"nodes": 3}, "more nodes"),
        ({"memory_mib": 9000}, "more memory"),
        ({"gpus": 3}, "more nodes|more GPUs"),
        ({"gpus": 1, "gpu_type": "h100"}, "type of GPU"),
        ({"constraints": "old&ib"}, "features"),
        ({"queue": "gone"}, "not one of the site's"),
        ({"request_s": 9000}, "more time than its partition"),
        ({"qos": "small"}, "exceeds a limit"),
    ],
)
def test_a_job_that_can_never_run_is_counted_and_explained(job, reason):
    schedule = replay(log({}, job, {}), "slurm", site=SITE)
    [(why, job_ids)] = schedule.left_out.items()
    assert job_ids == ("2",) and any(each in why for each in reason.split("|"))
    assert len(schedule.start_s) == 2


def test_a_log_of_which_nothing_can_run_is_refused():
    with pytest.raises(CoralQError, match=r"none of its jobs can run.*more memory"):
        replay(log({"memory_mib": 9000}), "slurm", site=SITE)


@pytest.mark.parametrize(
    ("constraint", "met"), [("new", True), ("old|ib", True), ("new&old", False), ("(old|new)&ib", True)]
)
def test_constraints(constraint, met):
    assert meets(constraint, NODES[1].features) == met


@pytest.mark.parametrize("scarce", [{"gpus": 2}, {"memory_mib": 5000, "constraints": "ib"}])
def test_jobs_wait_for_gpus_and_memory_though_cpus_are_free(scarce):
    assert starts(SITE, *[{"processors": 1} | scarce] * 2) == [0, 600]


def test_a_light_user_overtakes_a_heavy_one():
    jobs = [{}, {"submit_s": 10}, {"submit_s": 20, "user": "b"}]
    assert starts(ONE_NODE, *jobs) == [0, 600, 1200]
    assert starts(replace(ONE_NODE, priority=model.Priority(weight_fair_share=1000)), *jobs) == [0, 1200, 600]


def test_only_a_job_that_ends_in_time_is_backfilled():
    half = {"processors": 4, "submit_s": 20}
    jobs = [{"processors": 4}, {"submit_s": 10}, half | {"request_s": 900}, half | {"request_s": 300}]
    assert starts(ONE_NODE, *jobs) == [0, 600, 1200, 30]


def test_a_job_keeps_clear_of_a_coming_reservation():
    site = replace(ONE_NODE, reservations=(model.Reservation("course", 500, 2000, ("c1",)),))
    assert starts(site, {}, {"reservation": "course"}) == [2000, 500]


@pytest.mark.parametrize(("mode", "ends"), [("requeue", [1300, 700]), ("cancel", [100, 700])])
def test_a_higher_tier_preempts(mode, ends):
    urgent = model.Partition("urgent", ("c1",), priority_tier=2)
    site = replace(
        ONE_NODE, partitions=(*SITE.partitions, urgent), preemption=model.Preemption("partition", mode)
    )
    schedule = replay(log({}, {"submit_s": 100, "queue": "urgent"}), "slurm", site=site)
    assert schedule.end_s.tolist() == pytest.approx(ends, abs=30)


def test_a_small_job_preempts_from_behind_a_blocked_one():
    urgent, rules = (
        model.Partition("urgent", ("c1",), priority_tier=2),
        model.Preemption("partition", "cancel"),
    )
    site = replace(ONE_NODE, partitions=(*SITE.partitions, urgent), preemption=rules)
    half = {"processors": 4, "queue": "urgent"}
    blocked, small = {"submit_s": 10, "queue": "urgent"}, half | {"submit_s": 20, "request_s": 300}
    assert starts(site, half, {"processors": 4}, blocked, small) == [0, 0, 600, 45]


def test_a_job_that_was_cancelled_while_it_waited_held_its_place():
    jobs = [{"processors": 4}, {"processors": 4, "submit_s": 20, "request_s": 900}]
    cancelled = {"submit_s": 10, "wait_s": 290, "runtime_s": 0, "state": "cancelled"}
    assert starts(ONE_NODE, *jobs) == [0, 20]
    assert starts(ONE_NODE, *jobs, cancelled) == [0, 300]
