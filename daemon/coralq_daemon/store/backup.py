"""Copying a store out of its folder, and putting a copy in its place."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, check_writable
from coralq_daemon.store.health import require_sound
from coralq_daemon.store.opening import locked
from coralq_daemon.store.salvage import copy_readable
from coralq_workloads.store_format import FILE, is_damage, snapshot, store_file

_ENDINGS = ("-wal", "-shm")


def back_up(place: Path, target: Path) -> int:
    """Write a store, live or not, as one file, and count its ended jobs. A damaged one replaces no backup."""
    check_writable(target)
    if target.exists() and not target.is_file():
        raise CoralQError(f"{target}: a backup must be a plain file. Give a file name.")
    source = store_file(place).resolve()
    if str(target.resolve()) in {f"{source}{ending}" for ending in ("", *_ENDINGS)}:
        raise CoralQError(f"{target}: this is the store itself. Choose another name.")
    if Path(f"{target}-wal").exists():
        raise CoralQError(f"{target}: a store that may be in use has this name. Choose another.")
    with atomic_path(target) as scratch:
        return _copy(place, scratch, target)


def restore(backup: Path, folder: Path, *, salvage: bool = False) -> tuple[int, Path | None]:
    """Make `backup` the store of a stopped daemon. Return its ended jobs, and where the old store now is.

    With `salvage`, the backup may be damaged, and what can be read of it is taken.
    """
    path, scratch = folder / FILE, folder / f".{FILE}.restored"
    with locked(folder) as descriptor:
        try:
            scratch.unlink(missing_ok=True)
            jobs, owner = _copy(backup, scratch, path, salvage=salvage), folder.stat()
            if os.geteuid() == 0:
                os.chown(scratch, owner.st_uid, owner.st_gid)
            kept = _set_aside(path)
            scratch.replace(path)
            os.fsync(descriptor)
        except OSError as error:
            raise CoralQError(f"{path}: cannot write it: {error.strerror}.") from error
        finally:
            with suppress(OSError):
                scratch.unlink()
    return jobs, kept


def _copy(place: Path, scratch: Path, target: Path, *, salvage: bool = False) -> int:
    scratch.touch(mode=0o600)  # It holds users' job names and comments.
    with snapshot(place, despite_damage=salvage) as source:
        try:
            with closing(sqlite3.connect(scratch, isolation_level=None)) as copy:
                copy.execute("PRAGMA journal_mode = MEMORY")  # A scratch file needs no journal beside it.
                if salvage:
                    copy_readable(source, copy)
                else:
                    source.backup(copy)
            with closing(sqlite3.connect(scratch, isolation_level=None)) as copy:
                copy.execute("PRAGMA journal_mode = DELETE")  # The copy is then whole in one file.
                require_sound(copy, store_file(place))
                return int(copy.execute("SELECT count(*) FROM ended").fetchall()[0][0])
        except sqlite3.Error as error:
            if is_damage(error):
                raise
            raise CoralQError(f"{target}: cannot write it: {error}. Check the disk's space.") from error


def _set_aside(path: Path) -> Path | None:
    """Keep the old store under another name, with its log, which SQLite would else apply to the new one."""
    stem, number = f"{path}.replaced-{time.strftime('%Y%m%d-%H%M%S')}", 1
    kept = Path(stem)
    while kept.exists():
        kept = Path(f"{stem}-{(number := number + 1)}")
    if had_store := path.exists():
        kept.hardlink_to(path)  # At no moment is the folder without a store, which would pass for a new one.
    for ending in _ENDINGS:
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").replace(f"{kept}{ending}")
    return kept if had_store else None
