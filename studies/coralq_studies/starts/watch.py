"""Keeping a ledger, and an estimator, up to date from one look at a live queue after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coralq_predictor import Dcoral
from coralq_studies.starts.ledger import JOB, Ledger
from coralq_workloads.estimator import Event, Job

_ORDER = {"submitted": 0, "started": 1, "finished": 2}


class LiveJob(NamedTuple):
    """`job.submit_s` is when it became free to start, or will."""

    job: Job
    start_s: float | None = None
    end_s: float | None = None
    state: str = ""  # Of a job that has ended.
    node_list: str = ""
    nice: int = 0
    held: bool = False  # Until someone acts.
    after: tuple[tuple[str, bool], ...] = ()  # Each job that it depends on, and whether its start is enough.
    after_any: bool = False  # One of them is enough.

    def competes(self, now_s: float) -> bool:
        """Whether it waits for nothing but its turn."""
        waits = self.start_s is None and self.end_s is None
        return waits and not (self.held or self.after) and self.job.submit_s <= now_s


class Watch:
    def __init__(self, estimator: Dcoral) -> None:
        self.estimator, self.ledger = estimator, np.zeros(0, JOB)
        self.rows: dict[str, int] = {}  # Each job's latest.
        self._active: dict[str, LiveJob] = {}  # As last seen.
        self._numbers: tuple[dict[str, int], dict[str, int]] = ({}, {})  # Of users, and of partitions.
        self._looked_s = -np.inf

    def look(self, jobs: Sequence[LiveJob], now_s: float) -> None:
        """A job that is held, or requeued, leaves the ledger's queue, and later joins it as a new one."""
        shown = {each.job.job_id: each for each in jobs if each.start_s is not None or each.competes(now_s)}
        events: list[Event] = []
        for job_id, before in list(self._active.items()):
            each = shown.get(job_id)
            if each is None or (before.start_s is not None and each.start_s is None):
                self.ledger["end_s"][self.rows[job_id]] = now_s
                events.append(Event("finished", min(self._looked_s, now_s), self._active.pop(job_id).job))
        new = [
            each._replace(job=each.job._replace(submit_s=self._arrival_s(each)))
            for job_id, each in shown.items()
            if job_id not in self._active and (each.end_s is None or job_id not in self.rows)
        ]
        for each in sorted(new, key=lambda each: each.job.submit_s):
            self._active[each.job.job_id] = LiveJob(each.job)
            events.append(Event("submitted", each.job.submit_s, each.job))
        arrived = [event.job for event in events if event.kind == "submitted"]
        self.rows |= {job.job_id: row for row, job in enumerate(arrived, len(self.ledger))}
        self.ledger = np.concatenate([self.ledger, self.rows_for(arrived)])
        events += (event for job_id in list(self._active) for event in self._news(shown[job_id]))
        events.sort(key=lambda event: (event.time_s, _ORDER[event.kind] if event.runtime_s else 0))
        answers, first = self.estimator.process(events), len(self.ledger) - len(arrived)
        self.ledger["median_s"][first:] = [each.estimate_s for each in answers]
        self.ledger["upper_s"][first:] = [each.upper_s for each in answers]
        self._looked_s = now_s

    def rows_for(self, jobs: Sequence[Job]) -> Ledger:
        """Rows for jobs that have just arrived, with their requests for runtimes."""
        users, queues = self._numbers
        rows = [
            (
                *(job.submit_s, np.inf, np.inf, job.request_s, job.request_s, job.request_s, job.processors),
                *(users.setdefault(job.user, len(users)), queues.setdefault(job.queue, len(queues))),
            )
            for job in jobs
        ]
        return np.array(rows, JOB)

    def _arrival_s(self, each: LiveJob) -> float:
        """It did not compete at the last look, whatever its record says."""
        return min(max(each.job.submit_s, self._looked_s), np.inf if each.start_s is None else each.start_s)

    def _news(self, each: LiveJob) -> list[Event]:
        job_id = each.job.job_id
        events: list[Event] = []
        before, row = self._active[job_id], self.rows[job_id]
        if each.start_s is None:
            return events
        start_s = max(each.start_s, before.job.submit_s)
        if before.start_s is None:
            self.ledger["start_s"][row], self._active[job_id] = start_s, before._replace(start_s=start_s)
            events.append(Event("started", start_s, before.job))
        if each.end_s is not None:
            self.ledger["end_s"][row] = end_s = max(each.end_s, start_s + 1)
            events.append(Event("finished", end_s, self._active.pop(job_id).job, end_s - start_s, each.state))
        return events
