"""Marks that are kept in the state folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from controller_model import NOW, Controller, waiting
from coralq_common.errors import CoralQError
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.records import FILE, Records

MARK = Mark(100, 290, 60, factor=50, base=7)


def test_the_file_of_version_1_opens(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures/marks-v1.sqlite3", tmp_path / FILE)
    assert Records(tmp_path).mark_of(waiting(user_id=5)) == MARK


def test_a_mark_is_not_taken_for_a_later_job_with_the_same_id(tmp_path):
    Records(tmp_path).put_durably(waiting(user_id=5), MARK)
    jobs = [{"user_id": 6}, {"submit_time": NOW + 9}, {"submit_time": NOW + 9, "requeue_count": 1}]
    marks = [Records(tmp_path).mark_of(waiting(**{"user_id": 5} | fields)) for fields in jobs]
    assert marks == [None, None, MARK]


def test_tasks_inherit_the_mark_that_their_array_had_when_they_left_it(tmp_path):
    Records(tmp_path).put_durably(waiting(array_id=7, array_tasks_waiting="2-4"), MARK)
    queue = [waiting(7 + task, array_id=7, array_task_id=task) for task in (1, 2)]
    queue.append(waiting(array_id=7, array_tasks_waiting="3-4"))
    (records := Records(tmp_path)).follow(queue)
    assert [records.mark_of(job) for job in queue] == [None, MARK, MARK]
    records.put(queue[1], None)
    records.follow(queue)
    assert records.mark_of(queue[1]) is None
    records.follow([])
    records.save()
    assert Records(tmp_path).mark_of(queue[2]) is None


def test_marks_move_with_the_setting_and_advice_alone_writes_nothing(tmp_path):
    slurm = Controller(job := waiting(admin_comment="JS1:None"))
    slurm.edit("advisory", folder=tmp_path, comments=False)
    assert (slurm.updated, list(tmp_path.iterdir())) == ([], [])
    slurm.edit("soft-limit", folder=tmp_path)
    marked, job.state = job.admin_comment, "RUNNING"
    slurm.edit("soft-limit", folder=tmp_path, comments=False)
    assert (job.admin_comment, Records(tmp_path).mark_of(job)) == ("JS1:None", Mark.read(marked))
    slurm.edit("soft-limit", folder=tmp_path)
    assert (job.admin_comment, Records(tmp_path).soft_limits()) == (marked, {})


def test_without_a_disk_nothing_new_is_set_and_soft_limits_still_go(tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    slurm = Controller(old := waiting(1))
    slurm.edit("soft-limit", folder=tmp_path, comments=False)
    records = Records(tmp_path, False)
    monkeypatch.setattr("controller_model.Records", lambda *_: records)
    monkeypatch.setattr(sqlite3, "connect", full)
    slurm.by_id[2], old.deadline = (new := waiting(2)), NOW
    with pytest.raises(CoralQError, match="disk is full"):
        slurm.edit("soft-limit", folder=tmp_path, comments=False)
    assert (old.time_limit_min, new.time_limit_min, records.mark_of(new)) == (None, None, None)


@pytest.mark.parametrize("kind", ["empty", "noise", "later"])
def test_a_file_that_cannot_be_read_is_named_and_never_replaced(tmp_path, kind):
    (tmp_path / FILE).write_bytes(b"noise" * 1000 * (kind == "noise"))
    if kind == "later":
        with closing(sqlite3.connect(tmp_path / FILE)) as connection:
            connection.execute("PRAGMA user_version = 2")
    records = Records(tmp_path, False)
    assert ("Upgrade CoralQ" if kind == "later" else "cannot read it") in records.damage
    assert records.mark_of(waiting(admin_comment=str(MARK))) == MARK
    with pytest.raises(CoralQError, match=FILE):
        records.put_durably(waiting(), MARK)
