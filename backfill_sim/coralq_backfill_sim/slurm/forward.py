"""Replaying a live queue forward, with no further submissions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from coralq_backfill_sim.feed import open_feed
from coralq_backfill_sim.kernel.state import Records
from coralq_backfill_sim.site.model import Site
from coralq_backfill_sim.slurm.arrivals import Arrivals
from coralq_backfill_sim.slurm.compiled import new_state, run_state, step_for
from coralq_backfill_sim.slurm.holdings import holdings_of
from coralq_backfill_sim.slurm.kernel.state import State
from coralq_backfill_sim.slurm.plain.fair_share import FairShare
from coralq_backfill_sim.slurm.records import NONE
from coralq_backfill_sim.slurm.setup import set_up
from coralq_workloads.table import Workload
from coralq_workloads.timeline import ESTIMATE

_LAST_MINUTE_S = 60.0  # What is left to a job that has outrun its limit.


class LiveQueue:
    """The jobs that wait or run at `now_s`, on the log's clock. Arrays follow the rows of `queue.jobs`.

    A job with a `wait_s` is running, on its `node_list` where that is known. One with a later `submit_s`
    joins the queue then. `runtime_s` is not read. Usage starts from each association's `raw_usage`. Waiting
    jobs with a recorded `priority` start from that, which brings in whatever the replay does not model.
    """

    def __init__(self, queue: Workload, site: Site, now_s: float) -> None:
        jobs, self.now_s, self._count = queue.jobs, float(math.floor(now_s)), len(queue)
        since_s, waits = jobs["submit_s"].to_numpy(float), jobs["wait_s"].isna().to_numpy()
        arrival_s = np.where(waits & (since_s > now_s), since_s, self.now_s)
        order = np.lexsort((since_s, waits, arrival_s))
        table = jobs.iloc[order].reset_index(drop=True).assign(submit_s=arrival_s[order])
        arrivals = Arrivals(replace(queue, jobs=table), order, since_s[order], np.full(len(order), np.inf))
        setup = self.setup = set_up(arrivals.workload, site, arrivals=arrivals)
        self._rows, seen = setup.arrivals.log_row, setup.arrivals.workload
        self.refused: dict[int, str] = {row: why for why, rows in setup.left_out.items() for row in rows}
        if not len(seen):
            return
        self._started_s = np.minimum(setup.arrivals.since_s + seen.jobs["wait_s"].to_numpy(), self.now_s)
        self._running = np.flatnonzero(~np.isnan(self._started_s))
        self._feed = open_feed(seen, None, {ESTIMATE}, 0)
        held, shares = holdings_of(setup, self._running)
        self._state = new_state(setup, self._feed, len(shares))
        self._step = step_for(self._state)
        self._place(held, shares)
        self._parts = self._priority_parts()
        self._adopt_recorded_priorities(seen.jobs["priority"].to_numpy(float))

    def starts_s(
        self,
        runtime_s: ArrayLike,
        *,
        until_s: float = math.inf,
        awaited: int | None = None,
        coarseness: float = 0.0,
    ) -> NDArray[np.float64]:
        """When each job starts, if the jobs run for so long in all. It is NaN for those not reached.

        The replay stops at `until_s`, or when the row `awaited` has started. With a `coarseness`, jobs end
        on a grid whose steps are that share of the time ahead, so a long queue costs few passes.
        """
        starts_s = np.full(self._count, np.nan)
        if not len(self._rows):
            return starts_s
        state, running = _copy(self._state), self._running
        jobs, machine = state.queue.jobs, state.machines
        limit_s = self.setup.arrivals.workload.jobs["request_s"].to_numpy(float, copy=True)
        limit_s[running] = jobs["planned_s"][running]
        shortest_s = np.nan_to_num(self.now_s - self._started_s) + 1
        jobs["runtime_s"] = np.fmax(np.fmin(np.asarray(runtime_s, float)[self._rows], limit_s), shortest_s)
        machine["until_s"], machine["coarseness"] = until_s, coarseness
        machine["awaited"] = next(iter(np.flatnonzero(self._rows == awaited)), NONE)
        starts_s[self._rows] = run_state(state, self._feed, step=self._step)[0]
        return starts_s

    def priorities(self) -> pd.DataFrame:
        """The points that the site gives each job now: for `age`, `fair_share` and all `other` parts."""
        parts = self._parts if len(self._rows) else pd.DataFrame(columns=["age", "fair_share", "other"])
        return parts.set_axis(self._rows).reindex(range(self._count))

    def holdings(self) -> tuple[Records, Records]:
        """The kernel's records of the running jobs, and of their shares of nodes."""
        return self._state.queue.jobs[self._running], self._state.resources.shares[: self._shares]

    def _place(self, held: NDArray[Any], shares: NDArray[Any]) -> None:
        state, running = self._state, self._running
        jobs, started_s = state.queue.jobs, self._started_s[self._running]
        for name in held.dtype.names or ():
            jobs[name][running] = held[name]
        limit_s = state.queue.options["limit_s"][held["option"]]
        jobs["planned_s"][running] = np.maximum(limit_s, self.now_s - started_s + _LAST_MINUTE_S)
        jobs["start_s"][running], jobs["placed"][running] = started_s, True
        jobs["planned_end_s"][running] = started_s + jobs["planned_s"][running]
        state.resources.shares[: len(shares)] = shares
        state.machines["free_share"] = self._shares = len(shares)

    def _priority_parts(self) -> pd.DataFrame:
        setup, rules = self.setup, self.setup.rules
        options = self._state.queue.options[self._state.queue.first_option[setup.kinds]]
        waited_s, fair_share = np.maximum(self.now_s - setup.arrivals.since_s, 0), FairShare(setup)
        factors = np.array([fair_share.factor(number) for number in range(len(setup.tree))])
        return pd.DataFrame(
            {
                "age": rules.weight_age * np.minimum(waited_s / rules.max_age_s, 1),
                "fair_share": rules.weight_fair_share * factors[options["association"]],
                "other": options["points"],
            }
        )

    def _adopt_recorded_priorities(self, recorded: NDArray[np.float64]) -> None:
        known = (recorded > 0) & np.isnan(self._started_s)
        if known.any() and self.setup.rules.weight_age + self.setup.rules.weight_fair_share:
            gaps = (recorded - self._parts.sum(axis=1))[known].groupby(self.setup.kinds[known]).median()
            counts = np.diff(self._state.queue.first_option)
            self._state.queue.options["points"] += np.repeat(
                gaps.reindex(range(len(counts))).fillna(0), counts
            )


def _copy(state: State) -> State:
    machines, *parts = state
    return State(machines.copy(), *(type(part)(*(array.copy() for array in part)) for part in parts))  # type: ignore[arg-type]
