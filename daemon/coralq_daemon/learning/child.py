"""Running a refit in a process of its own, so that the daemon never loads torch, and never waits for it."""

import os
import signal
import subprocess
import sys
import threading

from coralq_common.errors import CoralQError
from coralq_daemon.learning.records import Order, Reply
from coralq_daemon.logs import log
from coralq_predictor.learning.outcome import Outcome

_LONGEST_S = 3600  # It runs at the lowest priority, on a machine that may be busy.
_LOOK_S = 0.2


def run_refit(order: Order, stop: threading.Event) -> Outcome | None:
    """None if `stop` was set meanwhile."""
    command = [sys.executable, "-P", "-m", "coralq_daemon.learning.refit"]
    # torch makes a cache folder on import, in a place that must be writable.
    settings = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_CACHE_DIR": str(order.out.parent)}
    theirs, ours = os.pipe()
    with open(theirs, "rb") as stdin, open(ours, "w", encoding="utf-8") as lifeline:  # noqa: PTH123
        print(order.model_dump_json(), file=lifeline, flush=True)
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=stdin, stdout=pipe, stderr=pipe, env=os.environ | settings
        ) as child:
            log("refit_started", f"{'Refitting' if order.refit else 'Reviewing'} the model.", pid=child.pid)
            try:
                output, complaints = _wait(child, stop)
            finally:
                child.kill()
    if stop.is_set():
        return None
    if child.returncode < 0:
        raise CoralQError(
            f"it was killed ({signal.strsignal(-child.returncode)}). It may have lacked memory."
        )
    if child.returncode:
        last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise CoralQError(f"it exited with {child.returncode}: {last_line}")
    reply = Reply.model_validate_json(output)
    if reply.error:
        raise CoralQError(reply.error)
    return reply.outcome


def _wait(child: "subprocess.Popen[bytes]", stop: threading.Event) -> tuple[bytes, bytes]:
    for _ in range(round(_LONGEST_S / _LOOK_S)):
        try:
            return child.communicate(timeout=_LOOK_S)
        except subprocess.TimeoutExpired:
            if stop.is_set():
                return b"", b""
    raise CoralQError("it took over an hour, and was stopped. The machine may be too busy.")
