"""The settings, the daemon, its store and its socket for hooks."""

import os
import shutil
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_daemon.checks import Check, Setup
from coralq_daemon.store.health import check_store
from coralq_proto import Client, DaemonError
from coralq_workloads.store_format import DamagedStoreError

_ENOUGH_JOBS = 1000
_ENOUGH_BYTES = 1024**3
_HOOK_DEADLINE_S = 0.05
_EMPTY_LINE = b"coralq1\n"  # As a request it asks nothing, and as a reply it changes nothing.


def checks(setup: Setup) -> Iterator[Check]:
    settings = setup.settings
    if setup.file:
        yield Check("settings", "ok", f"{setup.file} is valid, with mode {settings.mode}.")
    else:
        yield Check(
            "settings", "skip", "There is no settings file.", "`coralq deploy /etc/coralq` writes one."
        )
    if settings.state and os.access(settings.state, os.F_OK):
        free = shutil.disk_usage(settings.state).free
        detail = f"{free / 1024**3:.1f} GiB are free for {settings.state}."
        cure = "Free some space, or lower retention.jobs."
        yield Check("disk", "ok", detail) if free > _ENOUGH_BYTES else Check("disk", "warn", detail, cure)
        yield from _store(settings.state)
    try:
        with Client(setup.server or settings.addresses[0], timeout_s=5) as client:
            status = client.status()
    except DaemonError as error:
        yield Check("daemon", "fail" if setup.file or setup.server else "skip", str(error))
        return
    yield Check("daemon", "ok", f"{client.address} serves {status.model_id} in mode {status.mode}.")
    for problem in status.problems:
        yield Check("daemon", "fail", problem)
    if status.mode == "paused":
        yield Check("mode", "warn", "`coralq undo` has paused the daemon.", "Restart it to go on.")
    if setup.file and (status.configured_mode, status.scheduler) != (settings.mode, settings.scheduler):
        yield Check("mode", "warn", f"The daemon runs with other settings than {setup.file}.", "Restart it.")
    if not status.durable:
        yield Check("store", "warn", "The history will be lost at exit.", "Set `state`.")
    history = f"{status.finished_jobs:,} finished jobs."
    if status.finished_jobs < _ENOUGH_JOBS:
        yield Check("history", "warn", f"Only {history}", "Give it more with `coralq import LOG`.")
    else:
        yield Check("history", "ok", history)
    if status.scored_jobs >= _ENOUGH_JOBS and status.mae_s > status.request_mae_s:
        yield Check("accuracy", "warn", "The estimates are worse than the requests.", "Try `coralq train`.")
    if settings.hook_path:
        yield _hook_socket(settings.hook_path)


def _store(folder: Path) -> Iterator[Check]:
    """Read the file here: the daemon may be stopped, and looks at all of it only now and then."""
    try:
        check_store(folder)
    except DamagedStoreError as error:
        yield Check("store", "fail", str(error))
    except CoralQError as error:
        yield Check("store", "skip", str(error))
    else:
        yield Check("store", "ok", f"Every page of the store in {folder} can be read.")


def _hook_socket(path: Path) -> Check:
    began = time.monotonic()
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2)
            connection.connect(str(path))
            connection.sendall(_EMPTY_LINE)
            reply = connection.recv(512)
    except OSError as error:
        return Check("hook socket", "fail", f"{path}: {error}.", "Check hook_socket, and restart the daemon.")
    if reply != _EMPTY_LINE:
        return Check("hook socket", "fail", f"What answers at {path} is not CoralQ.", "Check hook_socket.")
    took_s = time.monotonic() - began
    detail = f"{path} answered in {took_s * 1000:.1f} ms."
    if took_s > _HOOK_DEADLINE_S:
        return Check("hook socket", "warn", detail, "Hooks wait 50 ms, so give the daemon more CPU.")
    return Check("hook socket", "ok", detail)
