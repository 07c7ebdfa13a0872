"""Which jobs are ahead of each waiting one, and which part of their priority puts them there."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from coralq_studies.starts.live import Outlook

PARTS = ("age", "fair_share", "qos", "nice", "other")


class Ahead(NamedTuple):
    own: int
    others: int
    part: str  # The one of PARTS in which the others lead by most, on average. Empty if they only came first.


def jobs_ahead(outlook: Outlook, rows: Iterable[int]) -> dict[int, Ahead]:
    """Among these rows of the outlook's queue, within each partition. A job of several is in its first."""
    if not outlook.queue:
        return {}
    site, modelled = outlook.site, outlook.queue.priorities()
    age, fair_share, rest = (modelled[name].tolist() for name in ("age", "fair_share", "other"))
    top = (
        1 if "no_normal_qos" in site.priority.flags else max((each.priority for each in site.qos), default=0)
    )
    qos_points = {each.name: site.priority.weight_qos * each.priority / (top or 1) for each in site.qos}
    places = defaultdict(list)
    for row in rows:
        each = outlook.jobs[outlook.planned[row]]
        known = (age[row], fair_share[row], qos_points.get(each.job.qos, 0.0), -each.nice)
        # A job that is only tried has no priority from Slurm. Under priority/basic, it comes last.
        total = each.job.priority or age[row] + fair_share[row] + rest[row]
        parts = (*known, total - sum(known)) if site.priority.multifactor else (0,) * len(PARTS)
        places[each.job.queue.partition(",")[0]].append((-total, row, each.job.user, np.array((*parts, 1.0))))
    found = {}
    for waiting in places.values():
        everyone, by_user = np.zeros(len(PARTS) + 1), defaultdict(lambda: np.zeros(len(PARTS) + 1))  # type: ignore[var-annotated]
        for _, row, user, points in sorted(waiting, key=lambda each: each[:2]):
            others = everyone - by_user[user]
            leads = others[:-1] / max(others[-1], 1) - points[:-1]
            part = PARTS[leads.argmax()] if leads.max() >= 1 else ""
            found[row] = Ahead(int(by_user[user][-1]), int(others[-1]), part)
            everyone += points
            by_user[user] += points
    return found
