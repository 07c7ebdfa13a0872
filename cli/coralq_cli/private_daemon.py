"""A daemon of a command's own, which ends with it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_proto import Client, DaemonError

_START_S, _STOP_S = 180, 15  # The first start compiles the kernels.


@contextmanager
def private_daemon(*flags: str, folder: Path | None = None) -> Iterator[str]:
    """Run `coralq serve` with `flags` on a socket in `folder` or a scratch one, and yield its address."""
    with tempfile.TemporaryDirectory(prefix="coralq-") as scratch:
        address, log = f"unix:{folder or scratch}/coralq.sock", Path(folder or scratch, "coralq.log")
        command = [sys.executable, "-m", "coralq_cli", "serve", "--listen", address, "--until-eof", *flags]
        with log.open("wb") as output:
            daemon = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + _START_S
            while not _answers(address):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise CoralQError(f"The private daemon did not start: {log.read_text().strip()}")
                time.sleep(0.1)
            yield address
        finally:
            daemon.terminate()
            try:
                daemon.communicate(timeout=_STOP_S)
            except subprocess.TimeoutExpired:
                daemon.kill()
                daemon.communicate()


def _answers(address: str) -> bool:
    try:
        with Client(address) as client:
            client.status()
    except DaemonError:
        return False
    return True
