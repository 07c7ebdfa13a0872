"""Reading users' runs on connections of their own, so that neither estimates nor reports wait for it."""

import time
from pathlib import Path

from coralq_studies.limits.rule import (
    DAY_S,
    RUN_COLUMNS,
    WINDOW_DAYS,
    Advice,
    History,
    Recurring,
    advise,
    kind_of,
)
from coralq_workloads.estimator import Job
from coralq_workloads.store_format import FUTURE_S, selection, snapshot


def advise_on_store(store: Path, user: str | None = None, days: int = WINDOW_DAYS) -> Advice:
    """Advise one user, or all, on the `days` up to the site's latest end."""
    with snapshot(store) as connection:
        latest = "SELECT max(end_s) FROM ended WHERE end_s < ?"
        until_s = connection.execute(latest, [time.time() + FUTURE_S]).fetchone()[0] or time.time()
    since_s = max(until_s - days * DAY_S, 0)
    users = _users(store) if user is None else [user]
    return advise((_history(store, each, since_s, until_s) for each in users), since_s, until_s)


def latest_run(store: Path, job: Recurring) -> Job | None:
    """With all that it asked for. None if it has just been removed."""
    with snapshot(store) as connection:
        query = (
            f"SELECT {selection(connection, 'ended', Job._fields)} FROM ended WHERE user = ? AND end_s = ?"
        )
        runs = list(map(Job._make, connection.execute(query, [job.user, job.last_end_s])))
    return next(
        (r for r in runs if kind_of(r.name, r.comment, r.queue, r.request_s, r.processors) == job.kind), None
    )


def _users(store: Path) -> list[str]:
    with snapshot(store) as connection:
        return [user for (user,) in connection.execute("SELECT DISTINCT user FROM ended")]


def _history(store: Path, user: str, since_s: float, until_s: float) -> History:
    with snapshot(store) as connection:
        query = f"""
            SELECT {selection(connection, "ended", RUN_COLUMNS)} FROM ended
            WHERE user = ? AND end_s BETWEEN ? AND ? AND runtime_s > 0 ORDER BY end_s
        """
        return History(user, connection.execute(query, [user, since_s, until_s]))
