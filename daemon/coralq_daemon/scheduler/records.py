"""Where each job's mark is kept: in its `admin_comment`, or in a file in the daemon's state folder.

The file is SQLite, and its `user_version` is its format. It is apart from the history, so that `coralq undo`
can write it beside a daemon that is paused, dead or has a damaged store.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path
from coralq_daemon.scheduler.marks import Mark
from coralq_slurm import Job, controller

FILE = "marks.sqlite3"
FORMAT_VERSION = 1
_SCHEMA = f"""
CREATE TABLE marks (
    job_id INTEGER PRIMARY KEY, user_id INTEGER, submit_s INTEGER, tasks TEXT, mark TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
"""


class _Row(NamedTuple):
    user_id: int | None
    submit_s: int | None
    tasks: str | None  # Of an array: those that still waited in this record.
    mark: Mark

    def is_for(self, job: Job) -> bool:
        """Slurm reuses ids, and a requeue changes the time of submission."""
        return job.user_id == self.user_id and (job.submit_time == self.submit_s or bool(job.requeue_count))


class Records:
    """Marks are read from both places. With `in_comments` None, each stays in the place where it is.

    If the file cannot be read, `damage` says why, and the marks in comments still work.
    """

    def __init__(self, folder: Path | None, in_comments: bool | None = None) -> None:
        self._path, self._in_comments = folder and folder / FILE, in_comments
        self._rows: dict[int, _Row] = {}
        self._unsaved: set[int] = set()
        self.damage: str | None = None
        try:
            if self._path and self._path.exists():
                self._read(self._path)
        except (sqlite3.Error, OSError) as error:
            self.damage = (
                f"{self._path}: cannot read it: {error}. The changes that it records cannot be undone. "
                "Check its permissions; if it is damaged, move it away and restart the daemon."
            )

    def mark_of(self, job: Job) -> Mark | None:
        stored = self._stored(job)
        if stored and not self._in_comments:
            return stored
        return Mark.read(job.admin_comment) or stored

    def belongs_in_comment(self, job: Job) -> bool:
        return self._stored(job) is None if self._in_comments is None else self._in_comments

    def is_misplaced(self, job: Job) -> bool:
        if self._in_comments is None:
            return False
        return (self._stored(job) if self._in_comments else Mark.read(job.admin_comment)) is not None

    def soft_limits(self) -> dict[int, Mark]:
        """The marks in the file that have a `time_min`."""
        return {job_id: row.mark for job_id, row in self._rows.items() if row.mark.time_min}

    def follow(self, queue: Sequence[Job]) -> None:
        """As Slurm does with comments, copy an array's mark to its new tasks, and drop a lost job's."""
        if not self._rows:
            return
        waited: dict[int, set[int]] = {}
        for job in queue:
            array = self._rows.get(job.array_id or 0)
            if array and array.tasks and job.id not in self._rows and array.is_for(job):
                if job.array_id not in waited:
                    waited[job.array_id or 0] = set(controller.task_numbers(array.tasks))
                if job.array_task_id in waited[job.array_id or 0]:
                    self.put(job, array.mark)
        present = {job.id: job for job in queue if self._stored(job)}
        for job_id, row in list(self._rows.items()):
            if job_id in present:
                self.put(present[job_id], row.mark)
            else:
                del self._rows[job_id]
                self._unsaved.add(job_id)

    def put(self, job: Job, mark: Mark | None) -> None:
        """Set the job's mark in the file, or with None remove it. `save` makes that durable."""
        row = None if mark is None else _Row(job.user_id, job.submit_time, job.array_tasks_waiting, mark)
        if row == self._rows.get(job.id):
            return
        self._unsaved.add(job.id)
        if row is None:
            del self._rows[job.id]
        else:
            self._rows[job.id] = row

    def put_durably(self, job: Job, mark: Mark | None) -> None:
        before = self._stored(job)
        self.put(job, mark)
        try:
            self.save()
        except CoralQError:
            self.put(job, before)
            raise

    def save(self) -> None:
        if not self._unsaved or not self._path:
            return
        if self.damage:
            raise CoralQError(self.damage)
        rows = [(i, *row[:-1], str(row.mark)) for i in self._unsaved if (row := self._rows.get(i))]
        try:
            if not self._path.exists():
                with atomic_path(self._path) as scratch, closing(sqlite3.connect(scratch)) as connection:
                    connection.executescript(_SCHEMA)
            with closing(sqlite3.connect(self._path)) as connection, connection:
                connection.executemany("DELETE FROM marks WHERE job_id = ?", ([i] for i in self._unsaved))
                connection.executemany("INSERT INTO marks VALUES (?, ?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            raise CoralQError(
                f"{self._path}: cannot write to it: {error}. Check the disk's space."
            ) from error
        self._unsaved.clear()

    def _stored(self, job: Job) -> Mark | None:
        row = self._rows.get(job.id)
        return row.mark if row and row.is_for(job) else None

    def _read(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                self.damage = (
                    f"{path}: its format is version {version}, and this CoralQ reads {FORMAT_VERSION}. "
                    "Upgrade CoralQ."
                )
                return
            rows = connection.execute("SELECT job_id, user_id, submit_s, tasks, mark FROM marks").fetchall()
        self._rows = {
            job_id: _Row(user_id, submit_s, tasks, Mark.read(text) or Mark())
            for job_id, user_id, submit_s, tasks, text in rows
        }
