"""Reading the store, in whichever format it is."""

import json
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from coralq_daemon.store.health import Health
from coralq_daemon.store.records import BASICS, NO_DETAILS, Active, Ended, Score, Selection, StoreError
from coralq_workloads.estimator import Job
from coralq_workloads.store_format import OUTCOME, TABLES, DamagedStoreError, columns_in, selection

_JOB, _END = len(Job._fields), -3  # In a row: how many columns the job has, and where its end is.
_new = tuple.__new__  # Quicker than a named tuple's own constructor.
_IDS_PER_QUERY = 500
_ACTIVE_TIME = "max(submit_s, coalesce(start_s, 0))"


class Reader:
    """One connection, for one thread at a time. It sees what is committed, and never waits for a write."""

    def __init__(self, connection: sqlite3.Connection, health: Health) -> None:
        self._connection, self.health, self.path = connection, health, health.path
        self.read_layout(connection)

    def read_layout(self, connection: sqlite3.Connection) -> None:
        self._ended_columns = selection(connection, "ended", [*Job._fields, *Ended._fields[1:]])
        details = sorted(columns_in(connection, "ended").intersection(Job._fields[BASICS:]))
        any_detail = " OR ".join(f"{name} != {TABLES['ended'][name][1]}" for name in details) or "false"
        self._basic_columns = ", ".join([any_detail, *Job._fields[:BASICS], *Ended._fields[1:]])
        self._active_columns = selection(connection, "active", [*Job._fields, "heard_s", *OUTCOME, "receipt"])
        self._has_users = bool(columns_in(connection, "users"))
        self._score_columns = selection(connection, "scores", Score._fields)

    def note(self, key: str) -> Any:
        rows = self._rows_unless_damaged("SELECT json FROM notes WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def scores(self) -> list[Score]:
        rows = self._rows_unless_damaged(f"SELECT {self._score_columns} FROM scores ORDER BY id")
        return [Score(*row) for row in rows]

    def track_records(self, users: Sequence[str]) -> dict[str, bytes]:
        records: dict[str, bytes] = {}
        for among, names in _among(users if self._has_users else (), "user"):
            records.update(
                self._rows_unless_damaged(f"SELECT user, track_record FROM users WHERE {among}", *names)
            )
        return records

    def active_among(self, job_ids: Sequence[str]) -> list[Active]:
        return [active for among, ids in _among(job_ids) for active in self._active(among, *ids)]

    def active_ids(self, chosen: Selection | None = None) -> list[str]:
        condition, values = _condition(chosen, _ACTIVE_TIME) if chosen else ("true", [])
        return [job_id for (job_id,) in self._rows(f"SELECT job_id FROM active WHERE {condition}", *values)]

    def unheard_since(self, time_s: float) -> list[str]:
        """The active jobs that should have ended by `time_s`, had they started when last heard of."""
        rows = self._rows("SELECT job_id FROM active WHERE heard_s + request_s < ?", time_s)
        return [job_id for (job_id,) in rows]

    def ends_among(self, job_ids: Sequence[str]) -> list[Ended]:
        return [ended for among, ids in _among(job_ids) for ended in self._ended(among, *ids)]

    def oldest(self, count: int, chosen: Selection | None = None) -> list[Ended]:
        condition, values = _condition(chosen or Selection(), "end_s")
        return self._ended(f"{condition} ORDER BY end_s LIMIT ?", *values, count)

    def count_ended(self, chosen: Selection) -> int:
        condition, values = _condition(chosen, "end_s")
        return int(self._rows(f"SELECT count(*) FROM ended WHERE {condition}", *values)[0][0])

    def ended_since(self, time_s: float, before_s: float, most: int) -> int:
        """How many jobs that ran have ended in between, up to `most`."""
        jobs = "SELECT 1 FROM ended WHERE end_s > ? AND end_s < ? AND runtime_s > 0 LIMIT ?"
        return sum(
            count
            for (count,) in self._rows_unless_damaged(
                f"SELECT count(*) FROM ({jobs})", time_s, before_s, most
            )
        )

    def dated_from(self, time_s: float) -> list[tuple[str, int, float]]:
        """The users with jobs dated at `time_s` or later, each with their number and the earliest date."""
        query = f"""
            SELECT user, count(*), min(time_s) FROM (
                SELECT user, end_s AS time_s FROM ended INDEXED BY ended_by_time WHERE end_s >= ?1
                UNION ALL SELECT user, {_ACTIVE_TIME} FROM active WHERE {_ACTIVE_TIME} >= ?1
            ) GROUP BY +user
        """
        return self._rows_unless_damaged(query, time_s)

    def latest_starts(self, since_s: float, until_s: float, most: int) -> list[tuple[float, float]]:
        """The latest starts within these times, each with its wait, oldest first."""
        query = """
            SELECT start_s, max(start_s - submit_s, 0) FROM (
                SELECT end_s - runtime_s AS start_s, submit_s FROM (
                    SELECT end_s, runtime_s, submit_s FROM ended INDEXED BY ended_by_time
                    WHERE end_s BETWEEN ?1 AND ?2 AND runtime_s > 0 ORDER BY end_s DESC LIMIT ?3
                ) UNION ALL SELECT start_s, submit_s FROM active
            ) WHERE start_s BETWEEN ?1 AND ?2 ORDER BY start_s DESC LIMIT ?3
        """
        return self._rows_unless_damaged(query, since_s, until_s, most)[::-1]

    def last_heard_s(self, before_s: float) -> float | None:
        """The latest time in the store that lies before `before_s`."""
        query = """
            SELECT max(end_s) FROM ended WHERE end_s < ?1
            UNION ALL SELECT max(heard_s) FROM active WHERE heard_s < ?1
        """
        times = [time_s for (time_s,) in self._rows_unless_damaged(query, before_s) if time_s is not None]
        return max(times, default=None)

    def _active(self, condition: str, *parameters: object) -> list[Active]:
        rows = self._rows(f"SELECT {self._active_columns} FROM active WHERE {condition}", *parameters)
        return [Active(Job._make(row[:_JOB]), *row[_JOB:]) for row in rows]

    def _ended(self, condition: str, *parameters: object) -> list[Ended]:
        return _ends(self._rows(f"SELECT {self._ended_columns} FROM ended WHERE {condition}", *parameters))

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise StoreError(
                self.health.explain(error, f"cannot read it: {error}. Check the disk.")
            ) from error

    def _rows_unless_damaged(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._rows(query, *parameters)
        except StoreError:
            if self.health.damage:
                return []
            raise


class HistoryReader(Reader):
    """What the estimator remembers. It leaves out the jobs dated from `future_s` on, and unreadable ones."""

    future_s = float("inf")

    def latest(self, count: int, user: str | None = None) -> list[Ended]:
        """The last `count` jobs that ran, oldest first.

        Jobs that ended in the same instant as the first of them come too, up to as many again.
        """
        jobs = []
        with closing(self._newest_first(self._basic_columns, count, user)) as rows:
            for row in rows:
                if row[0]:  # It has details, so every column is needed after all.
                    return _ends(self._newest_first(self._ended_columns, count, user))[::-1]
                jobs.append(_new(Ended, (_new(Job, row[1:_END] + NO_DETAILS), *row[_END:])))
        return jobs[::-1]

    def _newest_first(self, columns: str, count: int, user: str | None) -> Generator[Any, None, None]:
        """The rows of `latest`, up to any damage."""
        who, last_s = [] if user is None else [user], None
        condition = "runtime_s > 0 AND end_s < ?" + " AND user = ?" * len(who)
        query = f"SELECT {columns} FROM ended WHERE {condition} ORDER BY end_s DESC LIMIT ?"
        try:
            with closing(self._connection.execute(query, [self.future_s, *who, 2 * count])) as cursor:
                for number, row in enumerate(cursor):
                    if number >= count and row[_END] != last_s:
                        break
                    last_s = row[_END]
                    yield row
        except sqlite3.Error as error:
            self.health.found(DamagedStoreError(self.path, error))

    def active_of(self, user: str, most: int) -> list[Active]:
        """The `most` of the user's waiting jobs that came last, and of the running ones that started last."""
        return [
            active
            for kind in ("start_s IS NULL ORDER BY submit_s DESC", "start_s >= 0 ORDER BY start_s DESC")
            for active in self._active(
                f"user = ? AND {_ACTIVE_TIME} < ? AND {kind} LIMIT ?", user, self.future_s, most
            )[::-1]
        ]

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return super()._rows(query, *parameters)
        except StoreError as error:
            self.health.found(DamagedStoreError(self.path, error.__cause__))
            return []


def _ends(rows: Iterable[Any]) -> list[Ended]:
    return [_new(Ended, (_new(Job, row[:_JOB]), *row[_JOB:])) for row in rows]


def _condition(chosen: Selection, time_column: str) -> tuple[str, list[object]]:
    condition = f"{time_column} >= ? AND {time_column} < ?"
    if chosen.user is None:
        return condition, [chosen.since_s, chosen.before_s]
    return f"{condition} AND user = ?", [chosen.since_s, chosen.before_s, chosen.user]


def _among(job_ids: Sequence[str], column: str = "job_id") -> Iterator[tuple[str, Sequence[str]]]:
    """Conditions that select these ids, each with its parameters, of which SQLite takes only so many."""
    for first in range(0, len(job_ids), _IDS_PER_QUERY):
        ids = job_ids[first : first + _IDS_PER_QUERY]
        yield f"{column} IN ({', '.join('?' * len(ids))})", ids
