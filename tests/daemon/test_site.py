"""The history and its store, in process."""

import random
import shutil
import sqlite3
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from coralq_daemon.logs import Problems
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.store import FILE, Selection, StoreError, open_store
from coralq_daemon.wire import InvalidField, OverLimit
from coralq_predictor import Dcoral, Model, history
from coralq_proto import Job as Told
from coralq_proto.messages import add_events
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads import CoralQError, Job, synthetic_log
from coralq_workloads.timeline import recorded_events

MODEL = Model()
EVENTS = [event for batch in recorded_events(synthetic_log(400, users=6)) for event in batch][:-30]
PROBES = [event.job._replace(submit_s=EVENTS[-1].time_s) for event in EVENTS[::40]]


@contextmanager
def opened(folder, **settings):
    with open_store(folder) as store:
        yield Site(MODEL, store, Settings(**settings), Problems())


@pytest.fixture
def site(tmp_path):
    with opened(tmp_path) as site:
        yield site


def tell(site, events, size=50):
    request = pb.ReportRequest()
    add_events(request.events, events)
    return sum(site.report(request.events[at : at + size]) for at in range(0, len(events), size))


def answers(estimator):
    return [estimator.estimate(job).upper_s for job in PROBES]


def counts(site):
    status = site.status()
    return status.finished_jobs, status.active_jobs


def steady_status(site):
    status = site.status()
    status.ClearField("model_uptime_s")
    return status


def life(job, start_s, end_s):
    end = ("finished", end_s, job, end_s - start_s, "completed")
    return [("submitted", job.submit_s, job, None, ""), ("started", start_s, job, None, ""), end]


@pytest.mark.parametrize(("size", "jobs_in_memory"), [(1, 10**6), (10**4, 10**6), (37, 1)])
def test_it_answers_as_the_estimator_does_before_and_after_a_restart(tmp_path, size, jobs_in_memory):
    reference = Dcoral(MODEL)
    reference.process(EVENTS)
    for half in (EVENTS[:500], EVENTS[500:]):
        with opened(tmp_path, retention={"jobs_in_memory": jobs_in_memory}) as site:
            tell(site, half, size)
            before, status = answers(site), steady_status(site)
            assert len(site._estimator.users) == (1 if jobs_in_memory == 1 else 6)
    assert before == pytest.approx(answers(reference), rel=1e-4)
    with opened(tmp_path) as site:
        assert (answers(site), steady_status(site)) == (before, status)


def test_a_bulk_of_ends_teaches_what_they_do_one_by_one(tmp_path):
    events = [event for batch in recorded_events(synthetic_log(900, users=6)) for event in batch]
    submissions, ends = ([e for e in events if e.kind == kind] for kind in ("submitted", "finished"))
    learned = []
    for size in (100, len(ends)):
        with opened(tmp_path / str(size)) as site:
            tell(site, submissions[:200])
        with opened(tmp_path / str(size)) as site:
            site.estimate(ends[0].job)  # One user is in memory, and the others are not.
            tell(site, ends, size)
            probes = [event.job._replace(submit_s=ends[-1].time_s) for event in ends[::40]]
            learned.append(([site.estimate(job) for job in probes], steady_status(site)))
    assert learned[0] == learned[1]


def test_a_restart_recalls_the_same_jobs_when_a_user_has_more_than_fit(tmp_path):
    jobs = [Job(str(n), "busy", n, 3600, 1) for n in range(history.USER_MEMORY + 200)]
    ends = [("finished", 10_000 + n // 7, job, 1 + n % 900, "") for n, job in enumerate(jobs)]
    with opened(tmp_path) as site:
        tell(site, random.Random(0).sample(ends, len(ends)), 500)
        before = site.estimate(jobs[0])
    with opened(tmp_path) as site:
        assert site.estimate(jobs[0]) == before


@pytest.mark.parametrize("seed", range(3))
def test_repeats_and_order_do_not_matter(tmp_path, seed):
    with opened(tmp_path / "a") as ordered, opened(tmp_path / "b") as shuffled:
        new = tell(ordered, EVENTS)
        assert tell(shuffled, random.Random(seed).sample(EVENTS * 2, 2 * len(EVENTS))) == new
        assert counts(shuffled) == counts(ordered)
        for job in PROBES:  # The calibration and the leaning do depend on which end came after which answer.
            assert shuffled.distribution(job).quantile(0.5) == ordered.distribution(job).quantile(0.5)


def test_an_id_is_enough_for_a_known_job_and_a_retry_is_harmless(site):
    whole, bare = Told(job_id="7", user="ada", request_s=600, processors=2), Told(job_id="7")
    now = time.time()
    events = [("submitted", None, whole), ("started", now + 10, bare), ("finished", now + 100, bare)]
    for kind, time_s, job in [*events, *events, ("finished", None, whole), ("started", None, whole)]:
        tell(site, [(kind, time_s, job, None, "")])
    assert counts(site) == (1, 0)
    assert site.estimate(Job("", "ada", now, 600, 2)).similar_runtimes_s == (90,)


@pytest.mark.parametrize(("user", "submit_s"), [("ada", 5000), ("bob", 100)])
@pytest.mark.parametrize(
    "order", [(0, 1, 2, 3, 4, 5), (3, 4, 5, 0, 1, 2), (3, 0, 1, 2, 4, 5), (0, 3, 5, 2, 1, 4)]
)
def test_a_reused_id_is_another_job(site, user, submit_s, order):
    old, new = Job("7", "ada", 100, 600, 1), Job("7", user, submit_s, 600, 1)
    events = life(old, 110, 200) + life(new, submit_s + 20, submit_s + 300)
    assert tell(site, [events[at] for at in order] * 2, 1) == 2
    assert counts(site) == (2, 0)


def test_an_old_end_leaves_the_job_that_now_holds_its_id(site):
    old, new = Job("7", "ada", 100, 600, 1), Job("7", "ada", 5000, 600, 1)
    tell(site, [life(new, 5010, 5100)[0], life(old, 110, 200)[2]], 1)
    assert counts(site) == (1, 1)
    assert site._estimator.jobs_held("ada") == 2  # The old job, ended, and the new one.


def test_an_import_from_another_time_zone_is_not_counted_twice(site):
    job = Job("7", "ada", 100_000, 600, 1)
    shifted = job._replace(submit_s=job.submit_s + 5.5 * 3600)
    assert tell(site, life(job, 100_010, 100_100) + life(shifted, 119_810, 119_900)) == 1


def test_live_accuracy(site):
    job = Job("7", "ada", 100, 600, 1)
    estimate_s = site.estimate(job).estimate_s
    never_ran = ("finished", 300, job._replace(job_id="8"), 0, "cancelled")
    tell(site, [*life(job, 100, 500), never_ran])
    status = site.status()
    assert (status.finished_jobs, status.scored_jobs, status.request_mae_s) == (1, 1, 200)
    assert status.mae_s == pytest.approx(abs(estimate_s - 400))
    assert status.underestimated_share == (estimate_s < 400)


def test_one_invalid_event_spoils_its_whole_report(site):
    with pytest.raises(InvalidField):
        tell(site, [*EVENTS[:20], ("finished", 5, Told(job_id="unknown"), 1, "")])
    assert counts(site) == (0, 0)


def test_a_failed_commit_leaves_no_trace(tmp_path):
    with opened(tmp_path / "a") as site, opened(tmp_path / "b") as reference:
        tell(site, EVENTS[:500])
        before = answers(site), steady_status(site)
        site._store._connection.execute("PRAGMA query_only = ON")
        with pytest.raises(StoreError):
            tell(site, EVENTS[500:], 1000)
        assert (answers(site), steady_status(site)) == before
        site._store._connection.execute("PRAGMA query_only = OFF")
        tell(site, EVENTS[500:])
        tell(reference, EVENTS)
        assert answers(site) == answers(reference)


def test_retention_by_number_and_by_age(tmp_path):
    ends = [event for event in EVENTS if event.kind == "finished"]
    with opened(tmp_path / "a", retention={"jobs": 100}) as site, opened(tmp_path / "b") as reference:
        tell(site, ends)
        while site.expire():
            pass
        tell(reference, ends[-100:])
        assert counts(site) == (100, 0)
        assert answers(site) == answers(reference)
    with opened(tmp_path / "a", retention={"age": "1d"}) as site:
        now = time.time()
        tell(site, life(Job("new", "ada", now - 100, 600, 1), now - 90, now))
        site.expire()
        assert counts(site) == (1, 0)


def test_active_jobs_are_bounded_and_lost_ones_are_swept(tmp_path, monkeypatch):
    lives = [life(Job(str(number), "ada", 100, 600, 1), 110, 200) for number in range(4)]
    with opened(tmp_path, limits={"active_jobs": 2}) as site:
        tell(site, [lives[0][0], lives[1][0]])
        with pytest.raises(OverLimit):
            tell(site, lives[2][:1])
        tell(site, lives[3])
        site.forget_overdue()
        assert counts(site) == (1, 2)
        later, since_boot = time.time() + 61 * 86400, time.monotonic() + 61 * 86400
        monkeypatch.setattr(time, "time", lambda: later)
        site.forget_overdue()
        assert counts(site) == (1, 2)  # The clock has only jumped.
        monkeypatch.setattr(time, "monotonic", lambda: since_boot)
        site.forget_overdue()
        assert counts(site) == (1, 0)


def test_a_store_of_format_1_opens(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures/store-v1.sqlite3", tmp_path / FILE)
    with opened(tmp_path) as site:
        assert (*counts(site), site.status().scored_jobs) == (2, 1, 2)
        assert site.estimate(Job("", "ada", 2000, 600, 4)).similar_runtimes_s == (120, 90)
        assert tell(site, [("finished", 1500, Told(job_id="3"), None, "")]) == 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "Upgrade"),
        ("PRAGMA application_id = 1", "not CoralQ's"),
        (None, "damaged"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_and_left_as_it_is(tmp_path, statement, message):
    with opened(tmp_path):
        pass
    if statement:
        connection = sqlite3.connect(tmp_path / FILE)
        connection.execute(statement)
        connection.close()
    else:
        (tmp_path / FILE).write_bytes(b"not a database" * 100)
    before = (tmp_path / FILE).read_bytes()
    with pytest.raises(CoralQError, match=message), opened(tmp_path):
        pass
    assert (tmp_path / FILE).read_bytes() == before


def test_a_restart_reads_only_the_latest_of_an_arrays_tasks_and_answers_the_same(tmp_path):
    tasks = [Job(f"7_{number}", "ada", 1000 + number, 3600, 1) for number in range(1500)]
    asked = tasks[0]._replace(job_id="new", submit_s=4000)
    with opened(tmp_path) as site:
        tell(site, [("submitted", task.submit_s, task, None, "") for task in tasks], 500)
        tell(site, [("started", 2000 + task.submit_s, task, None, "") for task in tasks[:600]], 500)
        before = site.estimate(asked)
    with opened(tmp_path) as site:
        assert site.estimate(asked) == before
        assert site._estimator.jobs_held("ada") == 2 * history.ACTIVE_MEMORY


@pytest.mark.parametrize("events", [1, 3])
def test_a_users_track_record_goes_with_the_last_of_their_jobs(site, events):
    for user in ("ada", "bob"):
        tell(site, life(Job(user, user, 100, 600, 1), 110, 200)[:events])
    site.remove(Selection(user="ada"))
    assert list(site._store.track_records(["ada", "bob"])) == ["bob"]
