from coralq_backfill_sim import replay
from coralq_backfill_sim.site import Site
from coralq_backfill_sim.site.model import Node, Preemption
from coralq_workloads import Workload

JOBS = {
    "submit_s": range(7),
    "user": ["a"] * 5 + ["b", "c"],
    "runtime_s": [50, 300, 400, 900, 100, 100, 700],
    "preempted": [0, 0, 0, 0, 1, 1, 1],
    "request_s": 1000,
    "processors": 1,
}


def runtimes(by):
    site = Site(nodes=(Node("n", 8),), preemption=Preemption(by), counts_memory=False)
    return replay(Workload.from_table(JOBS), "slurm", site=site).runtime_s.tolist()


def test_a_job_that_preemption_cancelled_runs_as_long_as_its_like_if_it_is_spared():
    assert runtimes("partition") == [50, 300, 400, 900, 400, 200, 1000]


def test_a_site_that_preempts_nothing_keeps_the_recorded_runtimes():
    assert runtimes("none") == runtimes("qos") == JOBS["runtime_s"]
