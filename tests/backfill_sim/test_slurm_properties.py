"""On random sites: the two forms of the policy agree, and neither gives away what is not there."""

from collections import Counter

import numpy as np
import pytest

from coralq_backfill_sim.engine import QueueEngine
from coralq_backfill_sim.feed import open_feed
from coralq_backfill_sim.slurm.plain.scheduler import SlurmScheduler
from coralq_backfill_sim.slurm.records import Applied
from coralq_backfill_sim.slurm.replay import replay_site
from coralq_backfill_sim.slurm.setup import set_up
from coralq_predictor import LastTwo
from coralq_workloads.timeline import ESTIMATE
from random_sites import random_case

CASES = 60
MODES = [
    {},
    {"mode": "priority"},
    {"mode": "priority", "window_s": 900},
    {"mode": "soft-limit"},
]


@pytest.mark.parametrize("seed", range(CASES))
def test_the_compiled_policy_equals_the_plain_one(seed):
    workload, site = random_case(seed)
    estimator = LastTwo if seed // len(MODES) % 2 else lambda: workload.clipped_runtime_s
    fast, plain = (
        replay_site(workload, site, estimator(), compiled=compiled, **MODES[seed % len(MODES)])
        for compiled in (True, False)
    )
    assert fast.left_out == plain.left_out
    assert fast.start_s.tolist() == plain.start_s.tolist()
    assert fast.end_s.tolist() == plain.end_s.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_they_agree_on_the_factors_that_were_really_applied(seed):
    workload, site = random_case(seed)
    choices = [Applied(0, 9e4, 300, 0, 1e6), Applied(9e4, 0, 100, 5, 9e4), Applied(0, 0, 0, 50, 5e4)]
    applied = [choices[row // 3 % 3] for row in range(len(workload))]
    fast, plain = (replay_site(workload, site, compiled=each, applied=applied) for each in (True, False))
    assert fast.start_s.tolist() == plain.start_s.tolist() != replay_site(workload, site).start_s.tolist()


def check_nodes(site, runs):
    used = np.zeros((len(site.nodes), 3))
    for share in (share for run in runs for share in run.shares):
        used[share.node] += share[1:]
    for node, (cpus, memory, gpus) in zip(site.nodes, used, strict=True):
        assert cpus <= node.cpus and memory <= node.memory_mib and gpus <= sum(node.gpus.values())
    assert site.nodes or sum(run.job.processors for run in runs) <= 16


def within(limits, runs, overridden):
    used = Counter(jobs=len(runs), node=len({share.node for run in runs for share in run.shares}))
    for run in runs:
        used.update({"cpu": run.totals[0], "mem": run.job.job.memory_mib, "gres/gpu": run.totals[3]})
    most = {"jobs": limits.jobs or np.inf, **limits.tres}
    return all(used[name] <= most[name] for name in most.keys() - overridden)


def check_limits(site, runs):
    normal, high = site.qos
    assert within(high.group, [run for run in runs if run.job.job.qos == "high"], set())
    ordinary = [run for run in runs if run.job.job.qos == "normal"]
    for each in site.associations:
        if each.user:
            assert within(normal.per_user, [run for run in ordinary if run.job.job.user == each.user], set())
        else:  # A QOS's own group limit overrides the account's.
            own = [run for run in runs if run.job.job.account == each.account]
            assert within(each.group, own, {*high.group.tres, *["jobs"] * bool(high.group.jobs)})


def check_reservations(site, runs, now_s):
    for reservation in site.reservations if site.nodes else ():
        for run in runs:
            inside = [site.nodes[share.node].name in reservation.nodes for share in run.shares]
            if run.job.job.reservation == reservation.name:
                assert all(inside) and reservation.start_s <= run.start_s < reservation.end_s
            elif reservation.start_s <= now_s < reservation.end_s:
                assert not any(inside)


@pytest.mark.parametrize("seed", range(CASES, CASES + 40))
def test_no_node_limit_or_reservation_is_ever_breached(seed):
    workload, site = random_case(seed)
    setup = set_up(workload, site)
    scheduler, seen = SlurmScheduler(setup), setup.arrivals.workload
    engine = QueueEngine(seen, scheduler, open_feed(seen, None, {ESTIMATE}, 0), setup.arrivals.withdraw_s)
    most_running = 0
    while engine.step():
        runs = list(scheduler.controller.runs.values())
        check_nodes(site, runs)
        check_limits(site, runs)
        check_reservations(site, runs, engine.now_s)
        most_running = max(most_running, len(runs))
    assert most_running > 1
