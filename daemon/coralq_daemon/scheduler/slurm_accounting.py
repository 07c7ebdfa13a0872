"""Learning jobs' ends from sacct, with no gap after downtime.

A stored cursor says up to when every end is known. Each pass reads on from a little before it. The store
ignores ends that it has, so reading twice costs only time.
"""

import time

from coralq_daemon.core import Core
from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.slurm_jobs import FINAL_STATES
from coralq_slurm import RPCError, controller, db
from coralq_slurm.submission import spell_time

_CURSOR = "slurm_cursor_s"
_OVERLAP_S = 300  # Records reach the database a little after their jobs end.
_LONGEST_SPAN_S, _SHORTEST_SPAN_S = 6 * 3600, 2 * _OVERLAP_S
_CROWDED_ROWS = 20_000
_SAVE_EVERY_S = 60
_LONGEST_BACKLOG_S = 3600  # A busy controller may never show an empty queue.


class AccountingFollower:
    def __init__(self, core: Core) -> None:
        self._core = core
        first_s = time.time() - core.settings.follow.catch_up
        self._saved_s = core.site.note(_CURSOR)
        self._read_s: float = first_s if self._saved_s is None else self._saved_s
        self._settled_s = self._read_s  # Up to here, nothing more will appear.
        self._delivered_s = 0.0  # When the controller last had nothing left to hand over.
        self._span_s = _SHORTEST_SPAN_S
        self._backlog_since: float | None = None

    def one_pass(self) -> bool:
        """Read one span of time, and return whether the present is still ahead."""
        cluster = self._core.control.policy.cluster
        if not cluster.has_accounting:
            return False
        now_s = time.time()
        if self._all_delivered(now_s):
            # What was read while the controller held records is read once more, now that it holds none.
            self._delivered_s, self._read_s = now_s, self._settled_s
        since_s = min(self._read_s, now_s)
        until_s = min(since_s + self._span_s, now_s)
        try:
            jobs = db.query(
                *("--allusers", "--duplicates", f"--state={','.join(FINAL_STATES)}"),
                f"--starttime={spell_time(since_s - _OVERLAP_S)}",
                f"--endtime={spell_time(until_s)}",
            )
        except RPCError:
            self._span_s, self._backlog_since = _SHORTEST_SPAN_S, None
            raise
        self._report(jobs)
        wider_s = self._span_s // 2 if len(jobs) > _CROWDED_ROWS else self._span_s * 2
        self._span_s = min(max(wider_s, _SHORTEST_SPAN_S), _LONGEST_SPAN_S)
        if since_s <= self._settled_s:
            self._settled_s = min(until_s, max(self._settled_s, self._delivered_s))
        if self._saved_s is None or abs(self._settled_s - self._saved_s) > _SAVE_EVERY_S:
            self._core.site.save_note(_CURSOR, self._settled_s)
            self._saved_s = self._settled_s
        self._read_s = until_s
        return until_s < now_s

    def _all_delivered(self, now_s: float) -> bool:
        """After an outage of slurmdbd, sacct answers while the controller still holds ends from long ago."""
        try:
            waiting = controller.accounting_backlog()
        except RPCError:
            waiting = 1
        self._backlog_since = (self._backlog_since or now_s) if waiting else None
        return self._backlog_since is None or now_s - self._backlog_since > _LONGEST_BACKLOG_S

    def _report(self, jobs: list[db.Job]) -> None:
        partitions = self._core.control.policy.cluster.partitions
        events = []
        for job in sorted(jobs, key=lambda job: job.end_time or 0):
            partition = partitions.get(job.partition or "")
            limit_min = job.time_limit or (partition.max_time if partition else None)
            mark = Mark.read(job.admin_comment) or self._core.control.soft_limits.get(job.id)
            if mark and mark.time_min == limit_min:
                limit_min = mark.limit_min or limit_min  # A limit that Slurm cut is not the user's request.
            if limit_min and job.start_time and job.end_time and job.state in FINAL_STATES:
                events.append(slurm_jobs.end(job, limit_min))
        self._core.site.report_many(events)
