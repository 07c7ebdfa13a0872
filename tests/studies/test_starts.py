from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coralq_backfill_sim import replay
from coralq_backfill_sim.site.model import Node, Priority, Site
from coralq_common.errors import CoralQError
from coralq_studies import score_waits
from coralq_studies.starts.blend import ENTRY, Blend, Waits, censored_quantile
from coralq_studies.starts.features import features_of
from coralq_studies.starts.kernel import queue as columns
from coralq_studies.starts.ledger import JOB, Questions, scaled
from coralq_studies.starts.track_record import TrackRecord
from coralq_workloads import Workload, synthetic_log

FAIR = Priority(weight_fair_share=10_000, weight_age=1000)


def recorded(jobs):
    log = synthetic_log(jobs, processors=64, users=12, load=0.85)
    return log.jobs.assign(wait_s=replay(log, "easy").wait_s)


def with_another_future(jobs, row):
    """Each start and end after this submission moves, some jobs are cancelled, and later ones differ."""
    random, now_s = np.random.default_rng(1), jobs["submit_s"][row]
    jobs = pd.concat(
        [jobs, jobs[row + 1 :].assign(job_id=lambda each: "9" + each["job_id"])], ignore_index=True
    )
    start_s, later = jobs["submit_s"] + jobs["wait_s"], jobs.index > row
    waits, runs = start_s >= now_s, start_s + jobs["runtime_s"] > now_s
    jobs.loc[waits, "wait_s"] += random.integers(1, 9000, waits.sum())
    jobs.loc[runs, "runtime_s"] += random.integers(1, 9000, runs.sum())
    jobs.loc[runs, "state"] = "failed"
    jobs.loc[waits & (jobs.index % 5 == 0), ["runtime_s", "state"]] = 0.0, "cancelled"
    jobs.loc[waits, "priority"], jobs.loc[waits, "allocated_cpus"] = 77.0, 64
    jobs.loc[later, ["user", "request_s", "processors"]] = "newcomer", 1234.0, 64
    return jobs


@pytest.mark.parametrize(
    ("count", "site"),
    [
        (700, None),
        (70, Site(nodes=tuple(Node(f"n{n}", 16) for n in range(4)), priority=FAIR, counts_memory=False)),
    ],
    ids=["no site", "site"],
)
def test_nothing_after_a_submission_changes_its_forecast(count, site):
    jobs = recorded(count)
    late = jobs[count * 4 // 5 : count * 9 // 10]
    row = late["wait_s"].idxmax()
    before, after = (
        score_waits(Workload.from_table(table), site).forecasts.set_index("job_id")[["forecast_s", "upper_s"]]
        for table in (jobs, with_another_future(jobs, row))
    )
    common = before.index.intersection(after.index)
    earlier = common[common.isin(jobs["job_id"][: row + 1])]
    assert len(earlier) > count / 15 and before.loc[earlier, "forecast_s"].nunique() > 2
    pd.testing.assert_frame_equal(before.loc[earlier], after.loc[earlier])
    assert not before.loc[common].equals(after.loc[common])


def test_the_forecast_beats_the_rules_and_keeps_its_bound():
    scores = score_waits(Workload.from_table(recorded(2500))).waits
    rules = min(scores[name].log_error for name in ("last-wait", "no-wait", "plan-from-requests"))
    assert scores["forecast"].log_error < 0.9 * rules
    assert 0.8 < scores["forecast"].upper_coverage < 0.97


def test_a_log_without_waits_is_refused_and_a_single_job_is_not():
    log = synthetic_log(20)
    with pytest.raises(CoralQError, match="does not say when its jobs started"):
        score_waits(log)
    assert len(score_waits(replace(log, jobs=log.jobs.head(1).assign(wait_s=0.0))).forecasts) == 1


@pytest.mark.kernels
def test_rough_plans_backfill_and_follow_requests_estimates_or_usage():
    never = np.inf
    jobs = [  # Arrival, start, end, request, median, upper, size, user, partition
        (0, 0, 50, 100, 50, 50, 8, 0, 0),
        (60, 60, never, 5000, 1040, 1040, 6, 0, 0),
        (70, never, never, 3000, 500, 500, 8, 0, 0),
        (80, never, never, 2000, 200, 200, 2, 0, 0),
        (100, never, never, 9000, 2000, 2000, 4, 1, 0),
    ]
    ledger = np.array(jobs, JOB)
    waits_s = features_of(ledger, Questions.at(ledger, np.array([2, 3, 4]), 100.0))
    assert waits_s[:, columns.BY_REQUESTS].tolist() == [4960, 0, 7960]
    assert waits_s[:, columns.BY_ARRIVAL].tolist() == [1000, 0, 1500]
    assert waits_s[:, columns.BY_FAIR_SHARE].tolist() == [3000, 0, 1000]


def test_jobs_that_still_wait_raise_the_bound():
    values = np.arange(1.0, 101)
    assert censored_quantile(values, np.ones(100, bool), 0.895) == 90
    # Half of the shorter waits are not over, so they are likely to end among the longer ones.
    assert censored_quantile(values, (values > 50) | (values % 2 == 0), 0.5) > 60


@pytest.mark.parametrize("better", ["plan", "trees"])
def test_the_blend_moves_to_whichever_has_done_better(better):
    random, record = np.random.default_rng(0), np.zeros(1000, ENTRY)
    record["start_s"], record["end_s"] = np.exp(random.uniform(8, 11, 1000)), np.inf
    for name in ("plan", "trees"):
        record[name] = (scaled(record["start_s"]) + random.normal(0, 0.1 if name == better else 1, 1000))[
            :, None
        ]
    given = Blend.fit(record, 1e6).waits(record)
    assert np.abs(np.log(given.forecast_s / record["start_s"])).mean() < 0.15
    assert 0.87 < np.mean(record["start_s"] <= given.upper_s) < 0.98


def test_the_track_record_counts_late_jobs_and_survives_a_restart(tmp_path):
    record, ledger = TrackRecord(), np.zeros(3, JOB)
    record.add(
        ["on time", "late", "open", "lost"], np.zeros(4, ENTRY), Waits(np.full(4, 900), [2e3, 2e3, 9e3, 2e3])
    )
    record.save(tmp_path / "forecasts.npz")
    ledger["start_s"], ledger["end_s"] = [900, np.inf, np.inf], np.inf
    for path in (tmp_path / "forecasts.npz", Path(__file__).with_name("forecasts-v1.npz")):
        record = TrackRecord.load(path)
        record.settle(ledger, {"on time": 0, "late": 1, "open": 2})
        assert record.score(3600) == (2, (pytest.approx(np.log(4) / 2), 0.5, 0.5))


def test_a_damaged_or_newer_track_record_is_named(tmp_path):
    (tmp_path / "cut.npz").write_bytes(Path(__file__).with_name("forecasts-v1.npz").read_bytes()[:200])
    np.savez(tmp_path / "newer.npz", format_version=2)
    for name, cause in (("cut.npz", "damaged"), ("newer.npz", "version 2")):
        with pytest.raises(CoralQError, match=f"{name}.*{cause}"):
            TrackRecord.load(tmp_path / name)
