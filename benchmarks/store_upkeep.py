"""Migrating, checking, backing up and reading a store of format 1 that has a million jobs.

python benchmarks/store_upkeep.py
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from common import markdown
from coralq_daemon.store import FILE, open_store
from coralq_daemon.store.backup import back_up
from coralq_daemon.store.health import check_store
from coralq_workloads import read_log

ENDED, ACTIVE = 1_000_000, 50_000
FORMAT_1 = Path(__file__).parents[1] / "tests/daemon/fixtures/store-v1.sqlite3"
_NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 10 UNION ALL SELECT n + 1 FROM numbers LIMIT ?)"
_JOB = "'user' || (n / 1000), 1.6e9 + n, 3600, 1, 'job', 'lab', 'batch'"


def fill(path: Path) -> None:
    shutil.copy(FORMAT_1, path)
    with closing(sqlite3.connect(path)) as connection, connection:
        ended = f"SELECT n, {_JOB}, 1.6e9 + n + 700, 600, 'completed' FROM numbers"
        connection.execute(f"{_NUMBERS} INSERT INTO ended {ended}", [ENDED])
        active = f"SELECT 'a' || n, {_JOB}, 1.6e9, NULL, 60, 90 FROM numbers"
        connection.execute(f"{_NUMBERS} INSERT INTO active {active}", [ACTIVE])


def migrate(folder: Path) -> None:
    with open_store(folder) as store:
        assert store.version > 1


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fill(folder / FILE)
        works: dict[str, Callable[[], object]] = {
            "Migrate": lambda: migrate(folder),
            "Check every page": lambda: check_store(folder),
            "Back up": lambda: back_up(folder, folder / "backup"),
            "Read as a log": lambda: read_log(folder),
        }
        rows = []
        for name, work in works.items():
            began = time.process_time()
            work()
            rows.append([name, f"{time.process_time() - began:.2f}"])
    markdown([f"{ENDED:,} ended and {ACTIVE:,} active jobs", "CPU (s)"], rows)


if __name__ == "__main__":
    main()
