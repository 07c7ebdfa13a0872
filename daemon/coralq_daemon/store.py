"""The site's jobs in SQLite. A commit is on the disk before it returns.

The file's `user_version` is its format. A later format must come with a migration from each earlier one.
"""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from coralq_common.errors import CoralQError
from coralq_workloads.estimator import Job

FILE = "coralq.sqlite3"
FORMAT_VERSION = 1
SCORED_JOBS = 10_000
_IDS_PER_QUERY = 500
_APPLICATION_ID = int.from_bytes(b"CorQ")
_JOB = ", ".join(Job._fields[:8])
_JOB_COLUMNS = """
    job_id TEXT NOT NULL, user TEXT NOT NULL, submit_s REAL NOT NULL, request_s REAL NOT NULL,
    processors INTEGER NOT NULL, name TEXT NOT NULL, account TEXT NOT NULL, queue TEXT NOT NULL
"""
# `ended` is laid out by user, so that a user's history is a few neighbouring pages.
_SCHEMA = f"""
BEGIN;
CREATE TABLE ended (
    {_JOB_COLUMNS}, end_s REAL NOT NULL, runtime_s REAL NOT NULL, state TEXT NOT NULL,
    PRIMARY KEY (user, end_s, job_id)
) WITHOUT ROWID;
CREATE INDEX ended_by_id ON ended (job_id);
CREATE INDEX ended_by_time ON ended (end_s);
CREATE TABLE active (
    {_JOB_COLUMNS}, heard_s REAL NOT NULL, start_s REAL, estimate_s REAL, upper_s REAL, PRIMARY KEY (job_id)
) WITHOUT ROWID;
CREATE INDEX active_by_user ON active (user);
CREATE TABLE scores (
    id INTEGER PRIMARY KEY, estimate_s REAL NOT NULL, request_s REAL NOT NULL, runtime_s REAL NOT NULL
);
CREATE TABLE notes (key TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class StoreError(Exception):
    """A read or a write failed, and changed nothing."""


class Ended(NamedTuple):
    job: Job
    end_s: float
    runtime_s: float  # Zero for a job that never ran.
    state: str


@dataclass
class Active:
    job: Job
    heard_s: float  # When the daemon was last told of it, by its own clock.
    start_s: float | None = None
    estimate_s: float | None = None  # Both as of its submission.
    upper_s: float | None = None


class Score(NamedTuple):
    estimate_s: float
    request_s: float
    runtime_s: float


class Counts(NamedTuple):
    """Kept beside the tables, because counting millions of rows would slow every start."""

    ended: int = 0
    ran: int = 0
    active: int = 0


@dataclass
class Changes:
    active: Mapping[str, Active | None] = field(default_factory=dict)  # None removes the job.
    ended: list[Ended] = field(default_factory=list)
    expired: list[Ended] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    notes: Mapping[str, Any] = field(default_factory=dict)


class Reader:
    """One connection, for one thread at a time. It sees what is committed, and never waits for a write."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self.path = connection, path

    def note(self, key: str) -> Any:
        rows = self._rows("SELECT json FROM notes WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def active_among(self, job_ids: Sequence[str]) -> list[Active]:
        return [active for among, ids in _among(job_ids) for active in self._active(among, *ids)]

    def active_of(self, user: str) -> list[Active]:
        return self._active("user = ?", user)

    def active_ids(self) -> list[str]:
        return [job_id for (job_id,) in self._rows("SELECT job_id FROM active")]

    def unheard_since(self, time_s: float) -> list[str]:
        """The active jobs that should have ended by `time_s`, had they started when last heard of."""
        rows = self._rows("SELECT job_id FROM active WHERE heard_s + request_s < ?", time_s)
        return [job_id for (job_id,) in rows]

    def ends_among(self, job_ids: Sequence[str]) -> list[Ended]:
        return [ended for among, ids in _among(job_ids) for ended in self._ended(among, *ids)]

    def latest(self, count: int, user: str | None = None) -> list[Ended]:
        """The last `count` jobs that ran, and any that ended in the same instant as the first of them."""
        ran, who = ("runtime_s > 0", []) if user is None else ("runtime_s > 0 AND user = ?", [user])
        edge = f"SELECT end_s FROM ended WHERE {ran} ORDER BY end_s DESC LIMIT 1 OFFSET ?"
        return self._ended(f"{ran} AND end_s >= coalesce(({edge}), 0) ORDER BY end_s", *who, *who, count - 1)

    def oldest(self, count: int, before_s: float = float("inf")) -> list[Ended]:
        return self._ended("end_s < ? ORDER BY end_s LIMIT ?", before_s, count)

    def scores(self) -> list[Score]:
        return [
            Score(*row)
            for row in self._rows("SELECT estimate_s, request_s, runtime_s FROM scores ORDER BY id")
        ]

    def _active(self, condition: str, *parameters: object) -> list[Active]:
        query = f"SELECT {_JOB}, heard_s, start_s, estimate_s, upper_s FROM active WHERE {condition}"
        return [Active(Job(*row[:-4]), *row[-4:]) for row in self._rows(query, *parameters)]

    def _ended(self, condition: str, *parameters: object) -> list[Ended]:
        query = f"SELECT {_JOB}, end_s, runtime_s, state FROM ended WHERE {condition}"
        return [Ended(Job(*row[:-3]), *row[-3:]) for row in self._rows(query, *parameters)]

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: cannot read it: {error}. Check the disk.") from error


def _among(job_ids: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Conditions that select these ids, each with its parameters, of which SQLite takes only so many."""
    for first in range(0, len(job_ids), _IDS_PER_QUERY):
        ids = job_ids[first : first + _IDS_PER_QUERY]
        yield f"job_id IN ({', '.join('?' * len(ids))})", ids


class Store(Reader):
    """The connection that writes. `reader` is a second one."""

    def __init__(self, connection: sqlite3.Connection, reader: Reader) -> None:
        super().__init__(connection, reader.path)
        self.reader = reader
        self.counts = Counts(*self.note("counts") or ())

    def commit(self, changes: Changes) -> None:
        """Make all of `changes`, or none."""
        try:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                counts = self._write(changes)
        except sqlite3.Error as error:
            raise StoreError(
                f"{self.path}: cannot write to it: {error}. Nothing was recorded. "
                "Free some space on that disk, and send the events again."
            ) from error
        self.counts = counts

    def _write(self, changes: Changes) -> Counts:
        active = [
            (*a.job[:8], a.heard_s, a.start_s, a.estimate_s, a.upper_s) for a in changes.active.values() if a
        ]
        removed = self._many("DELETE FROM active WHERE job_id = ?", ([job_id] for job_id in changes.active))
        self._many(f"INSERT INTO active VALUES ({', '.join('?' * 12)})", active)
        self._many(
            f"INSERT INTO ended VALUES ({', '.join('?' * 11)})",
            ((*j[:8], *rest) for j, *rest in changes.ended),
        )
        self._many(
            "DELETE FROM ended WHERE user = ? AND end_s = ? AND job_id = ?",
            ((job.user, end_s, job.job_id) for job, end_s, *_ in changes.expired),
        )
        if changes.scores:
            self._many("INSERT INTO scores VALUES (NULL, ?, ?, ?)", changes.scores)
            self._many("DELETE FROM scores WHERE id <= (SELECT max(id) FROM scores) - ?", [[SCORED_JOBS]])
        counts = Counts(
            self.counts.ended + len(changes.ended) - len(changes.expired),
            self.counts.ran + _ran(changes.ended) - _ran(changes.expired),
            self.counts.active + len(active) - removed,
        )
        notes = {**changes.notes, "counts": counts}
        self._many(
            "REPLACE INTO notes VALUES (?, ?)", ((key, json.dumps(note)) for key, note in notes.items())
        )
        return counts

    def _many(self, statement: str, rows: Iterable[Any]) -> int:
        return self._connection.executemany(statement, rows).rowcount


def _ran(jobs: Iterable[Ended]) -> int:
    return sum(ended.runtime_s > 0 for ended in jobs)


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    """Open or create the store in `folder`, which this process then has to itself."""
    path = folder / FILE
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The kernel frees it, however the process ends.
            if not path.exists():
                path.touch(mode=0o600)
            try:
                store = _connect(path, "unix", stack)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                    raise
                store = _connect(path, "unix-excl", stack)  # A full disk: keep the log's index in memory.
        except BlockingIOError:
            raise CoralQError(
                f"{folder}: another daemon uses this state. Stop it, or choose another folder."
            ) from None
        except OSError as error:
            raise CoralQError(
                f"{folder}: cannot keep state there: {error.strerror}. Choose another folder."
            ) from error
        except (sqlite3.Error, StoreError) as error:
            raise CoralQError(
                f"{path}: cannot open it: {error}. Check the disk's space; "
                "if the file is damaged, restore it, or move it away to start afresh."
            ) from error
        yield store


def _connect(path: Path, file_system: str, stack: ExitStack) -> Store:
    with ExitStack() as attempt:

        def connect() -> sqlite3.Connection:
            uri = f"{path.absolute().as_uri()}?vfs={file_system}"
            connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
            attempt.callback(connection.close)
            return connection

        writer = connect()
        query = (
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        application, version, tables = writer.execute(query).fetchone()
        if tables and application != _APPLICATION_ID:
            raise CoralQError(f"{path}: this database is not CoralQ's. Choose another folder.")
        if tables and version != FORMAT_VERSION:
            raise CoralQError(
                f"{path}: its format is version {version}, and this CoralQ reads {FORMAT_VERSION}. "
                "Upgrade CoralQ."
            )
        for setting in ("journal_mode = WAL", "synchronous = FULL", "journal_size_limit = 67108864"):
            writer.execute(f"PRAGMA {setting}")
        writer.execute("PRAGMA cache_size = -16384")  # KiB
        if not tables:
            writer.executescript(_SCHEMA)
        store = Store(writer, Reader(connect(), path))
        stack.push(attempt.pop_all())
        return store
