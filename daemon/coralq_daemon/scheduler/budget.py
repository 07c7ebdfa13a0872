"""The bound on CoralQ's load on Slurm's controller. Every read of jobs and every update is charged here.

A dump reads the whole queue under the controller's job lock, as squeue and sprio do. An update, or a read of
one job, is a call on a single job. In no span of one interval does the controller get more of either than the
budget holds.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Cancelled(Exception):
    """The wait for the budget was cancelled."""


class Allowance:
    """At most `most` calls in any `span_s` seconds. For one thread."""

    def __init__(self, most: int, span_s: float, cancel: threading.Event) -> None:
        self.most, self._span_s, self._cancel = most, span_s, cancel
        self._ends: deque[float] = deque()

    @property
    def left(self) -> int:
        now = time.monotonic()
        while self._ends and self._ends[0] + self._span_s <= now:
            self._ends.popleft()
        return self.most - len(self._ends)

    def wait_for(self, calls: int) -> None:
        """Return once that many calls are allowed, or all of them if the allowance is smaller."""
        while self.left < min(calls, self.most):
            if self._cancel.wait(self._ends[0] + self._span_s - time.monotonic()):
                raise Cancelled

    @contextmanager
    def call(self) -> Iterator[None]:
        """Wait, and charge the block. It counts from its end, so that a slow controller gets fewer calls."""
        self.wait_for(1)
        if self._cancel.is_set():
            raise Cancelled
        try:
            yield
        finally:
            self._ends.append(time.monotonic())


class Budget:
    """Set `cancel` to end every wait, and refuse every later call, with `Cancelled`."""

    def __init__(self, dumps: int, updates: int, interval_s: float) -> None:
        self.cancel = threading.Event()
        self.dumps = Allowance(dumps, interval_s, self.cancel)
        self.updates = Allowance(updates, interval_s, self.cancel)
