"""How long the jobs waited that started lately, for `status` and Prometheus."""

import time
from bisect import insort
from collections.abc import Iterable

import numpy as np

from coralq_daemon import metrics
from coralq_daemon.batch import Batch
from coralq_daemon.store import Reader
from coralq_proto.v1 import runtime_pb2 as pb

_SPAN_S = 86400
_MOST_STARTS = 10_000


class RecentWaits:
    """One thread at a time may `add`, while any may `describe`."""

    def __init__(self, store: Reader) -> None:
        now_s = time.time()
        self._starts = store.latest_starts(now_s - _SPAN_S, now_s, _MOST_STARTS)  # (start, wait), in order.

    def add(self, batch: Batch) -> None:
        since_s = time.time() - _SPAN_S
        for start_s, submit_s in _starts_in(batch):
            if start_s >= since_s:
                wait_s = max(start_s - submit_s, 0.0)
                insort(self._starts, (start_s, wait_s))
                metrics.WAITS.observe(wait_s)
        if len(self._starts) > 2 * _MOST_STARTS:
            self._starts = self._starts[-_MOST_STARTS:]

    def describe(self, status: pb.StatusResponse) -> None:
        since_s = time.time() - _SPAN_S
        waits_s = [wait_s for start_s, wait_s in self._starts[-_MOST_STARTS:] if start_s >= since_s]
        status.started_jobs = len(waits_s)
        if waits_s:
            status.mean_wait_s = sum(waits_s) / len(waits_s)
            status.median_wait_s, status.p99_wait_s, status.max_wait_s = np.percentile(waits_s, [50, 99, 100])


def _starts_in(batch: Batch) -> Iterable[tuple[float, float]]:
    """Each start and its submission. Of a short job, the daemon may hear only the end."""
    told = {ended.job for active, ended in batch.closed if active.start_s is not None}
    for kind, time_s, job, runtime_s, _ in batch.events:
        if kind == "started" or (kind == "finished" and runtime_s > 0 and job not in told):
            yield time_s - runtime_s, job.submit_s
