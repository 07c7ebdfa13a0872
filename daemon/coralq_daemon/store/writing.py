"""Changing the store. A commit is on the disk before it returns."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from coralq_daemon.store.health import Health
from coralq_daemon.store.reading import HistoryReader, Reader
from coralq_daemon.store.records import BASICS, NO_DETAILS, Changes, Counts, Ended, Score, StoreError
from coralq_daemon.store.schema import migrate
from coralq_workloads.estimator import Job
from coralq_workloads.store_format import FORMAT_VERSION, OUTCOME, version_of

SCORED_JOBS = 10_000
_outcome = attrgetter(*OUTCOME)


def _insertion(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _job_insertions(table: str, others: Sequence[str]) -> tuple[str, str]:
    """For a job without its details, and with them."""
    return _insertion(table, [*Job._fields[:BASICS], *others]), _insertion(table, [*Job._fields, *others])


_ADD_ACTIVE = _job_insertions("active", ["heard_s", *OUTCOME, "receipt"])
_ADD_ENDED = _job_insertions("ended", Ended._fields[1:])
_ADD_CLOSED = _job_insertions("ended", [*Ended._fields[1:], *OUTCOME])
_ADD_SCORE = _insertion("scores", Score._fields)
_DROP_USER = """
    DELETE FROM users WHERE user = ?1
    AND NOT EXISTS (SELECT 1 FROM ended WHERE user = ?1) AND NOT EXISTS (SELECT 1 FROM active WHERE user = ?1)
"""
_APPLY = """
    UPDATE {} SET site_factor = coalesce(?3, site_factor), soft_limit_s = coalesce(?4, soft_limit_s),
        rank_s = coalesce(?5, rank_s),
        first_site_factor = coalesce(first_site_factor, CASE WHEN ?3 OR ?5 THEN ?3 END),
        factor_changed_s = CASE WHEN ?3 != site_factor THEN ?6 ELSE factor_changed_s END
    WHERE job_id = ?1 AND abs(submit_s - ?2) < 1
    AND (site_factor, soft_limit_s, rank_s)
        IS NOT (coalesce(?3, site_factor), coalesce(?4, soft_limit_s), coalesce(?5, rank_s))
"""


class Store(Reader):
    """The connection that writes. `reader` is a second one, and `check_pages` has a third."""

    def __init__(self, connections: Sequence[sqlite3.Connection], health: Health) -> None:
        writer, reader, self._checker = connections
        super().__init__(writer, health)
        self.reader = HistoryReader(reader, health)
        self.version = version_of(writer, self.path)
        self.counts = Counts(*self.note("counts") or ())
        self._notes: dict[str, str] = {}  # As last written.
        self.refusal: str | None = None  # Why nothing may be written.

    def commit(self, changes: Changes) -> None:
        """Make all of `changes`, or none."""
        if self.refusal:
            raise StoreError(f"Nothing was recorded. {self.refusal}")
        try:
            self.migrate()
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                counts, notes = self._write(changes)
        except sqlite3.Error as error:
            cure = "Nothing was recorded. Free some space on that disk, and send the events again."
            raise StoreError(self.health.explain(error, f"cannot write to it: {error}. {cure}")) from error
        self.counts = counts
        self._notes |= notes

    def migrate(self) -> None:
        """Until this succeeds, as it cannot on a full disk, the store is read in its old format."""
        if self.version < FORMAT_VERSION:
            migrate(self._connection)
            self.read_layout(self._connection)
            self.reader.read_layout(self._connection)
            self.version = FORMAT_VERSION

    def check_pages(self) -> None:
        """Look for damage in the whole file. Other threads may use the store meanwhile."""
        try:
            self.health.check_pages(self._checker)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") != "SQLITE_INTERRUPT":
                raise StoreError(f"{self.path}: cannot read it: {error}. Check the disk.") from error

    def stop_checking(self) -> None:
        self._checker.interrupt()

    def _write(self, changes: Changes) -> tuple[Counts, dict[str, str]]:
        active = [(a.job, a.heard_s, *_outcome(a), a.receipt) for a in changes.active.values() if a]
        removed = self._many("DELETE FROM active WHERE job_id = ?", [[job_id] for job_id in changes.active])
        self._add_jobs(_ADD_ACTIVE, active)
        self._add_jobs(_ADD_ENDED, changes.ended)
        self._add_jobs(_ADD_CLOSED, [ended + _outcome(active) for active, ended in changes.closed])
        self._many(
            "DELETE FROM ended WHERE user = ? AND end_s = ? AND job_id = ?",
            [(job.user, end_s, job.job_id) for job, end_s, *_ in changes.expired],
        )
        self._many("REPLACE INTO users VALUES (?, ?)", list(changes.track_records.items()))
        self._many(_DROP_USER, [[user] for user in changes.left_users])
        if changes.applied:
            for table in ("active", "ended"):
                self._many(_APPLY.format(table), changes.applied)
        if changes.scores:
            self._many(_ADD_SCORE, changes.scores)
            self._many("DELETE FROM scores WHERE id <= (SELECT max(id) FROM scores) - ?", [[SCORED_JOBS]])
        added = [*changes.ended, *(ended for _, ended in changes.closed)]
        counts = Counts(
            self.counts.ended + len(added) - len(changes.expired),
            self.counts.ran + _ran(added) - _ran(changes.expired),
            self.counts.active + len(active) - removed,
        )
        notes = {key: json.dumps(note) for key, note in {**changes.notes, "counts": counts}.items()}
        self._many("REPLACE INTO notes VALUES (?, ?)", list(notes.items() - self._notes.items()))
        return counts, notes

    def _add_jobs(self, statements: tuple[str, str], rows: Sequence[tuple[Any, ...]]) -> None:
        """Each row is a job, and then its other columns."""
        if rows and all(row[0][BASICS:] == NO_DETAILS for row in rows):
            self._many(statements[0], [row[0][:BASICS] + row[1:] for row in rows])
        else:
            self._many(statements[1], [row[0] + row[1:] for row in rows])

    def _many(self, statement: str, rows: Sequence[Any]) -> int:
        return self._connection.executemany(statement, rows).rowcount if rows else 0


def _ran(jobs: Iterable[Ended]) -> int:
    return sum(ended.runtime_s > 0 for ended in jobs)
