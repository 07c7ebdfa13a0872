"""The child's work: keeping the site and the forecaster current, and wording their answers."""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from coralq_backfill_sim.site import Site, read_site
from coralq_backfill_sim.site.export import export_site
from coralq_common.errors import CoralQError
from coralq_daemon.forecast.messages import Forecast, Look, Trial, number_of
from coralq_daemon.forecast.reasons import Reasons
from coralq_daemon.forecast.slurm_look import live_jobs
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_predictor import Dcoral, Model
from coralq_proto.v1 import starts_pb2 as pb
from coralq_slurm import controller
from coralq_studies.starts.live import Forecaster, Outlook
from coralq_studies.starts.track_record import TrackRecord
from coralq_studies.starts.watch import LiveJob
from coralq_workloads.estimator import Job
from coralq_workloads.readers.store import read_latest
from coralq_workloads.timeline import job_records

RECORD_FILE = "forecasts.npz"
_HISTORY_JOBS = 30_000
_SITE_INTERVALS, _PUZZLED_INTERVALS = 20, 4  # The site is read this seldom, or after a reason that it lacks.
_SAVE_INTERVALS = 4
_REPLAY_SHARE = 0.25  # Of an interval. Replays beyond the first are made only within it.
_TRIAL_CPU_S, _TRIAL_REPLAY_CPU_S = 5.0, 0.3
_MOST_PARTITIONS = 5


class Desk:
    def __init__(self) -> None:
        self._forecaster: Forecaster | None = None
        self._outlook: Outlook | None = None
        self._site: Site | None = None
        self._site_read_s = self._saved_s = -math.inf
        self._puzzles: set[str] = set()
        self._puzzled, self._why_no_site = False, ""

    def look(self, look: Look, records: Sequence[QueuedJob]) -> Forecast:
        began_s, site, now_s = time.process_time(), self._current_site(look), look.now_s
        jobs, waiting = live_jobs(records, now_s)
        record_file = look.store.with_name(RECORD_FILE)
        if self._forecaster is None:
            self._forecaster = Forecaster(Dcoral(Model(look.model)), TrackRecord.load(record_file))
            jobs = [*_history(look.store, {each.job.job_id for each in jobs}), *jobs]
        forecaster = self._forecaster
        if forecaster.watch.estimator.model.folder != look.model:
            forecaster.watch.estimator.model = Model(look.model)
        outlook = self._outlook = forecaster.forecast(jobs, site, now_s, _REPLAY_SHARE * look.interval_s)
        reasons, by_user = Reasons(outlook, waiting), defaultdict(list)
        for at, each in enumerate(outlook.jobs):
            if record := waiting.get(each.job.job_id):
                by_user[each.job.user].append(_message(outlook, at, reasons, controller.full_id(record)))
        self._puzzled |= bool(reasons.puzzles - self._puzzles)
        self._puzzles = reasons.puzzles
        if abs(now_s - self._saved_s) >= _SAVE_INTERVALS * look.interval_s:
            self._saved_s = now_s  # On a full disk, most looks still get their forecast.
            forecaster.record.save(record_file)
        owners = {number_of(each.job_id): user for user, own in by_user.items() for each in own}
        lists = {
            user: pb.ListStartsResponse(jobs=sorted(own, key=_soonest)).SerializeToString()
            for user, own in by_user.items()
        }
        scored, score = forecaster.record.score(now_s)
        # A plain tuple, for which the daemon need not load the forecaster.
        return Forecast(now_s, lists, owners, scored, score and score[:], time.process_time() - began_s)

    def trial(self, trial: Trial) -> bytes:
        forecaster, outlook, began_s = self._forecaster, self._outlook, time.process_time()
        if not (forecaster and outlook):
            raise CoralQError("The forecast is being made anew. Ask again in a moment.")

        def tried(job: Job) -> pb.StartForecast:
            with_job = forecaster.with_job(outlook, job._replace(job_id=""), _TRIAL_REPLAY_CPU_S)
            return _message(with_job, len(outlook.jobs), Reasons(with_job, {}), "")

        response = pb.TryJobsResponse(jobs=map(tried, trial.jobs), made_s=outlook.now_s)
        for job in _alternatives(trial.jobs[0], outlook) if trial.alternatives else ():
            if time.process_time() - began_s > _TRIAL_CPU_S:
                break
            if (other := tried(job)).HasField("forecast_s"):
                response.alternatives.append(other)
        return response.SerializeToString()

    def _current_site(self, look: Look) -> Site:
        intervals = _PUZZLED_INTERVALS if self._puzzled or not self._site else _SITE_INTERVALS
        if abs(look.now_s - self._site_read_s) >= intervals * look.interval_s:
            self._site_read_s, self._puzzled = look.now_s, False
            try:
                self._site, self._why_no_site = self.read_site(), ""
            except CoralQError as error:  # The last reading serves while the database is away.
                self._why_no_site = f"Slurm's configuration cannot be read: {error}"
        if self._site is None:
            raise CoralQError(self._why_no_site)
        return self._site

    def read_site(self) -> Site:
        with tempfile.TemporaryDirectory(prefix="coralq-site-") as folder:
            export_site(folder, days=1, jobs=False)
            return read_site(folder)


def _history(store: Path, shown: set[str]) -> list[LiveJob]:
    try:
        log = read_latest(store, _HISTORY_JOBS)
    except CoralQError:  # It has no finished job yet, or a fault that the daemon reports.
        return []
    ends = zip(job_records(log), *(log.jobs[name] for name in ("wait_s", "runtime_s", "state")), strict=True)
    return [
        LiveJob(job._replace(submit_s=submit_s), submit_s + wait_s, submit_s + wait_s + runtime_s, state)
        for job, wait_s, runtime_s, state in ends
        if job.job_id.partition("#")[0] not in shown and (submit_s := job.submit_s + log.epoch_s)
    ]


def _alternatives(job: Job, outlook: Outlook) -> Iterator[Job]:
    """Half and a quarter of its limit, one that ends before the next reservation, and other partitions."""
    starts_s = (each.start_s - outlook.now_s for each in outlook.site.reservations)
    before_s = min((start_s for start_s in starts_s if start_s > 0), default=0) - 300
    limits_s = {60 * (limit_s // 60) for limit_s in (job.request_s / 2, job.request_s / 4, before_s)}
    yield from (job._replace(request_s=each) for each in sorted(limits_s)[::-1] if 0 < each < job.request_s)
    others = [
        each.name
        for each in outlook.site.partitions
        if each.up and each.name != job.queue and job.request_s <= (each.max_time_s or math.inf)
    ]
    yield from (job._replace(queue=name) for name in others[:_MOST_PARTITIONS])


def _message(outlook: Outlook, at: int, reasons: Reasons, job_id: str) -> pb.StartForecast:
    job, (cause, reason, code) = outlook.jobs[at].job, reasons.of(at)
    message = pb.StartForecast(
        job_id=job_id,
        name=job.name,
        queue=job.queue,
        request_s=job.request_s,
        cause=cause,
        reason=reason,
        slurm_reason=code,
    )
    if not math.isnan(forecast_s := outlook.waits.forecast_s[at]):
        message.forecast_s, message.upper_s = round(forecast_s), round(outlook.waits.upper_s[at])
    return message


def _soonest(message: pb.StartForecast) -> float:
    return message.forecast_s if message.HasField("forecast_s") else math.inf
