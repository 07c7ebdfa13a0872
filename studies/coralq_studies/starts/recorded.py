"""A log as the queue that its scheduler saw: with the jobs that were cancelled, or had not ended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coralq_studies.starts.ledger import JOB, Floats, Ledger, Rows
from coralq_workloads import Workload
from coralq_workloads import timeline as line


@dataclass(frozen=True)
class RecordedQueue:
    """`workload` and `ledger` have the same rows. The ledger lacks the runtimes until `follow` has run."""

    workload: Workload
    ledger: Ledger
    timeline: line.Timeline
    usable: Rows  # The rows of the log's own usable jobs.

    @classmethod
    def of(cls, log: Workload) -> "RecordedQueue":
        """A usable job with no recorded wait is left out, since nothing says when it ran."""
        unstarted = log.unstarted[log.unstarted["wait_s"].notna()]
        unfinished = log.unfinished[~log.unfinished["job_id"].isin(log.unstarted["job_id"])]
        parts = [log.jobs[log.jobs["wait_s"].notna()], unstarted, unfinished]
        jobs = pd.concat([parts[0], *(part for part in parts[1:] if len(part))], ignore_index=True)
        # Jobs of one second go by their ids, and not by what became of them.
        keys = jobs[["submit_s"]].assign(digits=jobs["job_id"].str.len(), job_id=jobs["job_id"])
        order = keys.sort_values(list(keys.columns), kind="stable").index.to_numpy()
        jobs = jobs.iloc[order].reset_index(drop=True)

        submit_s, runtime_s = jobs["submit_s"].to_numpy(), jobs["runtime_s"].fillna(np.inf).to_numpy()
        left_queue_s = submit_s + jobs["wait_s"].fillna(np.inf).to_numpy()
        start_s, end_s = np.where(runtime_s > 0, left_queue_s, np.inf), left_queue_s + runtime_s
        ledger = np.zeros(len(jobs), JOB)
        for name, times_s in (("arrival_s", submit_s), ("start_s", start_s), ("end_s", end_s)):
            ledger[name] = times_s + log.epoch_s
        ledger["request_s"], ledger["size"] = jobs["request_s"], jobs["processors"]
        ledger["user"], ledger["queue"] = jobs["user"].factorize()[0], jobs["queue"].factorize()[0]
        timeline = _timeline(submit_s, start_s, np.maximum(end_s, np.nextafter(left_queue_s, np.inf)))
        return cls(replace(log, jobs=jobs), ledger, timeline, np.flatnonzero(order < len(parts[0])))

    def follow(self, listener: line.Listener, stops: Iterable[int] = ()) -> Iterator[int]:
        """Tell an estimator of the whole log, and pause just after the submission of each row in `stops`.

        At the end, its answers are in the ledger.
        """
        tell, answers = line.follow(listener, self.workload, self.timeline, (line.ESTIMATE, line.UPPER))
        submissions, told = np.flatnonzero(self.timeline["kind"] == line.SUBMITTED).tolist(), 0
        for row in stops:
            tell(told, submissions[row] + 1)
            told = submissions[row] + 1
            yield row
        tell(told, len(self.timeline))
        self.ledger["median_s"], self.ledger["upper_s"] = answers[:, line.ESTIMATE], answers[:, line.UPPER]


def _timeline(submit_s: Floats, start_s: Floats, end_s: Floats) -> line.Timeline:
    times_s = np.concatenate([end_s, submit_s, start_s])
    order = np.argsort(times_s, kind="stable")[: np.isfinite(times_s).sum()]
    timeline = np.empty(len(order), line.EVENT)
    timeline["kind"], timeline["row"] = np.divmod(order, len(submit_s))
    timeline["time"] = times_s[order]
    timeline["kind"][(timeline["kind"] == line.FINISHED) & np.isinf(start_s[timeline["row"]])] = (
        line.WITHDRAWN
    )
    return timeline
