import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from coralq_backfill_sim import Schedule
from coralq_studies import fidelity_of
from coralq_workloads import Workload

DAY_S = 86400


def schedule(submit_s, recorded_s, replayed_s, **columns):
    table = {"submit_s": submit_s, "wait_s": recorded_s, "runtime_s": 60, "request_s": 60, "processors": 1}
    workload = Workload.from_table(table | {"user": np.arange(len(submit_s)) % 7} | columns, 1)
    return Schedule(workload, np.add(submit_s, replayed_s, dtype=float), workload.clipped_runtime_s)


def test_figures_for_a_case_worked_by_hand():
    waits = [0, 1200, 3000, np.nan], [300, 2400, 1500, 99_999]
    fit = fidelity_of(schedule([0, 10, 20, 30], *waits, queue=["a", "b", "b", "a"]))
    assert (fit.jobs, fit.recorded_mean_wait_s, fit.mean_wait_ratio) == (3, 1400, 1)
    assert fit.log_error == pytest.approx(2 * np.log(2) / 3)
    assert [tuple(asdict(each).values()) for each in fit.partitions] == [
        ("b", 2, 2100, 1950, pytest.approx(np.log(2)), "unknown"),
        ("a", 1, 0, 300, 0, "unknown"),
    ]


def test_a_small_partition_that_fits_poorly_is_named():
    gpu = np.arange(1000) % 20 == 0
    replayed = schedule(
        np.arange(1000) * 1e4, 7200, np.where(gpu, 900, 7200), queue=np.where(gpu, "gpu", "cpu")
    )
    fit = fidelity_of(replayed, site_given=True)
    assert [fit.verdict, *(each.verdict for each in fit.partitions)] == ["close", "close", "poor"]
    assert fit.message.endswith("fit less well: gpu (poor).")


@pytest.mark.parametrize(("factor", "verdict"), [(1.1, "close"), (0.6, "rough"), (0.3, "poor"), (3, "poor")])
def test_only_a_close_fit_to_a_given_site_is_a_forecast(factor, verdict):
    replayed = schedule(np.arange(200) * 100, 7200, 7200 * factor)
    given, absent = fidelity_of(replayed, site_given=True), fidelity_of(replayed)
    assert (given.verdict, given.forecast, absent.forecast) == (verdict, verdict == "close", False)
    assert absent.message.startswith("Not a forecast: no site was given")
    assert given.message.startswith("Not a forecast") == (verdict == "poor")


def test_the_right_mean_in_the_wrong_order_is_a_poor_fit():
    submit_s, in_order_s = np.arange(300), 50_000 + 120 * np.arange(300)
    recorded_s = np.random.default_rng(0).permutation(in_order_s) - submit_s
    fit = fidelity_of(schedule(submit_s, recorded_s, in_order_s - submit_s), site_given=True)
    assert fit.mean_wait_ratio == 1 and fit.log_error < 0.25
    assert (fit.verdict, fit.order_agreement) == ("poor", pytest.approx(0.5, abs=0.06))
    assert "start in the other order" in fit.message


def test_the_moving_mean_finds_congestion_in_the_wrong_weeks():
    submit_s = np.arange(60 * 24 + 1) * 3600
    recorded_s = np.where(submit_s <= 30 * DAY_S, 8000, 12_000)
    fit = fidelity_of(schedule(submit_s, recorded_s, 20_000 - recorded_s), site_given=True)
    moving = fit.moving_mean
    assert (moving.window_s, moving.until_s) == (14 * DAY_S, [day * DAY_S for day in range(14, 61)])
    assert [moving.recorded_s[day - 14] for day in (30, 37, 44)] == [8000, 10_000, 12_000]
    assert fit.verdict == "rough" and "14-day mean wait is off" in fit.message


def test_an_idle_machine_one_job_and_a_log_without_waits():
    idle = fidelity_of(schedule(np.arange(50) * 1e7, 0, 2), site_given=True)
    assert (idle.verdict, idle.mean_wait_ratio, idle.order_agreement) == ("close", None, None)
    one = schedule([5], [30], [30])
    json.dumps([asdict(idle), asdict(fidelity_of(one))], allow_nan=False)
    unknown = replace(one, workload=replace(one.workload, jobs=one.workload.jobs.assign(wait_s=np.nan)))
    fit = fidelity_of(unknown, site_given=True)
    assert (fit.verdict, fit.forecast) == ("unknown", False)
