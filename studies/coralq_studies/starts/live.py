"""Forecasts for a live queue, and for jobs that might join it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coralq_backfill_sim.site import Site
from coralq_backfill_sim.slurm.forward import LiveQueue
from coralq_predictor import Dcoral
from coralq_studies.starts.blend import ENTRY, Blend, Record, Waits
from coralq_studies.starts.features import features_of
from coralq_studies.starts.learner import Examples, Trees, last_fit_point
from coralq_studies.starts.ledger import Floats, Ledger, Questions, Rows, unscaled
from coralq_studies.starts.site_plan import MEDIAN, planned_waits, runtime_quantiles
from coralq_studies.starts.track_record import TrackRecord
from coralq_studies.starts.watch import LiveJob, Watch
from coralq_workloads import Workload
from coralq_workloads.estimator import Job

_DRAWS = 7
_NEW_RECORDED, _OLD_RECORDED, _OLD_EVERY_S = 10, 6, 300.0  # How many forecasts go on the track record.


@dataclass(frozen=True)
class Outlook:
    """The arrays follow `jobs`. A wait is NaN where the job runs, or cannot start as things stand."""

    now_s: float
    site: Site
    jobs: list[LiveJob]
    waits: Waits
    queue: LiveQueue | None  # Its rows are `planned`. None if no job could start.
    planned: Rows
    _runtimes_s: Floats
    _ready_s: Floats


class Forecaster:
    def __init__(self, estimator: Dcoral, record: TrackRecord) -> None:
        self.watch, self.record = Watch(estimator), record
        self._examples, self._random = Examples(), np.random.default_rng(0)
        self._trees: tuple[int, Trees] | None = None
        self._blend = Blend.fit(record.entries[:0], 0.0)
        self._seen, self._old_recorded_s = 0, -np.inf

    def forecast(self, jobs: Sequence[LiveJob], site: Site, now_s: float, cpu_budget_s: float) -> Outlook:
        """`jobs` also has those that ended lately. At the first look, that may be a whole history."""
        watch = self.watch
        watch.look(jobs, now_s)
        self.record.settle(watch.ledger, watch.rows)
        self._blend = Blend.fit(self.record.entries, now_s)
        active = [each for each in jobs if each.end_s is None]
        runtimes_s = runtime_quantiles(watch.estimator, ((each.job, each.start_s) for each in active), now_s)
        ready_s = np.array([np.nan if each.held or each.after else each.job.submit_s for each in active])
        if any(each.after for each in active):
            _, _, plans = _plan(active, ready_s, runtimes_s, site, now_s, 1)
            _release(active, ready_s, now_s + unscaled(plans[:, 0]), runtimes_s[:, MEDIAN], now_s)
        entries = np.zeros(len(active), ENTRY)
        queue, planned, entries["plan"] = _plan(
            active, ready_s, runtimes_s, site, now_s, _DRAWS, cpu_budget_s
        )
        asked = np.flatnonzero(
            np.array([each.competes(now_s) for each in active], bool) & ~np.isnan(entries["plan"][:, 0])
        )
        rows = np.array([watch.rows[active[at].job.job_id] for at in asked], np.int64)
        waits = self._corrected(entries, asked, watch.ledger, rows, now_s)
        self._put_on_record(active, entries, waits, asked, rows, now_s)
        waits = Waits(*(np.maximum(each, ready_s - now_s) for each in waits))
        return Outlook(now_s, site, active, waits, queue, planned, runtimes_s, ready_s)

    def with_job(self, outlook: Outlook, job: Job, cpu_budget_s: float) -> Outlook:
        """The outlook had this job been submitted just then. Only its waits, the last, are filled in."""
        watch, now_s, site = self.watch, outlook.now_s, outlook.site
        job = job._replace(submit_s=now_s, priority=0.0)
        jobs, ready_s = [*outlook.jobs, LiveJob(job)], np.append(outlook._ready_s, now_s)
        runtimes_s = np.vstack(
            [outlook._runtimes_s, runtime_quantiles(watch.estimator, [(job, None)], now_s)]
        )
        entries = np.zeros(len(jobs), ENTRY)
        queue, planned, entries["plan"] = _plan(
            jobs, ready_s, runtimes_s, site, now_s, _DRAWS, cpu_budget_s, only_last=True
        )
        ledger, answer = np.concatenate([watch.ledger, watch.rows_for([job])]), watch.estimator.estimate(job)
        ledger["median_s"][-1], ledger["upper_s"][-1] = answer.estimate_s, answer.upper_s
        waits = self._corrected(
            entries, np.array([len(jobs) - 1]), ledger, np.array([len(ledger) - 1]), now_s
        )
        return Outlook(now_s, site, jobs, waits, queue, planned, runtimes_s, ready_s)

    def _corrected(self, entries: Record, asked: Rows, ledger: Ledger, rows: Rows, now_s: float) -> Waits:
        """The trees answer for the entries `asked`, which are these rows of the ledger."""
        entries["made_s"], entries["trees"] = now_s, entries["plan"]
        entries["waited_s"][asked] = now_s - ledger["arrival_s"][rows]
        if len(asked) and (trees := self._fitted_trees()):
            entries["trees"][asked] = trees.answer(features_of(ledger, Questions.at(ledger, rows, now_s)))
        return self._blend.waits(entries)

    def _fitted_trees(self) -> Trees | None:
        if not (point := last_fit_point(len(self.watch.ledger))):
            return None
        if not self._trees or self._trees[0] != point:
            self._trees = point, self._examples.trees(self.watch.ledger, len(self.watch.ledger))
        return self._trees[1] if self._trees[1].fitted else None

    def _put_on_record(
        self, jobs: list[LiveJob], entries: Record, waits: Waits, asked: Rows, rows: Rows, now_s: float
    ) -> None:
        chosen = self._random.permutation(asked[rows >= self._seen])[:_NEW_RECORDED]
        if not 0 <= now_s - self._old_recorded_s < _OLD_EVERY_S:
            chosen = np.append(chosen, self._random.permutation(asked[rows < self._seen])[:_OLD_RECORDED])
            self._old_recorded_s = now_s
        given = Waits(*(each[chosen] for each in waits))
        self.record.add([jobs[at].job.job_id for at in chosen], entries[chosen], given)
        self._seen = len(self.watch.ledger)


def _plan(
    jobs: list[LiveJob],
    ready_s: Floats,
    runtimes_s: Floats,
    site: Site,
    now_s: float,
    draws: int,
    cpu_budget_s: float = np.inf,
    *,
    only_last: bool = False,
) -> tuple[LiveQueue | None, Rows, Floats]:
    """Replay the jobs that have a `ready_s`. Return their queue, their positions, and all jobs' waits."""
    plans, running = (
        np.full((len(jobs), 2), np.nan),
        np.array([each.start_s is not None for each in jobs], bool),
    )
    planned = np.flatnonzero(~np.isnan(ready_s))
    if running[planned].all():
        return None, planned[:0], plans
    queue = _queue_of([jobs[at] for at in planned], ready_s[planned], site, now_s)
    awaited = len(planned) - 1 if only_last else None
    if awaited not in queue.refused:
        plans[planned] = planned_waits(
            queue, runtimes_s[planned], now_s, draws, awaited=awaited, cpu_budget_s=cpu_budget_s
        )
    plans[running] = plans[planned[list(queue.refused)]] = np.nan
    return queue, planned, plans


def _queue_of(chosen: list[LiveJob], ready_s: Floats, site: Site, now_s: float) -> LiveQueue:
    """On the nodes that are up."""
    table = pd.DataFrame([each.job for each in chosen], columns=list(Job._fields))
    start_s = np.array([each.start_s for each in chosen], float)
    table = table.assign(
        submit_s=np.fmin(ready_s, start_s),
        wait_s=np.maximum(start_s - ready_s, 0),
        runtime_s=table["request_s"],
        node_list=[each.node_list for each in chosen],
        nice=[each.nice for each in chosen],
        allocated_cpus=table["cpus"].where(~np.isnan(start_s), 0),
    )
    site = replace(site, nodes=tuple(node for node in site.nodes if not node.down) or site.nodes)
    return LiveQueue(Workload(table), site, now_s)


def _release(
    jobs: list[LiveJob], ready_s: Floats, starts_s: Floats, runtimes_s: Floats, now_s: float
) -> None:
    """Fill in when dependent jobs will be ready, if each of them starts as soon as it is."""
    positions = {each.job.job_id: at for at, each in enumerate(jobs)}
    starts_s = np.fmin(starts_s, np.array([each.start_s for each in jobs], float))
    followers, missing = defaultdict(list), {}
    for at, each in enumerate(jobs):
        for job_id, _ in each.after if not each.held else ():
            followers[positions[job_id]].append(at)
        missing[at] = 1 if each.after_any else len(each.after)
    known = np.flatnonzero(~np.isnan(starts_s)).tolist()
    for first in known:  # It grows on the way.
        for at in followers[first]:
            missing[at] -= 1
            if missing[at] == 0:
                before = [(positions[job_id], at_start) for job_id, at_start in jobs[at].after]
                times_s = [starts_s[other] + runtimes_s[other] * (not at_start) for other, at_start in before]
                free_s = np.nanmin(times_s) if jobs[at].after_any else max(times_s)
                ready_s[at] = starts_s[at] = max(free_s, jobs[at].job.submit_s, now_s + 1)
                known.append(at)
