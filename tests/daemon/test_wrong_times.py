"""Jobs dated in the future, a clock that jumps, and removing jobs."""

import json
import math
import time

import pytest

from coralq_daemon.store import Selection
from coralq_proto import DaemonError
from coralq_workloads import Job
from daemon_fixtures import Daemon, folder  # noqa: F401
from site_fixtures import DAY_S, YEAR_S, end, history, recalled, send, site_in


@pytest.fixture
def clock(monkeypatch):
    """`jump` moves the wall clock alone, and `elapse` lets time pass."""
    wall, monotonic = time.time, time.monotonic

    class Clock:
        jumped_s = elapsed_s = 0

        def jump(self, seconds):
            self.jumped_s += seconds

        def elapse(self, seconds):
            self.elapsed_s += seconds

    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: wall() + clock.jumped_s + clock.elapsed_s)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + clock.elapsed_s)
    return clock


def tidy(site):
    while site.expire():
        pass
    site.forget_overdue()
    return site.status().finished_jobs, site.status().active_jobs


@pytest.mark.parametrize("kind", ["submitted", "started", "finished"])
def test_an_event_of_next_year_changes_no_estimate(tmp_path, kind):
    _, end_s, job, *_ = end("odd", "user0", time.time() + YEAR_S, 22)
    probes = [Job("", user, time.time(), 7200, 1) for user in ("user0", "new")]
    with site_in(tmp_path) as site:
        send(site, history())
        before = [site.estimate(probe) for probe in probes]
        assert send(site, [(kind, end_s, job, 22, "")]).future_events == 1
        assert [site.estimate(probe) for probe in probes] == before
    with site_in(tmp_path) as site:
        assert [site.estimate(probe) for probe in probes] == before
        assert site.status().future_jobs == 1
        assert "in the future" in site.problems()
        removed = site.remove(Selection(since_s=time.time() + DAY_S))
        assert (removed.ended_jobs + removed.active_jobs, site.status().future_jobs) == (1, 0)
        assert (tidy(site), site.problems()) == ((40, 0), "")


@pytest.mark.parametrize("kind", ["submitted", "started", "finished"])
def test_a_job_of_next_year_keeps_no_real_one_from_its_id(tmp_path, kind):
    now = time.time()
    _, end_s, odd, *_ = end("7", "ada", now + YEAR_S, 22)
    real = odd._replace(submit_s=now - 100)
    with site_in(tmp_path) as site:
        send(site, [(kind, end_s, odd, 22, "")])
        send(site, [("submitted", None, real, None, "")])
        send(site, [("submitted", None, odd, None, "")])
        send(site, [("started", now - 90, real, None, ""), ("finished", now, real, None, "")])
        assert recalled(site, "ada") == (1, pytest.approx(90))
        assert (site.status().scored_jobs, site.status().future_jobs) == (1, kind == "finished")


def test_jobs_dated_by_a_wrong_clock_are_set_aside_once_it_is_right(tmp_path, clock):
    with site_in(tmp_path) as site:
        send(site, history())
        clock.jump(YEAR_S)
        send(site, [end("odd", "user0", time.time(), 22)])
        assert recalled(site) == (41, 22)
        clock.jump(-YEAR_S)
        site.expire()
        assert (recalled(site), site.status().future_jobs) == ((40, 6000), 1)


def test_a_clock_that_is_behind_loses_no_job(tmp_path, clock):
    events = history()
    with site_in(tmp_path, retention={"age": "30d"}) as site:
        clock.jump(-10 * YEAR_S)
        send(site, [*events, ("submitted", None, events[-1][2]._replace(job_id="waits"), None, "")])
        assert "Check this machine's clock" in site.problems()
        clock.jump(10 * YEAR_S)
        assert (tidy(site), recalled(site), site.problems()) == ((40, 1), (40, 6000), "")


@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_two_years_ahead_deletes_nothing(tmp_path, clock, restart):
    with site_in(tmp_path, retention={"age": "365d"}) as site:
        send(site, [*history(), ("submitted", None, Job("waits", "ada", time.time(), 600, 1), None, "")])
        clock.jump(2 * YEAR_S)
        send(site, [end("meanwhile", "ada", time.time(), 5)])
        if not restart:
            clock.elapse(DAY_S)
            assert tidy(site) == (41, 1)
    with site_in(tmp_path, retention={"age": "365d"}) as site:
        assert tidy(site) == (41, 1)
        assert "over a week ahead" in site.problems()
        clock.jump(-2 * YEAR_S)
        assert tidy(site) == (41, 1)
        assert "over a week ahead" not in site.problems()


def test_retention_goes_on_with_time_and_catches_up_after_a_stop(tmp_path, clock):
    with site_in(tmp_path, retention={"age": "50d"}) as site:
        send(site, history(jobs=60, apart_s=DAY_S))
        clock.elapse(DAY_S / 2)
        assert tidy(site) == (50, 0)
        clock.elapse(2 * DAY_S)
        assert tidy(site) == (48, 0)
    clock.jump(3 * DAY_S)
    with site_in(tmp_path, retention={"age": "50d"}) as site:
        assert (tidy(site), site.problems()) == ((48, 0), "")
        clock.elapse(4 * DAY_S)
        assert tidy(site) == (41, 0)
    clock.jump(20 * DAY_S)
    with site_in(tmp_path, retention={"age": "50d"}) as site:
        assert tidy(site) == (41, 0)
        assert "remove-jobs --until" in site.problems()
        site.remove(Selection(before_s=time.time() - 50 * DAY_S))
        clock.elapse(DAY_S)
        assert (tidy(site), site.problems()) == ((20, 0), "")


def test_removing_jobs_in_several_commits(tmp_path, monkeypatch):
    monkeypatch.setattr("coralq_daemon.site.JOBS_PER_COMMIT", 10)
    events = history(3)
    with site_in(tmp_path) as site:
        send(site, events)
        assert site.remove(Selection(user="user1")).ended_jobs == 40
        assert site.remove(Selection(since_s=events[10][1], before_s=events[25][1])).ended_jobs == 30
        assert [recalled(site, f"user{number}")[0] for number in range(3)] == [25, 0, 25]
    with site_in(tmp_path) as site:
        assert tidy(site) == (50, 0)


def test_an_administrator_removes_a_users_or_a_periods_jobs(folder, coralq):  # noqa: F811
    def remove(*flags, expect=0):
        done = coralq("remove-jobs", *flags, "--server", daemon.address, "--json", expect=expect, input="")
        return done.stderr if expect else list(json.loads(done.stdout).values())

    with Daemon(folder, public_listen=f"unix:{folder}/public.sock") as daemon:
        daemon.client.report([*history(2), end("odd", "user0", time.time() + YEAR_S, 22)])
        daemon.client.submitted(Job("waits", "user1", time.time(), 600, 1))
        (problem,) = daemon.client.status().problems
        assert remove(*problem.split("`")[1].split()[2:], "--yes") == [1, 0, True]
        assert remove("--user", "user1", "--dry-run") == [40, 1, False]
        assert "Add --yes" in remove("--user", "user1", expect=2)
        assert "write it like" in remove("--until", "31/01/24", "--yes", expect=2)
        for wrong in ({}, {"before_s": math.inf}, {"since_s": math.nan}, {"since_s": 5, "before_s": 5}):
            with pytest.raises(DaemonError, match="INVALID_ARGUMENT"):
                daemon.client.remove_jobs(**wrong)
        public = type(daemon.client)(daemon.serving["public"])
        with public, pytest.raises(DaemonError, match="trusted"):
            public.remove_jobs(user="user1")
        assert remove("--user", "user1", "--yes") == [40, 1, True]
        status = daemon.client.status()
        assert (status.finished_jobs, status.active_jobs, status.problems) == (40, 0, [])
        assert daemon.logged("jobs_removed")[-1]["user"] == "user1"
