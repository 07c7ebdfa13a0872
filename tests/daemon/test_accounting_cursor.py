"""The sacct cursor over spans of time too long to wait for, with a stand-in for sacct and the clock."""

import time
from types import SimpleNamespace

import pytest

from coralq_daemon.core import Core
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster
from coralq_daemon.scheduler.slurm_accounting import AccountingFollower
from coralq_daemon.settings import Settings
from coralq_daemon.store import open_store
from coralq_slurm import controller, db
from coralq_workloads import read_log

DAY = 86400


@pytest.fixture
def world(tmp_path, monkeypatch):
    def query(*options):
        since, until = (int(option.partition("=uts")[2]) for option in options[-2:])
        world.read_s += until - since
        return [
            db.Job(
                end, state="COMPLETED", submit_time=end - 9, start_time=end - 9, end_time=end, time_limit=5
            )
            for end in world.ends
            if since <= end <= until
        ]

    def follow(follower=None):
        follower = follower or AccountingFollower(core)
        while follower.one_pass():
            pass
        return core.site.status().finished_jobs

    world = SimpleNamespace(now=1000 * DAY, ends=[], backlog=0, read_s=0, follow=follow)
    monkeypatch.setattr(db, "query", query)
    monkeypatch.setattr(controller, "accounting_backlog", lambda: world.backlog)
    monkeypatch.setattr(time, "time", lambda: world.now)
    with open_store(tmp_path) as store:
        world.core = core = Core(Settings(follow={"catch_up": "2d"}), store)
        core.control.adopt(Cluster({"AccountingStorageType": "accounting_storage/slurmdbd"}), None)
        yield world


def test_a_downtime_longer_than_the_first_catch_up_leaves_no_gap(world):
    world.ends = [world.now - 3 * DAY, world.now - DAY]
    assert world.follow() == 1
    world.ends += range(world.now + 1, world.now + 30 * DAY, 3600)
    world.now, world.read_s = world.now + 30 * DAY, 0
    assert world.follow() == 1 + 30 * 24
    assert world.read_s < 31 * DAY


@pytest.mark.parametrize("restart", [False, True])
def test_the_cursor_waits_for_ends_that_the_controller_still_holds(world, restart):
    follower = AccountingFollower(world.core)
    world.follow(follower)
    world.now, world.backlog = world.now + DAY, 1
    assert world.follow(follower) == 0
    world.ends, world.backlog = [world.now - DAY // 2], 0
    assert world.follow(None if restart else follower) == 1


def test_a_cut_limit_is_not_learned_where_marks_are_in_the_file(world, tmp_path):
    world.ends = [world.now - 60, world.now - 30]
    world.core.control.soft_limits = {world.ends[0]: Mark(limit_min=60, time_min=5)}
    world.follow()
    assert read_log(tmp_path).jobs["request_s"].tolist() == [3600, 300]


def test_a_backlog_costs_one_more_reading_and_not_one_for_each_pass(world):
    follower, world.backlog = AccountingFollower(world.core), 1
    for _ in range(20):
        world.follow(follower)
        world.now += 15
    assert world.read_s < 2.2 * DAY
    world.ends, world.backlog = [world.now - DAY], 0
    assert world.follow(follower) == 1
    assert world.read_s < 4.4 * DAY
