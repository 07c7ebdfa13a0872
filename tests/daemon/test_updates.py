"""What is written to Slurm's jobs, in which order, and what remains when an update fails half way."""

import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller_model import CLUSTER, NOW, WITHOUT_THE_OPTION, Controller, waiting
from coralq_daemon.logs import Problems
from coralq_daemon.scheduler import slurm_follower, slurm_jobs
from coralq_daemon.scheduler.control import Control
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import Cluster
from coralq_daemon.settings import Settings
from coralq_slurm import RPCError

MODES = ["advisory", "priority", "soft-limit"]
SOFT = "coralq[estimate_s=100 upper_s=290 limit_min=60 time_min=5]"


def limited(job_id=7, **fields):
    return waiting(job_id, **{"admin_comment": SOFT, "time_limit_min": 5} | fields)


def follow(slurm, monkeypatch, **settings):
    def queue(budget):
        slurm.budget = budget
        return slurm

    monkeypatch.setattr(slurm_follower, "SlurmQueue", queue)
    settings, problems = Settings(scheduler="slurm", **settings), Problems()
    control = Control(settings, problems)
    core = SimpleNamespace(
        settings=settings,
        problems=problems,
        control=control,
        site=MagicMock(),
        losses=MagicMock(),
        forecasts=MagicMock(),
    )
    return slurm_follower.QueueFollower(core), core


def time_out(*_, **__):
    raise RPCError(1, "scontrol failed: Socket timed out on send/recv operation")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, None),
        ({"partition": "short"}, None),
        ({"partition": "serviced"}, None),
        ({"time_limit": 1440, "admin_comment": "coralq[limit_min=1440]"}, None),
        ({"time_limit": 1440}, "no-limit"),
        ({"array_id": 7, "array_tasks_waiting": "1-4"}, "array"),
        ({"array_id": 5, "array_task_id": 0}, "array"),
        ({"job_id": 2**26 + 7}, "federated"),
        ({"prefer": "fast"}, "prefer"),
        ({"heterogeneous_id": 7, "heterogeneous_offset": 0}, "heterogeneous"),
        ({"time_limit_min": 30}, "own-time-min"),
        ({"deadline": NOW + 600}, "deadline"),
        ({"time_limit": 61, "partition": "main,short"}, "above-max-time"),
        ({"time_limit": 270, "partition": "serviced"}, "reservation"),
        ({"state_reason": "QOSMaxWallDurationPerJobLimit"}, "above-max-time"),
        ({"state_reason": "AssocMaxCpuMinutesPerJobLimit"}, "tres-minutes"),
        ({"reservation": "course"}, "reservation"),
        ({"time_limit": 5}, "no-gain"),
    ],
)
def test_which_jobs_get_a_soft_limit(fields, reason):
    slurm = Controller(job := waiting(**fields))
    slurm.edit("soft-limit", rounds=3)
    assert Mark.read(job.admin_comment).skipped == reason
    assert job.time_limit_min == (fields.get("time_limit_min") if reason else 5)
    assert len(slurm.updated) == 1


@given(
    steps=st.lists(
        st.fixed_dictionaries(
            {
                "mode": st.sampled_from([*MODES, "undo"]),
                "limit": st.none() | st.integers(6, 2000),
                "rounds": st.integers(1, 3),
                "mishap": st.sampled_from([None, "inactive", "hidden", "starts", "dies", "dies later"]),
                "in_file": st.booleans(),
            }
        ),
        max_size=6,
    ),
    comment=st.sampled_from([None, "ours", '{"a": [1]}']),
    factor=st.integers(-1000, 1000),
    time_min=st.sampled_from([None, 1, 5]),
)
def test_undo_restores_a_job_whatever_failed_on_the_way(steps, comment, factor, time_min):
    slurm = Controller(job := waiting(admin_comment=comment, time_limit_min=time_min), factor=factor)
    with tempfile.TemporaryDirectory() as folder:
        for step in steps:
            mishap, calls = step["mishap"], len(slurm.updated)

            def before_update(job, _, mishap=mishap, calls=calls):
                job.state = "RUNNING" if mishap == "starts" else job.state
                if len(slurm.updated) - calls == {"dies": 1, "dies later": 2}.get(mishap):
                    time_out()

            job.state, job.time_limit = "PENDING", step["limit"] or job.time_limit
            slurm.inactive, slurm.hidden = mishap == "inactive", {7} if mishap == "hidden" else set()
            slurm.before_update = before_update
            with suppress(RPCError):
                slurm.edit(step["mode"], step["rounds"], folder=Path(folder), comments=not step["in_file"])
        job.state, slurm.inactive, slurm.before_update = "PENDING", False, lambda *_: None
        slurm.edit("undo", rounds=3, folder=Path(folder))
        assert (job.admin_comment, job.time_limit_min, slurm.factors[7]) == (comment, time_min, factor)
        assert not slurm.edit("undo", folder=Path(folder)).changed


@pytest.mark.parametrize("before", MODES)
@pytest.mark.parametrize("mode", MODES)
def test_a_job_settles_after_a_change_of_mode_and_limit(before, mode):
    slurm = Controller(job := waiting(), factor=3)
    slurm.edit(before)
    job.time_limit = 90
    slurm.edit(mode, rounds=2)
    assert not slurm.edit(mode).changed
    assert Mark.read(job.admin_comment).limit_min == 90
    assert (slurm.factors[7] > 3, job.time_limit_min == 5) == (mode == "priority", mode == "soft-limit")


def test_values_that_someone_changed_since_are_left_alone():
    job = waiting(admin_comment="coralq[limit_min=60 factor=50 base=1 time_min=5]", time_limit_min=9)
    (slurm := Controller(job, factor=999)).edit("undo")
    assert (job.admin_comment, job.time_limit_min, slurm.factors[7]) == (None, 9, 999)


def test_a_hidden_site_factor_is_not_overwritten():
    slurm = Controller(job := waiting(), factor=7)
    slurm.hidden = {7}
    slurm.edit("priority", rounds=2)
    assert (Mark.read(job.admin_comment).factor, slurm.factors[7], slurm.updated) == (None, 7, [7])


def test_a_factor_that_slurm_refused_is_written_later():
    slurm = Controller(job := waiting())
    slurm.before_update = lambda *_: setattr(slurm, "inactive", len(slurm.updated) == 1)
    slurm.edit("priority", rounds=3)
    assert (slurm.factors[7], slurm.updated) == (Mark.read(job.admin_comment).factor, [7, 7])


@pytest.mark.parametrize("mode", [*MODES, "undo"])
@pytest.mark.parametrize(
    ("fields", "cluster", "limit"),
    [
        ({"time_limit": 5}, CLUSTER, 60),
        ({"time_limit": 5, "state": "RUNNING"}, CLUSTER, 60),
        ({"time_limit": 5, "state": "SUSPENDED"}, Cluster(), 60),
        ({"time_limit": 43, "state": "RUNNING"}, WITHOUT_THE_OPTION, 60),
        ({"time_limit": 43, "requeue_count": 1}, WITHOUT_THE_OPTION, 60),
        ({"time_limit": 43}, WITHOUT_THE_OPTION, 43),
        ({"time_limit": 43, "state": "RUNNING"}, CLUSTER, 43),
        ({"time_limit": 90, "state": "RUNNING"}, CLUSTER, 90),
        ({"time_limit": 5, "time_limit_min": None}, CLUSTER, 5),
    ],
)
def test_a_cut_limit_comes_back_and_a_persons_change_stays(mode, fields, cluster, limit):
    slurm = Controller(job := limited(**fields))
    outcome = slurm.edit(mode, rounds=3, cluster=cluster)
    assert (job.time_limit, outcome.restored) == (limit, ["7"] * (limit != fields["time_limit"]))
    assert (Mark.read(job.admin_comment) or Mark(limit_min=limit)).limit_min == limit


@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
def test_whoever_wants_exactly_the_soft_limit_gets_it_the_second_time(state):
    slurm = Controller(job := limited(state=state))
    for limit in (60, 5):
        job.time_limit = 5
        slurm.edit("soft-limit", rounds=3)
        assert job.time_limit == limit


def test_a_limit_that_is_cut_while_its_soft_limit_is_withdrawn_comes_back():
    slurm = Controller(job := limited(array_id=7, array_tasks_waiting="1-4"))
    slurm.before_update = lambda job, _: len(slurm.updated) == 1 and setattr(job, "time_limit", 5)
    slurm.edit("soft-limit", rounds=3)
    assert (job.time_limit, job.time_limit_min) == (60, None)


def test_a_soft_limit_that_will_not_go_is_reported():
    slurm = Controller(limited())
    slurm.before_update = lambda _, fields: fields.pop("time_limit_min")
    assert "stays as it was" in slurm.edit("undo", rounds=6).refused[7].message


def test_the_budget_goes_to_the_jobs_in_most_danger():
    jobs = [
        waiting(1, priority=9),
        limited(2, deadline=NOW, priority=1),
        limited(3, deadline=NOW, priority=2),
    ]
    slurm = Controller(*jobs, limited(4, time_limit=5, state="RUNNING"), updates=4)
    slurm.edit("soft-limit")
    assert slurm.updated == [4, 4, 3, 2]


def test_a_cut_limit_is_a_problem_and_is_not_learned_as_the_request(monkeypatch):
    slurm = Controller(limited(1, time_limit=5), limited(2, time_limit=5, state="TIMEOUT", run_time=300))
    monkeypatch.setattr(slurm_jobs, "load_cluster", lambda **_: CLUSTER)
    follower, core = follow(slurm, monkeypatch, mode="advisory")
    follower.one_pass()
    (events,) = core.site.report_many.call_args.args
    assert {(event.job.job_id, event.job.request_s) for event in events} == {("1", 3600), ("2", 3600)}
    assert "Killed at that limit: job 2. Restored: job 1." in core.problems.current()[0]


@pytest.mark.parametrize(("updates_time_out", "expected"), [(False, [50, 49, 48]), (True, [50])])
def test_a_controller_that_times_out_gets_no_flood(monkeypatch, updates_time_out, expected):
    slurm = Controller(*(limited(n, priority=n) for n in range(1, 51)))
    slurm.before_update = time_out if updates_time_out else slurm.before_update
    monkeypatch.setattr(slurm_jobs, "load_cluster", time_out)
    follower, core = follow(slurm, monkeypatch, mode="soft-limit", follow={"updates_per_pass": 3})
    with pytest.raises(RPCError, match="timed out"):
        follower.one_pass()
    assert slurm.updated == expected
    assert not any("SlurmUser" in problem for problem in core.problems.current())
