"""A clock that does not jump, for deciding what to delete."""

import time

_CATCH_UP = 2  # Seconds gained at most in a second, so an hour of a wrong wall clock costs one hour of jobs.


class SteadyClock:
    """Follows the wall clock, but never runs back, and forward only so fast. The store keeps its reading.

    After a jump or a downtime it lags, and jobs are deleted late rather than early. Not thread-safe.
    """

    def __init__(self, saved_s: float | None) -> None:
        self._reading_s = time.time() if saved_s is None else saved_s
        self._read_at = time.monotonic()

    def read(self) -> float:
        elapsed_s = time.monotonic() - self._read_at
        self._read_at += elapsed_s
        self.confirm(self._reading_s + _CATCH_UP * elapsed_s)
        return self._reading_s

    def now(self) -> float:
        """The earlier of the two clocks."""
        return min(self.read(), time.time())

    def confirm(self, time_s: float) -> None:
        """Go on to `time_s`, which is known to have come, or to the wall clock if that is earlier."""
        self._reading_s = max(self._reading_s, min(time_s, time.time()))
