"""What each mode may do to a job, without a cluster."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller_model import CLUSTER, CONFIG, HOUR
from coralq_daemon.scheduler.marks import Mark, with_mark
from coralq_daemon.scheduler.modes import LARGEST_FACTOR, Cluster, Policy, why_unsafe


def policy(mode, *only):
    return Policy(mode, 48 * HOUR, frozenset(only), CLUSTER)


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


def test_marks_of_this_release_and_of_later_ones_are_read():
    text = "ours coralq[estimate_s=9 upper_s=20 limit_min=60 factor=5 base=-2 time_min=1 new=3],theirs"
    assert Mark.read(text) == Mark(9, 20, limit_min=60, factor=5, base=-2, time_min=1)
    assert with_mark(text, None) == "ours,theirs"
    assert Mark.read("coralq is great") is None
