"""The estimator's memory as a cache of the store: a user's history is loaded when it is first needed."""

from collections import OrderedDict
from collections.abc import Iterable

from coralq_daemon.store import HistoryReader
from coralq_predictor.restorable import RestorableDcoral
from coralq_workloads.estimator import Event

_USER_OVERHEAD_JOBS = 30  # A user with no jobs takes about as much memory as this many jobs.


class Recall:
    """Not thread-safe."""

    def __init__(self, estimator: RestorableDcoral, store: HistoryReader, most_jobs: int) -> None:
        self._estimator, self._store, self._most_jobs = estimator, store, most_jobs
        self._sizes: OrderedDict[str, int] = OrderedDict()  # Least recently used first.
        self._jobs = 0
        self.reset([])

    def load(self, user: str) -> None:
        estimator = self._estimator
        if user not in estimator.users:
            events = self._ends(estimator.USER_ENDS, user) + [
                Event("submitted", active.job.submit_s, active.job)
                if active.start_s is None
                else Event("started", active.start_s, active.job)
                for active in self._store.active_of(user, estimator.USER_ACTIVE)
            ]
            estimator.restore_user(user, events, self._store.track_records([user]).get(user))
        if user in estimator.users:
            size = _USER_OVERHEAD_JOBS + estimator.jobs_held(user)
            self._jobs += size - self._sizes.pop(user, 0)
            self._sizes[user] = size

    def use(self, user: str) -> None:
        """Like `load`, but quicker for a user who has gained nothing since."""
        if user in self._sizes:
            self._sizes.move_to_end(user)
        else:
            self.load(user)

    def trim(self) -> None:
        """Drop the users not needed for longest. Call it only while the store holds all that memory does."""
        while self._jobs > self._most_jobs and len(self._sizes) > 1:
            self.drop([next(iter(self._sizes))])

    def reset(self, users: Iterable[str]) -> None:
        """Go back to the store for these users and for the site's latest jobs."""
        self.drop(users)
        self._estimator.restore_site(self._ends(self._estimator.SITE_ENDS))

    def drop(self, users: Iterable[str]) -> None:
        for user in users:
            self._estimator.forget_user(user)
            self._jobs -= self._sizes.pop(user, 0)

    def _ends(self, most: int, user: str | None = None) -> list[Event]:
        return [
            Event("finished", end_s, job, runtime_s, state)
            for job, end_s, runtime_s, state in self._store.latest(most, user)
        ]
