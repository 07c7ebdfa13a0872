"""Priority mode's factors stay current, within the budget. The follower and the history are the real ones."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from controller_model import CLUSTER, CONFIG, HOUR, PARTITIONS, Controller, waiting
from coralq_backfill_sim.modes import SiteFactor, merit, merit_points
from coralq_daemon.checks import site_factor
from coralq_daemon.core import Core
from coralq_daemon.scheduler import hook_socket, slurm_follower, slurm_jobs, waiting_estimates
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import why_unsafe
from coralq_daemon.settings import Settings
from coralq_daemon.store import open_store
from coralq_slurm import Partition, controller
from coralq_workloads.readers.store import read_outcomes
from site_fixtures import DAY_S, end, history, send

WEIGHTS = {"PriorityWeightFairShare": "100000", "PriorityWeightAge": "10000"}
FAIR_SHARE = replace(CLUSTER, config=CONFIG | WEIGHTS, cpus=1000)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """`look` runs a pass, after `later_s`, and returns the ids that it updated. `start` is a restart."""

    def start(**settings):
        settings = Settings(**{"version": 2, "scheduler": "slurm", "mode": "priority"} | settings)
        site.core = Core(settings, store)

        def look(later_s=0):
            site.now_s, site.slurm.updated = site.now_s + later_s, []
            for allowance in (follower.budget.dumps, follower.budget.updates):
                allowance._ends.clear()
            follower.one_pass()
            return site.slurm.updated

        follower, site.look = slurm_follower.QueueFollower(site.core), look
        site.slurm.budget = follower.budget

    def submit(job_id, user=0, **fields):
        times = dict.fromkeys(["submit_time", "eligible_time", "accrue_time"], site.now_s)
        usual = {"user_id": user, "user_name": f"user{user}", "cpus": 1, "time_limit": 120, **times}
        site.slurm.by_id[job_id], site.slurm.factors[job_id] = waiting(job_id, **usual | fields), 0
        return site.slurm.by_id[job_id]

    site = SimpleNamespace(slurm=Controller(), cluster=FAIR_SHARE, now_s=int(time.time()))
    site.start, site.submit, site.factors = start, submit, site.slurm.factors
    monkeypatch.setattr(
        slurm_follower, "SlurmQueue", lambda budget: setattr(site.slurm, "budget", budget) or site.slurm
    )
    monkeypatch.setattr(slurm_jobs, "load_cluster", lambda **_: site.cluster)
    for module in (slurm_follower, hook_socket):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(time=lambda: site.now_s, monotonic=time.monotonic)
        )
    with open_store(tmp_path) as store:
        start()
        send(site.core.site, history(users=2))
        yield site


def crash(site, user=0, count=100):
    send(
        site.core.site, [end(f"c{user}-{n}", f"user{user}", time.time() + n / 1000, 2) for n in range(count)]
    )


def hooked(site, user=0, processors=1):
    line = (
        f"coralq1\tscheduler=slurm\tuser=user{user}\tuser_id={user}\tlimit_min=120\tprocessors={processors}\n"
    )
    return Mark.read(hook_socket.answer(site.core, line.encode()).decode())


def test_the_hook_the_follower_and_the_replay_price_a_job_alike(site):
    site.look()
    mark, job = hooked(site, processors=64), site.submit(1, cpus=64)
    assert (site.look(), site.look()) == ([1], [])
    assert Mark.read(job.admin_comment).factor == pytest.approx(mark.factor, rel=0.02)
    assert mark.factor == merit_points(SiteFactor(), 100_000, merit(SiteFactor(), mark.rank_s, 64, 1000), 0)


def test_a_job_that_the_hook_priced_costs_no_update(site):
    site.look()
    mark = hooked(site)
    site.submit(1, admin_comment=str(mark))
    site.factors[1] = mark.factor
    assert site.look() + site.look(15) == []


def test_a_factor_rises_when_siblings_fail_and_the_store_keeps_both(site, tmp_path):
    job, _ = site.submit(1), site.submit(2, user=1)
    site.look(), site.look()
    first = site.factors[1]
    crash(site)
    assert site.look(60) == [1]
    assert (site.factors[1] > first + 10_000, Mark.read(job.admin_comment).first) == (True, first)
    changed_s = site.now_s
    job.state, job.start_time, job.allocated_nodes = "RUNNING", site.now_s + 10, "n1"
    site.look(15)
    job.state, job.end_time, job.run_time = "COMPLETED", site.now_s, 5
    site.look(15)
    stored = read_outcomes(tmp_path).set_index("job_id").loc["1"]
    assert stored[["first_site_factor", "site_factor", "factor_changed_s", "start_s", "rank_s"]].tolist() == [
        *(first, site.factors[1], changed_s, job.start_time, Mark.read(job.admin_comment).rank_s)
    ]


@pytest.mark.parametrize("edit", [{"cpus": 500}, {"time_limit": 2}, {"partition": "whole"}])
def test_a_factor_follows_its_users_edits(site, edit):
    whole = Partition("whole", total_nodes=4, total_cpus=512, oversubscribe="EXCLUSIVE")
    site.cluster = replace(FAIR_SHARE, partitions=PARTITIONS | {"whole": whole})
    job = site.submit(1)
    site.look()
    before = site.factors[1]
    vars(job).update(edit)
    assert (site.look(), site.look()) == ([1], [])
    assert (site.factors[1] > before) == ("time_limit" in edit)


def test_a_factor_follows_the_weights_and_the_settings_and_keeps_the_sites_own(site):
    job = site.submit(1)
    site.factors[1] = 7
    site.look()
    site.start()
    site.look()
    before = site.factors[1] - 7
    site.cluster = replace(FAIR_SHARE, config=FAIR_SHARE.config | {"PriorityWeightFairShare": "300000"})
    site.look()
    assert site.factors[1] - 7 == pytest.approx(3 * before, rel=0.05)
    site.start(strength=2 * SiteFactor().strength)
    site.look()
    assert site.factors[1] - 7 == pytest.approx(6 * before, rel=0.05)
    site.start(version=1)
    site.look()
    assert 0 < site.factors[1] - 7 < 10_000 * 2 / 7
    site.start(rank_by="request")
    site.look()
    assert Mark.read(job.admin_comment).rank_s == 2 * HOUR
    site.start(mode="advisory")
    site.look()
    assert site.factors[1] == 7


def test_waiting_earns_the_whole_factor_in_few_updates_and_a_hold_earns_nothing(site):
    site.submit(1, cpus=1000)
    held = site.submit(2, cpus=1000)
    site.look()
    held.priority = held.accrue_time = 0
    first, whole = site.factors[2], SiteFactor().strength * 100_000
    updates = [job for _ in range(200) for job in site.look(SiteFactor().patience_s / 150)]
    assert set(updates) == {1}
    assert (len(updates) <= 50, site.factors[1]) == (True, pytest.approx(whole, rel=0.02))
    held.priority, held.accrue_time = 1, site.now_s
    assert (site.look(), site.factors[2]) == ([], first)


def test_a_small_budget_goes_to_the_jobs_that_will_be_nearest_to_starting(site):
    site.start(follow={"updates_per_pass": 2})
    for job_id, priority in enumerate([5, 3, 4], start=1):
        site.submit(job_id, priority=priority)
    site.submit(4, user=1, priority=1)
    crash(site, user=1)
    assert [site.look() for _ in range(3)] == [[4, 1], [3, 2], []]


def test_every_kind_of_job_is_revised_in_turn_though_a_pass_takes_few(site, monkeypatch):
    monkeypatch.setattr(waiting_estimates, "MOST_PER_PASS", 4)
    jobs = [site.submit(n, time_limit=100 + n, priority=n) for n in range(1, 11)]
    estimates, asked, revise = (
        waiting_estimates.WaitingEstimates(site.core.site),
        [],
        site.core.site.revise,
    )
    monkeypatch.setattr(
        site.core.site, "revise", lambda job, *at: asked.append(job.request_s) or revise(job, *at)
    )
    for number in range(4):
        send(site.core.site, [end(f"e{number}", "user0", time.time(), 6000)])
        known = estimates.revise(jobs)
    assert (len(asked), asked.count(110 * 60), len(known)) == (16, 4, 10)


def test_outrunning_an_estimate_costs_the_boost_for_a_while_even_over_a_restart(site):
    crash(site), crash(site, user=1)
    cheat, _, _ = site.submit(1, cpus=64), site.submit(2), site.submit(3, user=1)
    site.look()
    boosted = site.factors[2]
    cheat.state, cheat.start_time, cheat.allocated_nodes = "RUNNING", site.now_s, "n1"
    site.look(15)
    assert site.look(HOUR) == [2]
    assert site.factors[2] < boosted - 10_000
    del site.slurm.by_id[1]
    site.look(600)
    site.start()
    site.look()
    assert (hooked(site).loss, hooked(site, user=1).loss) == (100, None)
    losses = [site.core.losses.percent(0, site.now_s + days * DAY_S) for days in range(60)]
    assert (losses == sorted(losses, reverse=True), losses[-1], len(set(losses)) > 3) == (True, 0, True)


@pytest.mark.parametrize(
    ("settings", "weights", "status", "cure"),
    [
        ({"version": 2}, {}, "ok", ""),
        ({"version": 1}, {"PriorityWeightFairShare": "0"}, "ok", ""),
        ({"version": 1}, {}, "warn", "Set strength"),
        ({"window": "48h"}, {}, "warn", "remove `window`"),
        ({"strength": 0.05}, {}, "warn", "Set strength"),
        ({"version": 2}, {"PriorityWeightJobSize": "5000000"}, "warn", "Set strength"),
    ],
)
def test_doctor_says_when_a_factor_is_too_small_to_matter(settings, weights, status, cure):
    cluster = replace(FAIR_SHARE, config=FAIR_SHARE.config | weights)
    check = site_factor.check(cluster, Settings(scheduler="slurm", mode="priority", **settings))
    assert (check.status, cure in check.cure) == (status, True)


@pytest.mark.parametrize(("weight", "cure"), [(0, "too few"), (4_000_000_000, "Lower `strength`")])
def test_weights_that_leave_no_room_for_a_factor_are_refused(weight, cure):
    cluster = replace(CLUSTER, config=CONFIG | dict.fromkeys(WEIGHTS, str(weight)))
    assert cure in why_unsafe("priority", 0, cluster, SiteFactor())


def test_a_node_in_several_partitions_counts_once(monkeypatch):
    monkeypatch.setattr(controller, "host_names", frozenset)
    sizes = {"abcd": 200, "ab": 16, "e": 4, "": 0}
    partitions = [Partition("", nodes=n, total_nodes=len(n), total_cpus=cpus) for n, cpus in sizes.items()]
    assert slurm_jobs._total_cpus(partitions) == 204
