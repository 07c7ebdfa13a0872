"""The named policies of a pool of processors: each as the kernel's switches, and as a plain scheduler."""

from collections.abc import Callable
from typing import NamedTuple

from coralq_backfill_sim.schedulers import backfill
from coralq_backfill_sim.schedulers.conservative import Conservative
from coralq_backfill_sim.seam import Scheduler


class PoolPolicy(NamedTuple):
    counterpart: Callable[..., Scheduler]  # It gives the same starts on the engine.
    backfills: bool = True
    shortest_first: bool = False  # Among the jobs that backfill.
    promises: bool = False  # Every job a start, and not only the first.
    boosted: bool = False  # The queue is in order of `rank_s` within a window, and plans rest on requests.


POOL_POLICIES = {
    "fcfs": PoolPolicy(backfill.FirstComeFirstServed, backfills=False),
    "easy": PoolPolicy(backfill.Backfill),
    "sjbf": PoolPolicy(backfill.ShortestBackfilledFirst, shortest_first=True),
    "conservative": PoolPolicy(Conservative, promises=True),
    "boost": PoolPolicy(backfill.Boost, boosted=True),
}
POLICIES = tuple(POOL_POLICIES)
