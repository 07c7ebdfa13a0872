"""The daemon's `Debts`: fed from Slurm's queue, kept in the store, and read by the follower and the hook."""

import threading
from collections.abc import Sequence

from coralq_backfill_sim.debts import Debts
from coralq_daemon import metrics
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.records import Records
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES, has_run
from coralq_daemon.site import Site

_NOTE = "debts"
_SAVE_EVERY_S = 300


class Losses:
    """Thread-safe. Users go by their numeric ids, so the store gains no name."""

    def __init__(self, site: Site) -> None:
        self._site, self._debts, self._lock = site, Debts(site.note(_NOTE)), threading.Lock()
        self._has_ended: dict[tuple[int, int], bool] = {}  # Of the runs at the last look, by id and start.
        self._saved_s = 0.0

    def percent(self, user_id: int | None, now_s: float) -> int:
        with self._lock:
            return self._debts.loss_percent(str(user_id), now_s)

    def follow(self, jobs: Sequence[QueuedJob], records: Records, now_s: float) -> None:
        runs = {(job.id, job.start_time): job for job in jobs if job.start_time and has_run(job)}
        has_ended = {run: job.state in FINAL_STATES for run, job in runs.items()}
        for run, job in runs.items():
            if run not in self._has_ended and job.time_limit:
                mark, request_s = records.mark_of(job), 60.0 * job.time_limit
                rank_s = mark.rank_s if mark and mark.rank_s is not None else request_s
                with self._lock:
                    self._debts.started(run, str(job.user_id), run[1], job.cpus or 1, rank_s, request_s)
            if has_ended[run] and not self._has_ended.get(run):
                with self._lock:
                    self._debts.ended(run, min(job.end_time or now_s, now_s))
        with self._lock:
            for run in self._has_ended.keys() - runs.keys():
                self._debts.ended(run, now_s)
        self._has_ended = has_ended

    def save(self, now_s: float) -> None:
        if abs(now_s - self._saved_s) >= _SAVE_EVERY_S:
            with self._lock:
                saved = self._debts.save(now_s)
                metrics.USERS_WITH_LOSS.set(sum(self._debts.loss_percent(user, now_s) > 0 for user in saved))
            self._site.save_note(_NOTE, saved)
            self._saved_s = now_s
