"""Copying what can still be read of a damaged store.

A scan stops at the first bad page. The rows beyond it are reached from the other end, and through their keys
in the table's indexes.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from coralq_daemon.store.schema import INDEXES, KEYS, migrate
from coralq_workloads.store_format import TABLES, selection

_COUNTS = """
    SELECT count(*), count(*) FILTER (WHERE runtime_s > 0), (SELECT count(*) FROM active) FROM ended
"""


def copy_readable(damaged: sqlite3.Connection, empty: sqlite3.Connection) -> None:
    damaged.text_factory = lambda text: text.decode(errors="replace")
    migrate(empty)
    with empty:
        empty.execute("BEGIN")
        for table, columns in TABLES.items():
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"
            select = f"SELECT {selection(damaged, table, columns)} FROM {table}"
            empty.executemany(insert, _from_both_ends(damaged, select, KEYS[table]))
            lookup = " AND ".join(f"{key} = ?" for key in KEYS[table].split(", "))
            for key in _indexed_keys(damaged, table):
                if not empty.execute(f"SELECT 1 FROM {table} WHERE {lookup}", key).fetchall():
                    empty.executemany(insert, _readable(damaged, f"{select} WHERE {lookup}", key))
        for (user,) in empty.execute("SELECT DISTINCT user FROM ended").fetchall():
            _copy_user(damaged, empty, user)
        empty.execute("DELETE FROM notes WHERE NOT json_valid(json)")
        empty.execute(
            "REPLACE INTO notes VALUES ('counts', ?)", [json.dumps(empty.execute(_COUNTS).fetchone())]
        )


def _copy_user(damaged: sqlite3.Connection, copy: sqlite3.Connection, user: str) -> None:
    """This finds the jobs whose keys are lost from the indexes too."""
    select = f"SELECT {selection(damaged, 'ended', TABLES['ended'])} FROM ended WHERE user = ?"
    insert = f"INSERT OR IGNORE INTO ended VALUES ({', '.join('?' * len(TABLES['ended']))})"
    copy.executemany(insert, _from_both_ends(damaged, select, "end_s, job_id", [user]))


def _indexed_keys(damaged: sqlite3.Connection, table: str) -> Iterator[Any]:
    for index, (indexed, columns) in INDEXES.items():
        if indexed == table:
            yield from _from_both_ends(
                damaged, f"SELECT {KEYS[table]} FROM {table} INDEXED BY {index}", columns
            )


def _from_both_ends(
    damaged: sqlite3.Connection, select: str, order: str, values: Sequence[object] = ()
) -> Iterator[Any]:
    try:
        yield from damaged.execute(f"{select} ORDER BY {order}", values)
    except sqlite3.Error:
        yield from _readable(damaged, f"{select} ORDER BY {order.replace(',', ' DESC,')} DESC", values)


def _readable(damaged: sqlite3.Connection, query: str, values: Sequence[object]) -> Iterator[Any]:
    try:
        yield from damaged.execute(query, values)
    except sqlite3.Error:
        return
