"""The estimator's memory as a cache of the store: a user's history is loaded when it is first needed."""

from collections import OrderedDict
from collections.abc import Iterable

from coralq_daemon.store import Reader
from coralq_predictor import history as memory
from coralq_predictor.history import History

_USER_OVERHEAD_JOBS = 30  # A user with no jobs takes about as much memory as this many jobs.


class Recall:
    """Not thread-safe."""

    def __init__(self, history: History, store: Reader, most_jobs: int) -> None:
        self._history, self._store, self._most_jobs = history, store, most_jobs
        self._sizes: OrderedDict[str, int] = OrderedDict()  # Least recently used first.
        self._jobs = 0
        self.reset([])

    def load(self, user: str) -> None:
        if user not in self._history.users:
            scratch = History()
            for ended in self._store.latest(memory.USER_MEMORY, user):
                scratch.finished(*ended)
            for active in self._store.active_of(user):
                if active.start_s is None:
                    scratch.submitted(active.job)
                else:
                    scratch.started(active.job, active.start_s)
            self._history.users.update(scratch.users)
        if known := self._history.users.get(user):
            size = _USER_OVERHEAD_JOBS + len(known.finished.latest()) + len(known.active.ids)
            self._jobs += size - self._sizes.pop(user, 0)
            self._sizes[user] = size

    def trim(self) -> None:
        """Drop the users not needed for longest. Call it only while the store holds all that memory does."""
        while self._jobs > self._most_jobs and len(self._sizes) > 1:
            self.drop([next(iter(self._sizes))])

    def reset(self, users: Iterable[str]) -> None:
        """Go back to the store for these users and for the site's latest jobs."""
        self.drop(users)
        scratch = History()
        for ended in self._store.latest(memory.SITE_MEMORY):
            scratch.finished(*ended)
        self._history.site = scratch.site

    def drop(self, users: Iterable[str]) -> None:
        for user in users:
            self._history.users.pop(user, None)
            self._jobs -= self._sizes.pop(user, 0)
