"""Bringing a store of any earlier format, or an empty database, to the current one."""

import sqlite3

from coralq_workloads.store_format import APPLICATION_ID, FORMAT_VERSION, TABLES, columns_in

# `ended` is laid out by user, so that a user's history is a few neighbouring pages.
KEYS = {"ended": "user, end_s, job_id", "active": "job_id", "users": "user", "scores": "id", "notes": "key"}
INDEXES = {
    "ended_by_id": ("ended", "job_id"),
    "ended_by_time": ("ended", "end_s"),
    "active_by_time": ("active", "user, start_s, submit_s"),
}


def migrate(connection: sqlite3.Connection) -> None:
    """Add what is missing, in one transaction.

    SQLite adds a column by changing the schema alone, so the ended jobs cost no time and no space.
    """
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for table, columns in TABLES.items():
            present = columns_in(connection, table)
            missing = [
                f"{name} {kind} DEFAULT {default}"
                for name, (kind, default) in columns.items()
                if name not in present
            ]
            if present:
                for column in missing:
                    connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
            else:
                layout = "" if "id" in columns else "WITHOUT ROWID"
                connection.execute(
                    f"CREATE TABLE {table} ({', '.join(missing)}, PRIMARY KEY ({KEYS[table]})) {layout}"
                )
        connection.execute("DROP INDEX IF EXISTS active_by_user")  # Format 1's.
        for name, (table, covered) in INDEXES.items():
            connection.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {table} ({covered})")
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
