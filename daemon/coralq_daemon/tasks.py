"""Background work that repeats, and outlives any error in one pass."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coralq_common.errors import CoralQError
from coralq_daemon.logs import Problems
from coralq_daemon.store import StoreError
from coralq_daemon.wire import OverLimit
from coralq_slurm import RPCError

_SHORTEST_REST_S = 1.0
_STOP_S = 3


@contextmanager
def repeating(
    name: str,
    one_pass: Callable[[], bool | None],
    interval_s: float,
    problems: Problems,
    wake: threading.Event | None = None,
) -> Iterator[None]:
    """Run `one_pass` in a thread during the block: now, after each interval, and soon after `wake` is set.

    A pass that returns True has more to do, and the next follows at once.
    """
    stop, alarm = threading.Event(), wake or threading.Event()

    def run() -> None:
        while not stop.is_set():
            began = time.monotonic()
            alarm.clear()
            if not _attempt(name, one_pass, problems):
                # However often it is woken, a task leaves the scheduler alone for most of the time.
                rest_s = min(interval_s, max(_SHORTEST_REST_S, 4 * (time.monotonic() - began)))
                if not stop.wait(rest_s):
                    alarm.wait(interval_s - rest_s)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        alarm.set()
        thread.join(_STOP_S)  # It may be waiting for a Slurm that hangs.


def _attempt(name: str, one_pass: Callable[[], bool | None], problems: Problems) -> bool:
    try:
        more = one_pass()
    except (RPCError, StoreError, OverLimit, CoralQError, OSError) as error:
        problems.set(name, f"The {name} failed, and will try again: {error}")
    except Exception as error:
        if problems.set(name, f"The {name} met a bug in CoralQ, and will try again: {error!r}"):
            logging.getLogger("coralq").exception("Please report this.")
    else:
        problems.set(name, None)
        return bool(more)
    return False
