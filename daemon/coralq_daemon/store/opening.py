"""Taking a state folder, and opening or creating the store in it."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_daemon.store.health import Health
from coralq_daemon.store.records import StoreError
from coralq_daemon.store.schema import migrate
from coralq_daemon.store.writing import Store
from coralq_workloads.store_format import FILE, DamagedStoreError, is_damage, require_content, version_of

_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "journal_size_limit = 67108864",
    "cache_size = -16384",  # KiB
)


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Have the folder to this process alone, and yield its descriptor."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The kernel frees it, however the process ends.
        except BlockingIOError:
            raise CoralQError(
                f"{folder}: another daemon uses this state. Stop it, or choose another folder."
            ) from None
        except OSError as error:
            raise _unusable(folder, error) from error
        yield lock


@contextmanager
def open_store(folder: Path, *, despite_damage: bool = False) -> Iterator[Store]:
    """Open or create the store in `folder`, which this process then has to itself.

    With `despite_damage`, a file too damaged to open is left as it is, and an empty store that refuses to
    record anything stands in for it.
    """
    path = folder / FILE
    with locked(folder) as descriptor, ExitStack() as stack:
        try:
            if not path.exists():
                _create(path)
                os.fsync(descriptor)
            store = _open(path, stack)
        except DamagedStoreError as damage:
            if not despite_damage:
                raise
            store = _stand_in(path, damage, stack)
        except OSError as error:
            raise _unusable(folder, error) from error
        except (sqlite3.Error, StoreError) as error:
            raise CoralQError(f"{path}: cannot open it: {error}. Check the disk, and its space.") from error
        yield store


def _unusable(folder: Path, error: OSError) -> CoralQError:
    return CoralQError(f"{folder}: cannot keep state there: {error.strerror}. Choose another folder.")


def _create(path: Path) -> None:
    """The file appears whole, so an empty one always means damage."""
    for ending in ("-wal", "-shm"):  # Those of a store that was moved away, which SQLite would apply to this.
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").replace(f"{path}{ending}.orphaned")
    scratch = path.with_name(f".{FILE}.new")
    scratch.unlink(missing_ok=True)
    scratch.touch(mode=0o600)
    with closing(sqlite3.connect(scratch, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = MEMORY")
        migrate(connection)
    scratch.replace(path)


def _open(path: Path, stack: ExitStack) -> Store:
    require_content(path)
    try:
        try:
            return _connect(path, "unix", stack)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                raise
            return _connect(path, "unix-excl", stack)  # A full disk: keep the log's index in memory.
    except sqlite3.Error as error:
        if is_damage(error):
            raise DamagedStoreError(path, error) from error
        raise


def _connect(path: Path, file_system: str, stack: ExitStack) -> Store:
    with ExitStack() as attempt:
        connections = _connections(f"{path.absolute().as_uri()}?vfs={file_system}", attempt)
        writer = connections[0]
        version = version_of(writer, path)
        for setting in _SETTINGS:
            writer.execute(f"PRAGMA {setting}")
        if not version:
            migrate(writer)
        store = Store(connections, Health(path))
        with suppress(sqlite3.Error):  # The first commit tries again, and says what is wrong.
            store.migrate()
        stack.push(attempt.pop_all())
        return store


def _stand_in(path: Path, damage: DamagedStoreError, stack: ExitStack) -> Store:
    connections, health = _connections(":memory:", stack), Health(path)
    for connection in connections:
        migrate(connection)
    store = Store(connections, health)
    store.refusal = health.found(damage)
    return store


def _connections(uri: str, stack: ExitStack) -> list[sqlite3.Connection]:
    return [
        stack.enter_context(
            closing(sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False))
        )
        for _ in range(3)
    ]
