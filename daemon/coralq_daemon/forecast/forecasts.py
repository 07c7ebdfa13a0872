"""The daemon's side: handing each look at the queue to the child, and keeping its latest answer."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from coralq_common.errors import CoralQError
from coralq_daemon.forecast.messages import Failure, Forecast, Look, SomeJobs, Trial, fields_of
from coralq_daemon.logs import Problems, log
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.tasks import repeating
from coralq_daemon.wire import OverLimit
from coralq_proto.v1 import runtime_pb2, starts_pb2
from coralq_workloads.estimator import Job

_JOBS_PER_MESSAGE = 50
_LIFETIME_S = 86400  # A new child reads the store anew, so it sees imports and removals, and stays small.
_LONGEST_ANSWER_S = 3600  # It runs at the lowest priority, and may have to compile.
_TRIALS_AT_ONCE, _TRIAL_WAITS_S = 2, 20  # Each holds one of a server's threads.


class NoForecast(CoralQError):
    """Becomes FAILED_PRECONDITION."""


class _Child:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", "coralq_daemon.forecast.child", str(theirs.fileno())]
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the daemon.
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        self._since = time.monotonic()
        log("forecaster_started", "Forecasting starts.", pid=self._process.pid)

    @property
    def is_spent(self) -> bool:
        return self._process.poll() is not None or time.monotonic() - self._since > _LIFETIME_S

    def ask(self, question: Look | Trial, jobs: Sequence[QueuedJob] = ()) -> Any:
        try:
            for first in range(0, len(jobs), _JOBS_PER_MESSAGE):
                self._pipe.send(SomeJobs(list(map(fields_of, jobs[first : first + _JOBS_PER_MESSAGE]))))
            self._pipe.send(question)
            if not self._pipe.poll(_LONGEST_ANSWER_S):
                raise TimeoutError
            answer = self._pipe.recv()
        except (OSError, EOFError) as error:
            self.stop()
            fate = "gave no answer for an hour" if isinstance(error, TimeoutError) else "has died"
            raise NoForecast(
                f"The process that makes forecasts {fate}. It may lack memory or CPU time."
            ) from error
        if isinstance(answer, Failure):
            raise NoForecast(answer.message)
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


class Forecasts:
    """Thread-safe."""

    def __init__(self, settings: Settings, site: Site, store: Path) -> None:
        self._settings, self._site, self._store = settings, site, store
        self._look: tuple[Sequence[QueuedJob], float] | None = None
        self._latest: Forecast | None = None
        self._child: _Child | None = None
        self._failure = ""
        self._asking, self._trials = threading.Lock(), threading.Semaphore(_TRIALS_AT_ONCE)
        self._wake, self._stopped = threading.Event(), False
        self._why_none = "The first is being made, which after an installation takes a few minutes."
        if settings.scheduler != "slurm":
            self._why_none = 'This daemon follows no Slurm queue: its settings lack scheduler = "slurm".'
        elif not settings.forecast.enabled:
            self._why_none = "They are turned off in this daemon's settings, under [forecast]."

    @contextmanager
    def running(self, problems: Problems) -> Iterator[None]:
        with repeating(
            "start forecast", self._one_pass, self._settings.follow.interval, problems, self._wake
        ):
            try:
                yield
            finally:
                self._stopped = True
                if self._child:
                    self._child.stop()

    def offer(self, jobs: Sequence[QueuedJob], now_s: float) -> None:
        """Take the follower's latest look. One that the child has not begun on is dropped."""
        if self._settings.forecast.enabled:
            self._look = jobs, now_s
            self._wake.set()

    def latest(self) -> Forecast:
        if self._latest is None:
            raise NoForecast(f"There is no forecast of starts. {self._failure or self._why_none}")
        return self._latest

    def trial(self, jobs: Sequence[Job], *, alternatives: bool = False) -> starts_pb2.TryJobsResponse:
        self.latest()
        if not self._trials.acquire(blocking=False):
            raise OverLimit("Other jobs are being tried. Ask again in a moment.")
        try:
            if not self._asking.acquire(timeout=_TRIAL_WAITS_S):
                raise OverLimit("The forecast is being renewed. Ask again in a moment.")
            try:
                assert self._child
                answer = self._child.ask(Trial(list(jobs), alternatives))
            finally:
                self._asking.release()
        finally:
            self._trials.release()
        return starts_pb2.TryJobsResponse.FromString(answer)

    def try_jobs(self, jobs: Sequence[Job]) -> list[starts_pb2.StartForecast]:
        return list(self.trial(jobs).jobs)

    def describe(self, status: runtime_pb2.StatusResponse) -> None:
        if latest := self._latest:
            status.forecast_age_s, status.forecast_cpu_s = max(time.time() - latest.made_s, 0), latest.cpu_s
            status.scored_forecasts = latest.scored
            if latest.score:
                status.forecast_log_error, status.forecast_within_twice, coverage = latest.score
                status.forecast_upper_coverage = coverage or 0.0

    def _one_pass(self) -> None:
        with self._asking:
            look, self._look = self._look, None
            if self._stopped:
                return
            if look is None:
                if self._failure:  # The problem lasts until a forecast is made.
                    raise NoForecast(self._failure)
                return
            if self._child is None or self._child.is_spent:
                if self._child:
                    self._child.stop()
                self._child = _Child()
            question = Look(look[1], self._settings.follow.interval, self._store, self._site.model.folder)
            try:
                self._latest, self._failure = self._child.ask(question, look[0]), ""
            except NoForecast as error:
                if not self._stopped:
                    self._failure = str(error)
                    raise
