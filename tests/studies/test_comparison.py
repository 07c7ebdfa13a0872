from dataclasses import replace
from functools import partial

import pytest

from coralq_backfill_sim import Backfill, Schedule, replay
from coralq_predictor import LastTwo
from coralq_studies import Variant, compare, effects_of
from coralq_studies.effects import Group
from coralq_workloads import CoralQError, Workload, synthetic_log


class Deep(Backfill):
    def __init__(self, depth):
        self.depth = depth


@pytest.fixture(scope="module")
def log():
    return synthetic_log(300, processors=64, load=0.9)


def test_a_variant_gets_its_baseline_its_control_and_its_range(log, capsys):
    shown = []
    asked = [Variant("boost", "oracle"), Variant("boost", "last-two")]
    comparison = compare(log, asked, repeats=3, progress=lambda done, total: shown.append(done / total))
    assert (comparison.subject, comparison.control) == (Variant("boost", "last-two"), Variant("boost"))
    waits = comparison.values(comparison.baseline, "mean_wait_s")
    assert (waits[0], len(set(waits))) == (replay(log).metrics().mean_wait_s, 3)
    found = comparison.range(comparison.baseline, "mean_wait_s")
    assert [found.low, found.median, found.high] == sorted(waits)
    assert shown == sorted(shown) and shown[-1] == 1
    assert capsys.readouterr() == ("", "")


def test_classes_give_what_their_built_in_twins_give(log):
    own, built_in = Variant(partial(Deep, depth=1), LastTwo), Variant("easy", "last-two")
    comparison = compare(log, [built_in, own], repeats=2)
    assert (comparison.subject, own.label) == (own, "Deep(depth=1), LastTwo")
    assert comparison.metrics[own] == comparison.metrics[built_in]
    assert comparison.ratios(comparison.control, "mean_wait_s") == [1, 1]


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        (Variant(estimator=LastTwo()), "not an instance"),
        (Variant(Deep), "cannot be made with no arguments"),
        (Variant(LastTwo), "Subclass coralq_backfill_sim.Scheduler"),
    ],
)
def test_what_cannot_be_made_afresh_is_refused(log, variant, message):
    with pytest.raises(CoralQError, match=message):
        compare(log, [variant], repeats=1)


def test_pooled_partitions_draw_a_warning(log):
    def notes(queues):
        workload = replace(log, synthetic=False, jobs=log.jobs.assign(queue=queues * 100))
        return compare(workload, [], repeats=1).provenance.notes

    assert notes(["a", "a", ""]) == ()
    assert "2 partitions (a, b) are replayed as one pool" in notes(["a", "a", "a,b"])[0]


@pytest.fixture
def three_jobs():
    """On one processor, boost lets c's ten minutes pass b's two hours."""
    times = {"submit_s": [0, 100, 200], "runtime_s": [3600, 7200, 660], "request_s": [3600, 7200, 660]}
    names = {"user": ["a", "b", "c"], "account": ["x", "y", "y"]}
    return Workload.from_table(times | names | {"processors": 1}, 1)


def test_effects_for_a_case_worked_by_hand(three_jobs):
    comparison = compare(three_jobs, [Variant("boost")], repeats=1, window_s=3600)
    effects = comparison.effects
    assert (effects.winners, effects.losers) == ([Group("c", 1, 10_600, 3400)], [Group("b", 1, 3500, 4160)])
    assert (effects.by_partition, effects.by_account) == (
        [],
        [Group("y", 2, 7050, 3780), Group("x", 1, 0, 0)],
    )
    assert effects.by_usage == [Group("light", 1, 10_600, 3400), Group("heavy", 2, 1750, 2080)]
    assert comparison.values(comparison.subject, "light_users_mean_wait_s") == [3400]
    assert [(each.jobs, each.before_s) for each in effects.by_runtime] == [(1, 10_600), (2, 1750)]
    assert [each.job_id for each in effects.delayed] == ["2"]


def test_effects_are_of_the_jobs_that_ran_both_times(three_jobs):
    before = replay(three_jobs)
    fewer = replace(three_jobs, jobs=three_jobs.jobs.iloc[[0, 2]].reset_index(drop=True))
    after = Schedule(fewer, before.start_s[[0, 2]] - [0, 1000], before.estimate_s[[0, 2]])
    effects = effects_of(before, after)
    assert (effects.jobs, effects.winners) == (2, [Group("c", 1, 10_600, 9600)])
