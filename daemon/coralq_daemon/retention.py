"""Choosing the jobs that the store no longer keeps."""

import time
from datetime import UTC, datetime

from coralq_daemon.clock import SteadyClock
from coralq_daemon.logs import Problems, log
from coralq_daemon.settings import Retention
from coralq_daemon.store import Ended, Selection, Store

JOBS_PER_COMMIT = 5000
_LONGEST_WAIT_S = 60 * 86400  # An active job that is this overdue has lost its end.
_LONGEST_LAG_S = 7 * 86400


class Expiry:
    """Ages are measured by the steady clock, so a wrong wall clock deletes nothing. Not thread-safe."""

    def __init__(self, store: Store, retention: Retention, clock: SteadyClock, problems: Problems) -> None:
        self._store, self._retention, self._clock, self._problems = store, retention, clock, problems
        self._has_expired = False

    def ended(self) -> list[Ended]:
        """Some of the jobs that are too many or too old."""
        excess = min(max(self._store.counts.ended - self._retention.jobs, 0), JOBS_PER_COMMIT)
        expired = self._store.oldest(excess) if excess else []
        if not expired and (age_s := self._retention.age):
            expired = self._store.oldest(JOBS_PER_COMMIT, Selection(before_s=self._clock.now() - age_s))
            self._problems.set("clock", self._lag(age_s))
        if expired and not self._has_expired:  # From now on it goes on all the time, so it is said once.
            log("retention", f"Deleting the oldest jobs, as retention.{'jobs' if excess else 'age'} asks.")
            self._has_expired = True
        return expired

    def overdue(self) -> list[str]:
        return self._store.unheard_since(self._clock.now() - _LONGEST_WAIT_S)

    def removed(self, chosen: Selection) -> None:
        """An administrator who deletes all jobs up to some time has said that those are old enough."""
        if self._retention.age and chosen == Selection(before_s=chosen.before_s):
            self._clock.confirm(chosen.before_s + self._retention.age)

    def _lag(self, age_s: float) -> str | None:
        now_s = time.time()
        if now_s - self._clock.now() < _LONGEST_LAG_S:
            return None
        if not self._store.oldest(1, Selection(before_s=now_s - age_s - _LONGEST_LAG_S)):
            return None
        return (
            "This machine's clock is over a week ahead of the store's, so jobs outlast retention.age. "
            "Check the clock. If it is right, as after a long stop, run "
            f"`coralq remove-jobs --until {datetime.fromtimestamp(now_s - age_s, UTC):%Y-%m-%dT00:00Z}`."
        )
