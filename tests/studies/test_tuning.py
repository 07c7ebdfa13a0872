from dataclasses import replace

import pytest

from coralq_backfill_sim import Metrics
from coralq_predictor import LastTwo
from coralq_studies import tune
from coralq_studies.replayer import Replayer
from coralq_studies.tuning import Choice, WaitLimit, halves, verdict_of
from coralq_studies.variants import Variant
from coralq_workloads import CoralQError, Estimate, Estimator, synthetic_log


@pytest.mark.parametrize(("size", "limit", "verdict"), [(10**5, "2x", "no_gain"), (256, "1m", "over_limit")])
def test_tune_says_when_nothing_helps(size, limit, verdict):
    workload = replace(synthetic_log(2400, load=0.9), processors=size)
    tuning = tune(workload, modes=["priority"], max_wait=limit, seeds=2)
    assert (tuning.verdict, tuning.choice, tuning.fidelity.forecast) == (verdict, Choice(), False)


def test_a_pbs_log_is_tuned_with_pbs_s_overrun_rule():
    workload = synthetic_log(1200, load=0.9)
    pbs = tune(replace(workload, format="pbs"), estimator=LastTwo, seeds=2)
    slurm = tune(workload, estimator=LastTwo, modes=["soft-limit"], seeds=2)
    soft = Choice("soft-limit")
    assert list(pbs.first_half.candidates) == [Choice(), soft]
    (repeats,) = Replayer(halves(workload)[0]).metrics([Variant("easy", LastTwo, "pbs")], [0, 1]).values()
    found = pbs.first_half.candidates[soft]["mean_wait_s"]
    assert [found.low, found.high] == sorted(each.mean_wait_s for each in repeats)
    assert found != slurm.first_half.candidates[soft]["mean_wait_s"]


def test_the_second_half_s_estimator_knows_only_what_had_ended():
    ends_s = []

    class Listening(Estimator):
        def finished(self, job, time_s, runtime_s, state=""):
            ends_s.append(time_s)

        def estimate(self, job):
            assert ends_s and max(ends_s) <= job.submit_s
            return Estimate.point(job.request_s)

    first, second = halves(synthetic_log(400))
    Replayer(second, past=first).metrics([Variant("easy", Listening)], [0])
    assert len(second) < len(ends_s) < len(first) + len(second)


@pytest.mark.parametrize(
    ("slowdowns", "longest", "verdict"),
    [
        ([5, 6, 7], 120, "helps"),
        ([5, 6, 11], 120, "gain_did_not_hold"),
        ([9.9, 9.9, 9.9], 120, "gain_did_not_hold"),
        ([5, 6, 7], 130, "limit_did_not_hold"),
    ],
)
def test_the_second_half_must_confirm_the_gain_and_the_limit(slowdowns, longest, verdict):
    def runs(slowdowns, longest):
        return [Metrics(1, 0, longest, None, slowdown, 0, 0, 0) for slowdown in slowdowns]

    assert verdict_of(runs(slowdowns, longest), runs([10] * 3, 100), WaitLimit.parse("1.25x")) == verdict


def test_a_limit_needs_a_unit():
    assert WaitLimit.parse("72h") == WaitLimit(72 * 3600, relative=False)
    with pytest.raises(CoralQError, match="add a unit"):
        WaitLimit.parse("1.5")
