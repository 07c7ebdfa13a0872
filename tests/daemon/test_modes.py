"""What each mode may do to a job, without a cluster."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralq_daemon.scheduler import updates
from coralq_daemon.scheduler.marks import Mark, with_mark
from coralq_daemon.scheduler.modes import LARGEST_FACTOR, Cluster, Policy, why_unsafe
from coralq_slurm import Job, Partition
from coralq_workloads import Estimate

HOUR, NOW = 3600, 1_700_000_000
CONFIG = {
    "SLURM_VERSION": "23.11.4",
    "SchedulerType": "sched/backfill",
    "SchedulerParameters": "bf_continue,time_min_as_soft_limit",
    "PriorityType": "priority/multifactor",
    "PriorityWeightAge": "604800",
    "PriorityMaxAge": "7-00:00:00",
}
PARTITIONS = {
    "main": Partition("main", is_default=True, max_time=1440),
    "short": Partition("short", max_time=60, default_time=10),
    "serviced": Partition("serviced"),
}
CLUSTER = Cluster(CONFIG, PARTITIONS, {"serviced": [(NOW + 5 * HOUR, NOW + 6 * HOUR)]})
ESTIMATE = Estimate(estimate_s=100, upper_s=290, rank_s=120)


def policy(mode, *only):
    return Policy(mode, 48 * HOUR, frozenset(only), CLUSTER)


def waiting(**fields):
    return Job(7, **{"state": "PENDING", "partition": "main", "time_limit": 60, **fields})


def applied(job, site_factor, update):
    update = dict(update)
    site_factor = update.pop("site_factor", site_factor)
    return replace(job, **{name: value or None for name, value in update.items()}), site_factor


@pytest.mark.parametrize(
    ("mode", "changes", "cure"),
    [
        ("soft-limit", {"SLURM_VERSION": "23.02.7"}, "Upgrade to 23.11"),
        ("soft-limit", {"SchedulerParameters": "no_time_min_as_soft_limit"}, "SchedulerParameters"),
        ("soft-limit", {"SchedulerType": "sched/builtin"}, "sched/backfill"),
        ("priority", {"PriorityType": "priority/basic"}, "multifactor"),
        ("priority", {"PriorityWeightAge": "0"}, "PriorityWeightAge"),
        ("priority", {"PriorityMaxAge": "3-00:00:00"}, "PriorityMaxAge"),
        ("priority", {"PrioritySiteFactorPlugin": "site_factor/ours"}, "PrioritySiteFactorPlugin"),
    ],
)
def test_an_unsafe_mode_is_refused_with_its_cure(mode, changes, cure):
    assert why_unsafe(mode, 48 * HOUR, CLUSTER) is None
    assert cure in why_unsafe(mode, 48 * HOUR, Cluster(CONFIG | changes))
    assert why_unsafe("advisory", 48 * HOUR, Cluster(CONFIG | changes)) is None


@given(st.floats(10, 86400), st.floats(10, 86400))
def test_site_factors_differ_as_the_replays_queue_keys_do(first, second):
    later_s = 48 * HOUR * math.log(second / first) / math.log(8640)
    assert policy("priority").factor(first) - policy("priority").factor(second) == pytest.approx(
        later_s, abs=1
    )


def test_a_head_start_is_bounded():
    factor = policy("priority").factor
    assert (factor(0), factor(30 * 86400), factor(0, base=LARGEST_FACTOR - 5)) == (48 * HOUR, 0, 5)


def test_a_mode_covers_a_job_only_in_all_its_partitions():
    limited = policy("priority", "main")
    modes = [limited.mode_for(partitions) for partitions in (None, "main", "short", "main,short")]
    assert modes == ["priority", "priority", "advisory", "advisory"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, None),
        ({"partition": "short"}, None),
        ({"partition": "serviced"}, None),
        ({"time_limit": 1440, "admin_comment": "coralq[limit_min=1440]"}, None),
        ({"time_limit": 1440}, "no-limit"),
        ({"heterogeneous_id": 7, "heterogeneous_offset": 0}, "heterogeneous"),
        ({"time_limit_min": 30}, "own-time-min"),
        ({"deadline": NOW + 600}, "deadline"),
        ({"time_limit": 61, "partition": "main,short"}, "above-max-time"),
        ({"time_limit": 270, "partition": "serviced"}, "reservation"),
        ({"state_reason": "QOSMaxWallDurationPerJobLimit"}, "above-max-time"),
        ({"reservation": "course"}, "reservation"),
        ({"time_limit": 5}, "no-gain"),
    ],
)
def test_which_jobs_get_a_soft_limit(fields, reason):
    update = updates.advise(waiting(**fields), ESTIMATE, None, policy("soft-limit"), NOW)
    assert Mark.read(update["admin_comment"]).skipped == reason
    assert update.get("time_limit_min") == (None if reason else 5)


@given(
    steps=st.lists(st.tuples(st.sampled_from(["advisory", "priority", "soft-limit"]), st.integers(1, 2000))),
    comment=st.sampled_from([None, "ours", '{"a": [1]}']),
    site_factor=st.integers(-1000, 1000),
    time_min=st.sampled_from([None, 1, 5]),
)
def test_one_update_settles_a_job_and_withdrawal_restores_it(steps, comment, site_factor, time_min):
    job, factor = waiting(admin_comment=comment, time_limit_min=time_min), site_factor
    for mode, limit in steps:
        job = replace(job, time_limit=limit)
        update = updates.advise(job, ESTIMATE, factor, policy(mode), NOW)
        assert "time_limit" not in update
        job, factor = applied(job, factor, update)
        assert not updates.is_stale(job, Mark.read(job.admin_comment), policy(mode), NOW)
        assert (factor > site_factor) == (mode == "priority")
        assert job.time_limit_min == time_min or (mode == "soft-limit" and time_min is None)
    job, factor = applied(job, factor, updates.withdraw(job, factor))
    assert (job.admin_comment, job.time_limit_min, factor) == (comment, time_min, site_factor)


def test_values_that_someone_changed_since_are_left_alone():
    job = waiting(admin_comment="coralq[factor=50 base=1 time_min=5]", time_limit_min=9)
    assert updates.withdraw(job, 999) == {"admin_comment": ""}


def test_a_hidden_site_factor_is_not_overwritten():
    update = updates.advise(waiting(), ESTIMATE, None, policy("priority"), NOW)
    assert list(update) == ["admin_comment"]
    assert updates.advise(waiting(**update), ESTIMATE, None, policy("priority"), NOW) == {}


def test_marks_of_this_release_and_of_later_ones_are_read():
    text = "ours coralq[estimate_s=9 upper_s=20 limit_min=60 factor=5 base=-2 time_min=1 new=3],theirs"
    assert Mark.read(text) == Mark(9, 20, limit_min=60, factor=5, base=-2, time_min=1)
    assert with_mark(text, None) == "ours,theirs"
    assert Mark.read("coralq is great") is None
