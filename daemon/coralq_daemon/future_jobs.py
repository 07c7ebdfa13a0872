"""Jobs that are dated in the future. They are stored, and no estimate uses them before their time.

Refusing them would stop a follower at one odd record, and lose good jobs while the clock is behind.
"""

import time
from datetime import UTC, datetime, timedelta

from coralq_daemon.logs import Problems
from coralq_daemon.store import Store
from coralq_workloads.store_format import FUTURE_S


class FutureJobs:
    """Not thread-safe."""

    def __init__(self, store: Store, problems: Problems) -> None:
        self._store, self._problems = store, problems
        self._users: set[str] = set()
        self.count, self._earliest_s = 0, float("inf")
        self.update(changed=True)

    @property
    def from_s(self) -> float:
        return self._store.reader.future_s

    def update(self, *, changed: bool = False) -> set[str]:
        """Follow the clock, and the store if it has `changed`. Return the users to read from it again."""
        last_s = self.from_s
        self._store.reader.future_s = from_s = time.time() + FUTURE_S
        if not changed and last_s <= from_s <= self._earliest_s:
            return set()
        found, earlier_users = self._store.dated_from(from_s), self._users
        self._users, self.count = {user for user, _, _ in found}, sum(count for _, count, _ in found)
        self._earliest_s, user = min(
            ((time_s, user) for user, _, time_s in found), default=(float("inf"), "")
        )
        self._problems.set("jobs in the future", self._problem(user) if found else None)
        return earlier_users | self._users

    def _problem(self, user: str) -> str:
        first = datetime.fromtimestamp(self._earliest_s, UTC)
        return (
            f"{self.count:,} job(s) are dated in the future, and set aside. The first: {first:%Y-%m-%d}, "
            f"of user {user[:64]!r}. Check this machine's clock. If it is right, delete them with "
            f"`coralq remove-jobs --since {first - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}`."
        )
