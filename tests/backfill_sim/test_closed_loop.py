import csv
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_backfill_sim import POLICIES, replay
from coralq_backfill_sim.jitter import JITTER_S, jittered
from coralq_predictor import Dcoral, LastSimilar, LastTwo, MaxRatio, Model
from coralq_workloads import CoralQError, Estimate, Estimator, synthetic_log
from job_strategies import workloads

MODEL = Model()


class Listener(Estimator):
    def __init__(self):
        self.heard = []

    def estimate(self, job):
        return Estimate.point(job.request_s / 3)

    def submitted(self, job):
        self.heard.append((job.submit_s, "submitted", job.job_id))

    def started(self, job, time_s):
        self.heard.append((time_s, "started", job.job_id))

    def finished(self, job, time_s, runtime_s, state=""):
        self.heard.append((time_s, "finished", job.job_id))


@pytest.mark.parametrize("policy", POLICIES)
def test_the_estimator_hears_the_simulated_timeline_and_its_answers_are_used(policy):
    workload, listener = synthetic_log(2500, load=0.8), Listener()
    schedule = replay(workload, policy, listener)
    times = {"submitted": workload.jobs["submit_s"], "started": schedule.start_s, "finished": schedule.end_s}
    ids = workload.jobs["job_id"]
    expected = [(time, kind, job) for kind in times for time, job in zip(times[kind], ids, strict=True)]
    assert sorted(listener.heard) == sorted(expected)
    assert listener.heard == sorted(listener.heard, key=lambda event: event[0])
    assert (schedule.start_s == replay(workload, policy, workload.jobs["request_s"] / 3).start_s).all()


@pytest.mark.parametrize("make", [LastTwo, LastSimilar, MaxRatio, lambda: Dcoral(MODEL)])
@settings(max_examples=40)
@given(workloads, st.sampled_from(POLICIES), st.data())
def test_changing_a_job_that_has_not_ended_changes_no_earlier_estimate(make, workload, policy, data):
    row = data.draw(st.integers(0, len(workload) - 1))
    jobs = workload.jobs.copy()
    jobs.loc[row, ["runtime_s", "state"]] = data.draw(st.sampled_from([2.0, 200.0, 3000.0])), "cancelled"
    before = replay(workload, policy, make(), window_s=500)
    after = replay(replace(workload, jobs=jobs), policy, make(), window_s=500)
    earlier = jobs["submit_s"] < min(before.end_s[row], after.end_s[row])
    assert before.estimate_s[earlier].tolist() == after.estimate_s[earlier].tolist()


def test_planners_take_the_upper_bound_and_boost_the_rank():
    class Spread(Estimator):
        def estimate(self, job):
            return Estimate(1, upper_s=job.request_s / 2, rank_s=job.processors * 4)

    workload = synthetic_log(800)
    for policy, values in (
        ("easy", workload.jobs["request_s"] / 2),
        ("boost", workload.jobs["processors"] * 4),
    ):
        assert (replay(workload, policy, Spread()).start_s == replay(workload, policy, values).start_s).all()


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"processors": None}, {}, "size is unknown"),
        ({"processors": 1}, {}, "exceeds the machine"),
        ({}, {"policy": "lifo"}, "Choose from fcfs"),
        ({}, {"overrun": "kill"}, "Choose from jump"),
        ({}, {"policy": "boost", "window_s": -1}, "window"),
        ({}, {"estimator": [1, 2]}, "2 estimates"),
        ({}, {"estimator": np.full(50, np.nan)}, "not a number"),
    ],
)
def test_bad_arguments_are_named(changes, arguments, message):
    with pytest.raises(CoralQError, match=message):
        replay(replace(synthetic_log(50), **changes), **arguments)


def test_a_replay_reads_only_what_its_policy_needs():
    class Sparing:
        def process(self, events):
            return (
                SimpleNamespace(upper_s=each.job.request_s) for each in events if each.kind == "submitted"
            )

    workload = synthetic_log(200)
    assert (replay(workload, "easy", Sparing()).start_s == replay(workload).start_s).all()


@pytest.mark.parametrize("column", ["runtime_s", "request_s"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_a_table_that_was_edited_into_nonsense_is_refused(column, value):
    workload = synthetic_log(60)
    workload.jobs.loc[50, column] = value
    with pytest.raises(CoralQError, match=f"no usable {column}"):
        replay(workload)


def test_progress_rises_to_the_whole_log():
    calls = []
    replay(synthetic_log(1000), "easy", LastTwo(), progress=lambda *call: calls.append(call))
    assert len(calls) > 2 and calls == sorted(calls) and calls[-1] == (1000, 1000)


def test_the_csv_holds_the_schedule_and_keeps_text_as_text(tmp_path):
    workload = synthetic_log(30)
    schedule = replay(replace(workload, jobs=workload.jobs.assign(user='=cmd("a,b")')))
    schedule.to_csv(tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [float(row["start_s"]) for row in rows] == schedule.start_s.tolist()
    assert rows[0]["user"] == """'=cmd("a,b")"""


def test_jitter_only_nudges_submissions():
    workload = synthetic_log(200)
    moved = jittered(workload, 1).jobs
    delay = moved.set_index("job_id")["submit_s"] - workload.jobs.set_index("job_id")["submit_s"]
    assert delay.between(0, JITTER_S).all() and delay.nunique() > 10
    assert moved["submit_s"].is_monotonic_increasing
    assert moved.equals(jittered(workload, 1).jobs)
