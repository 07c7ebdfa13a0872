"""Which limits are suggested, and how earlier suggestions would have fared."""

import numpy as np
import pandas as pd
import pytest

from coralq_common.errors import CoralQError
from coralq_studies.limits.from_log import advise_on_log, backtest
from coralq_workloads import Workload

DAY_S = 86400


def runs(user, runtimes_s, name="align", every_s=DAY_S, **columns):
    table = pd.DataFrame({"runtime_s": runtimes_s, "user": user})
    table = table.assign(submit_s=table.index * every_s, name=[f"{name}_{n:03}" for n in table.index])
    return table.assign(**{"request_s": DAY_S, "processors": 1, "wait_s": 0, **columns})


def log_of(*parts, processors=4):
    return Workload.from_table(pd.concat(parts, ignore_index=True), processors=processors)


def only_job(*parts):
    (job,) = advise_on_log(log_of(*parts)).jobs
    return job


def test_a_steady_job_gets_a_limit_between_its_longest_run_and_its_request():
    job = only_job(runs("ada", np.linspace(500, 700, 60)))
    assert (job.verdict, job.runs, job.cut_short) == ("lower", 60, 0)
    assert 700 < job.tight_s <= job.suggested_s <= DAY_S / 4


def test_less_evidence_gives_a_longer_limit():
    few, many, burst = (
        only_job(runs("ada", [600] * count, every_s=every_s))
        for count, every_s in ((20, DAY_S), (80, DAY_S), (80, 1))
    )
    assert many.suggested_s < min(few.suggested_s, burst.suggested_s)


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (runs("ada", [600] * 10), "too_few_runs"),
        (runs("ada", [5] * 60, state="failed"), "too_few_runs"),
        (runs("ada", [0.8 * DAY_S] * 60), "fits"),
        (runs("ada", [600] * 59 + [DAY_S]), "reaches_limit"),
    ],
)
def test_no_limit_is_suggested_without_cause(table, verdict):
    job = only_job(table)
    assert (job.verdict, job.suggested_s) == (verdict, None)


def test_users_rank_by_what_they_hold_needlessly_and_one_can_be_chosen():
    log = log_of(runs("ada", [600] * 40), runs("bob", [600] * 40, processors=4), runs("cy", [80000] * 40))
    assert [each.user for each in advise_on_log(log).users] == ["bob", "ada", "cy"]
    assert {job.user for job in advise_on_log(log, "ada").jobs} == {"ada"}
    with pytest.raises(CoralQError, match="no job of the user 'eve'"):
        advise_on_log(log, "eve")


def test_the_wait_saved_is_that_of_backfilling_before_a_wide_job():
    first = runs("bob", [36000] * 60, name="long", request_s=36000, processors=3)
    wide = runs("bob", [3600] * 60, name="wide", request_s=3600, processors=4)
    small = runs("ada", [600] * 60)
    wide["submit_s"] += 300
    small["submit_s"] += 600
    (job,) = (job for job in advise_on_log(log_of(first, wide, small)).jobs if job.user == "ada")
    assert job.saved_wait_s == pytest.approx(36000 + 3600 - 600, abs=120)


def test_a_backtest_judges_by_earlier_runs_alone():
    steady, grown = (backtest(log_of(runs("ada", [600] * 79 + [last_s]))) for last_s in (600, 80000))
    assert (steady.suggested.runs, steady.suggested.cut_short) == (40, 0)
    assert (grown.suggested.runs, grown.suggested.cut_short) == (40, 1)
    assert 0.5 * steady.requested_s < steady.suggested.freed_s < steady.requested_s
