"""The layout of the daemon's store, for the daemon that writes it and for whatever reads it.

The file is SQLite, and its `user_version` is its format. Each format so far only adds columns and tables, so
an older store reads like a newer one in which those hold their defaults. A field appended to `Job` is a new
column, and needs a new FORMAT_VERSION.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_workloads.estimator import Job

FILE = "coralq.sqlite3"
FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"CorQ")
# A job dated this far ahead is set aside. An export names no time zone, so its times may be a day off.
FUTURE_S = 86400
_CURE = (
    "Stop the daemon, and use `coralq restore` on a backup, or with --salvage on this file. "
    "To start afresh, move the file away."
)

Column = tuple[str, str]  # Its type and its default, in SQL.
_TEXT, _REAL, _OPTIONAL = ("TEXT NOT NULL", "''"), ("REAL NOT NULL", "0.0"), ("REAL", "NULL")
_BYTES = ("BLOB NOT NULL", "x''")  # Only the estimator reads these: see `coralq_predictor.restorable`.
_TYPES = {str: _TEXT, float: _REAL, int: ("INTEGER NOT NULL", "0")}
_JOB = {name: _TYPES[kind] for name, kind in Job.__annotations__.items()}
# What became of a job in CoralQ's hands. NULL is unknown, or not given.
OUTCOME = {
    "start_s": _OPTIONAL,
    "estimate_s": _OPTIONAL,  # This and the next two are as of its submission.
    "upper_s": _OPTIONAL,
    "model_id": _TEXT,
    "site_factor": ("INTEGER", "NULL"),  # What CoralQ last added to it.
    "soft_limit_s": _OPTIONAL,
    "first_site_factor": ("INTEGER", "NULL"),
    "rank_s": _OPTIONAL,  # The estimate behind the last factor, after the user's loss.
    "factor_changed_s": _OPTIONAL,  # When the last factor took the place of an earlier one.
}
TABLES: dict[str, dict[str, Column]] = {
    "ended": {"end_s": _REAL, "runtime_s": _REAL, "state": _TEXT, **OUTCOME, **_JOB},
    "active": {"heard_s": _REAL, **OUTCOME, "receipt": _BYTES, **_JOB},
    "users": {"user": _TEXT, "track_record": _BYTES},
    "scores": {
        "id": ("INTEGER", "NULL"),
        **dict.fromkeys(("estimate_s", "request_s", "runtime_s"), _REAL),
        "model_id": _TEXT,
    },
    "notes": {"key": _TEXT, "json": _TEXT},
}


class DamagedStoreError(CoralQError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path}: the store is damaged ({cause}). {_CURE}")


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def require_content(path: Path) -> None:
    """Call this before connecting. SQLite takes an empty file for a new database, and deletes its log."""
    if not path.stat().st_size:
        raise DamagedStoreError(path, "the file is empty, so its history is lost")


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    """The store's format, or zero for a database with no tables. Refuse what this release cannot read."""
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = connection.execute(query).fetchone()
    if tables and application != APPLICATION_ID:
        raise CoralQError(f"{path}: this database is not CoralQ's. Check the path.")
    if tables and version > FORMAT_VERSION:
        raise CoralQError(
            f"{path}: its format is version {version}, and this CoralQ reads up to {FORMAT_VERSION}. "
            "Upgrade CoralQ."
        )
    return int(version) if tables else 0


def columns_in(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])}


def selection(connection: sqlite3.Connection, table: str, names: Iterable[str]) -> str:
    """What follows SELECT to read these columns from a store of any format."""
    present = columns_in(connection, table)
    return ", ".join(name if name in present else TABLES[table][name][1] for name in names)


def store_file(place: Path) -> Path:
    """Take a state folder, or a store's own file."""
    return place / FILE if place.is_dir() else place


@contextmanager
def snapshot(place: Path, *, despite_damage: bool = False) -> Iterator[sqlite3.Connection]:
    """Read a store as it is at one moment, without changing it or holding up a daemon that uses it."""
    path = place
    try:
        path = store_file(place).resolve()
        require_content(path)
        with_log, before = Path(f"{path}-wal").exists(), path.stat().st_mtime_ns
        if not os.access(path, os.R_OK):
            raise PermissionError
        # With no log there is no daemon. `immutable` then keeps SQLite from making files beside the store.
        uri = f"{path.as_uri()}?{'mode=ro' if with_log else 'immutable=1'}"
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
            if despite_damage:  # SQLite then opens a file that is shorter than its header says.
                connection.execute("PRAGMA writable_schema = ON")
            connection.execute("BEGIN")
            if not version_of(connection, path):
                raise CoralQError(f"{path}: this database is empty. Check the path.")
            yield connection
        if not with_log and path.stat().st_mtime_ns != before:
            raise CoralQError(f"{path}: it changed while it was read. Try again.")
    except FileNotFoundError:
        raise CoralQError(f"{path}: there is no store there. Check the path.") from None
    except PermissionError:
        raise CoralQError(f"{path}: you may not read it. Run this as the daemon's user, or root.") from None
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror}.") from error
    except sqlite3.Error as error:
        if is_damage(error):
            raise DamagedStoreError(path, error) from error
        raise CoralQError(f"{path}: cannot read it: {error}. Check the disk.") from error
