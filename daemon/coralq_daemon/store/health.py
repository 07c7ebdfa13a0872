"""Noticing that the store's file is damaged."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from coralq_workloads.store_format import DamagedStoreError, is_damage, snapshot, store_file


class Health:
    """Shared by a store's connections. Damage does not mend, so the first that is found stays on record."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None
        self._tell: Callable[[str], object] = lambda _: None
        self._inode = path.stat().st_ino

    def watch(self, tell: Callable[[str], object]) -> None:
        """Have `tell` called with the message about any damage, also if it has been found already."""
        self._tell = tell
        if self.damage:
            tell(self.damage)

    def found(self, damage: DamagedStoreError) -> str:
        if not self.damage:
            self.damage = str(damage)
            self._tell(self.damage)
        return self.damage

    def explain(self, error: sqlite3.Error, otherwise: str) -> str:
        if is_damage(error):
            return self.found(DamagedStoreError(self.path, error))
        return f"{self.path}: {otherwise}"

    def check_file(self) -> None:
        """SQLite's open connections go on from their caches when the file is emptied, moved or replaced."""
        try:
            now = self.path.stat()
        except OSError as error:
            self.found(DamagedStoreError(self.path, f"the file has gone: {error.strerror}"))
            return
        if now.st_ino != self._inode:
            self.found(DamagedStoreError(self.path, "the file was replaced while the daemon ran"))
        elif not now.st_size:
            self.found(DamagedStoreError(self.path, "the file is empty, so its history is lost"))

    def check_pages(self, connection: sqlite3.Connection) -> None:
        """Read the whole file, through a connection that nothing else needs meanwhile."""
        self.check_file()
        if self.damage:
            return
        try:
            connection.execute("PRAGMA shrink_memory")  # Cached pages say nothing of the disk.
            require_sound(connection, self.path)
        except DamagedStoreError as damage:
            self.found(damage)


def require_sound(connection: sqlite3.Connection, path: Path) -> None:
    try:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchall()[0]
    except sqlite3.Error as error:
        if is_damage(error):
            raise DamagedStoreError(path, error) from error
        raise
    if verdict != "ok":
        raise DamagedStoreError(path, verdict.splitlines()[-1])


def check_store(place: Path) -> None:
    """Read a whole store from another process than its daemon, and raise if it is damaged."""
    with snapshot(place) as connection:
        require_sound(connection, store_file(place))
