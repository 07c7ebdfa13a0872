"""The open replay scopes. Each holds a worker thread and a history, so they are counted and timed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coralq_daemon.settings import Limits
from coralq_daemon.wire import OverLimit


class Replays:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._lock = limits, threading.Lock()
        self._busy_at: dict[Callable[[], object], float] = {}

    def __len__(self) -> int:
        return len(self._busy_at)

    @contextmanager
    def slot(self, cancel: Callable[[], object]) -> Iterator[Callable[[], None]]:
        """Hold a slot, and yield a function that says the replay is still in use."""

        def still_busy() -> None:
            self._busy_at[cancel] = time.monotonic()

        with self._lock:
            if len(self) >= self._limits.replays:
                raise OverLimit(f"{len(self)} replays are open, which is the limit. Try again later.")
            still_busy()
        try:
            yield still_busy
        finally:
            with self._lock:
                del self._busy_at[cancel]

    def cancel_idle(self) -> None:
        with self._lock:
            replays = list(self._busy_at.items())
        for cancel, busy_at in replays:
            if time.monotonic() - busy_at > self._limits.replay_idle:
                cancel()
