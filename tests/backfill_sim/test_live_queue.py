from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from coralq_backfill_sim import replay
from coralq_backfill_sim.site.model import Association, Limits, Node, Partition, Priority, Qos, Site
from coralq_backfill_sim.slurm.forward import LiveQueue
from coralq_workloads import Workload, synthetic_log

NOW = 6000
NODES = Site(nodes=(Node("n1", 4, 4000, {"": 1}), Node("n2", 4, 4000), Node("n3", 4, 4000)))


def queue(*jobs, processors=None):
    usual = {"submit_s": 0, "wait_s": np.nan, "runtime_s": 1, "request_s": 7200, "processors": 4, "nodes": 1}
    return Workload.from_table(pd.DataFrame([usual | job for job in jobs]), processors)


def test_a_job_waits_for_the_very_node_that_it_needs():
    running = [
        {"wait_s": 0, "node_list": "n1"},
        {"wait_s": 0, "node_list": "n[2-3]", "nodes": 2, "processors": 8},
    ]
    live = LiveQueue(queue(*running, {"gpus": 1}, {}), NODES, NOW)
    assert live.starts_s([6900, 6300, 60, 60]) == pytest.approx([0, 0, 6900, 6300], abs=30)
    assert live.starts_s([6300, 6900, 60, 60]) == pytest.approx([0, 0, 6300, 6360], abs=30)


def test_running_jobs_with_no_list_of_nodes_take_room_too():
    live = LiveQueue(queue(*[{"wait_s": 0}] * 3, {}), NODES, NOW)
    assert live.starts_s([7000, 6500, 7000, 60])[3] == 6500


def test_a_running_job_counts_though_the_site_would_now_refuse_it():
    site = replace(
        NODES, nodes=NODES.nodes[:1], partitions=(Partition("all", ("n1",), True, max_time_s=600),)
    )
    live = LiveQueue(queue({"wait_s": 0, "node_list": "n1,gone"}, {"request_s": 60}, {}), site, NOW)
    np.testing.assert_array_equal(live.starts_s([7000, 60, 60]), [0, 7000, np.nan])
    assert "more time than its partition allows" in live.refused[2]


def test_running_jobs_count_towards_limits():
    site = replace(NODES, qos=(Qos("normal", per_user=Limits(jobs=1)),))
    live = LiveQueue(queue({"wait_s": 0, "user": "a"}, {"user": "a"}, {"user": "b"}), site, NOW)
    assert live.starts_s([6600, 60, 60]).tolist() == [0, 6600, NOW]


def test_a_job_past_its_estimate_or_its_limit_ends_soon():
    live = LiveQueue(queue({"wait_s": 0, "request_s": 600}, {}, processors=4), Site(), NOW)
    assert NOW < live.starts_s([300, 60])[1] <= NOW + 60


def test_past_usage_and_recorded_priorities_decide_the_order():
    users = (Association("root", "heavy", raw_usage=1e6), Association("root", "light", raw_usage=10))
    site = Site(associations=users, priority=Priority(weight_fair_share=1000))
    by_usage = LiveQueue(queue({"user": "heavy"}, {"user": "light"}, processors=4), site, NOW)
    assert by_usage.starts_s([600, 600]).tolist() == [NOW + 600, NOW]
    assert by_usage.priorities()["fair_share"].tolist() == [500, 1000]
    jobs = queue({"user": "heavy", "priority": 5000}, {"user": "light", "priority": 1000}, processors=4)
    assert LiveQueue(jobs, site, NOW).starts_s([600, 600]).tolist() == [NOW, NOW + 600]


def test_it_stops_at_a_time_or_at_a_job():
    live = LiveQueue(queue({}, {}, {}, {"submit_s": 9000}, processors=4), Site(), NOW)
    assert live.starts_s([600] * 4).tolist() == [6000, 6600, 7200, 9000]
    assert np.isnan(live.starts_s([600] * 4, until_s=7000)).tolist() == [False, False, True, True]
    assert np.isnan(live.starts_s([600] * 4, awaited=0)).tolist() == [False, True, True, True]


def test_from_the_middle_of_a_replay_it_finds_the_rest_and_a_coarse_grid_comes_near():
    log = synthetic_log(600, processors=64, load=1.4, seed=3)
    start_s, first_s = replay(log, "slurm").start_s, log.jobs["submit_s"].iloc[0]
    now_s = first_s + (log.jobs["submit_s"].iloc[-1] - first_s) // 300 * 300 + 600
    active = start_s + log.clipped_runtime_s > now_s
    jobs = log.jobs.assign(wait_s=(start_s - log.jobs["submit_s"]).where(start_s < now_s))[active]
    live, waiting = LiveQueue(replace(log, jobs=jobs), Site(), now_s), start_s[active] > now_s
    assert waiting.sum() > 20
    assert live.starts_s(log.clipped_runtime_s[active]) == pytest.approx(start_s[active], abs=60, rel=0)
    coarse_s = live.starts_s(log.clipped_runtime_s[active], coarseness=0.02)
    assert np.median((coarse_s - now_s)[waiting] / (start_s[active] - now_s)[waiting]) == pytest.approx(
        1, abs=0.2
    )
