"""The site's plan at past moments of a log, made from what the controller would have shown then."""

from dataclasses import replace

import numpy as np

from coralq_backfill_sim.site import Site
from coralq_backfill_sim.slurm.associations import Associations
from coralq_backfill_sim.slurm.forward import LiveQueue
from coralq_predictor import Dcoral
from coralq_studies.replayer import Progress
from coralq_studies.starts import past
from coralq_studies.starts.ledger import Floats, Questions, Rows
from coralq_studies.starts.recorded import RecordedQueue
from coralq_studies.starts.site_plan import planned_waits, runtime_quantiles
from coralq_workloads.timeline import job_records

_DRAWS = 3
_GIVEN_AT_START = {"wait_s": np.nan, "allocated_cpus": 0, "allocated_nodes": 0, "node_list": ""}


def plan_along_log(
    queue: RecordedQueue, estimator: Dcoral, site: Site, rows: Rows, progress: Progress | None
) -> Floats:
    """`planned_waits` for each row on its arrival, or NaN if the site cannot run it."""
    log, ledger, usage = queue.workload, queue.ledger, _Usage(queue, site)
    records, plans = job_records(log), np.full((len(rows), 2), np.nan)
    jobs = log.jobs.assign(priority=0.0, runtime_s=np.nan, state="")  # A log's priority is a job's last.
    if not site.associations:  # Every user then stands directly under root.
        jobs = jobs.assign(account="")
    peaks = past.peaks(ledger, Questions.on_arrival(ledger, rows))[:, 0]
    submit_s, start_s = jobs["submit_s"].to_numpy(), (jobs["submit_s"] + jobs["wait_s"]).to_numpy()
    for done, row in enumerate(queue.follow(estimator, rows.tolist())):
        known, moment_s = ledger[: row + 1], ledger["arrival_s"][row]
        active = np.flatnonzero((known["end_s"] > moment_s) | (known["arrival_s"] == moment_s))
        running = known["start_s"][active] < moment_s
        table = jobs.iloc[active].reset_index(drop=True)
        table = table.assign(**{name: table[name].where(running, no) for name, no in _GIVEN_AT_START.items()})
        # A size that was inferred from the log may be a later peak.
        size = max(peaks[done], known["size"][active][running].sum())
        pool = int(size) if log.processors_inferred or not log.processors else log.processors
        live = LiveQueue(replace(log, jobs=table, processors=pool), usage.at(row), submit_s[row])
        if (last := len(active) - 1) not in live.refused:
            starts = (
                (records[at], start_s[at] if runs else None) for at, runs in zip(active, running, strict=True)
            )
            quantiles_s = runtime_quantiles(estimator, starts, submit_s[row])
            plans[done] = planned_waits(live, quantiles_s, submit_s[row], _DRAWS, awaited=last)[last]
        if progress:
            progress(done + 1, len(rows))
    return plans


class _Usage:
    """Fair-share usage from the log's own jobs, since an export holds that of its last day."""

    def __init__(self, queue: RecordedQueue, site: Site) -> None:
        jobs, self._site, self._ledger = queue.workload.jobs, site, queue.ledger
        self._associations, self._counts = Associations(site), np.zeros(len(jobs), np.int64)
        self._owners = np.zeros(len(jobs), np.int64)
        for row, owner in enumerate(zip(jobs["user"], jobs["account"], jobs["queue"], strict=True)):
            self._owners[row], self._counts[row] = self._associations.of(*owner), len(self._associations.all)

    def at(self, row: int) -> Site:
        """The site as that row arrives, with the users who have shown themselves by then."""
        jobs, now_s = self._ledger[:row], self._ledger["arrival_s"][row]
        life_s = (self._site.priority.half_life_s or 1e10) / np.log(2)
        since, until = (np.exp(np.minimum(jobs[name] - now_s, 0) / life_s) for name in ("start_s", "end_s"))
        used = np.bincount(
            self._owners[:row], jobs["size"] * life_s * np.maximum(until - since, 0), self._counts[row]
        )
        listed = [
            replace(each, raw_usage=amount)
            for each, amount in zip(self._associations.all, used.tolist(), strict=False)
        ]
        return replace(self._site, associations=tuple(listed))
