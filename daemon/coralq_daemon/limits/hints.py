"""The rare hint that Slurm's hook adds to sbatch's output. The hook only looks it up."""

import time
from pathlib import Path

from coralq_daemon.limits.stored import advise_on_store
from coralq_daemon.site import Site
from coralq_studies.limits.rule import Kind, Recurring, kind_of
from coralq_workloads.estimator import Job

_NOTE = "hinted_s"
_RENEW_S = 3600
_RENEW_AT_GROWTH = 1.1  # As after an import.
_LEAST_SAVING_S = 3600
# Nobody reads what sbatch tells a workflow manager, and some of these parse it.
_TOOLS_NAMES, _TOOLS_COMMENTS = ("nf-", "snakejob.", "smk-", "smk.", "cromwell_"), ("rule_", "group_")


class Hints:
    """`take` is for the hook's thread, and `keep_up` for one other."""

    def __init__(self, every_s: float, site: Site, store: Path) -> None:
        self._every_s, self._site, self._store = every_s, site, store
        self._worth_it: dict[tuple[str, Kind], Recurring] = {}
        self._saved: dict[str, float] = site.note(_NOTE) or {}
        self._hinted_s = dict(self._saved)
        self._renew_s, self._renew_at_jobs = 0.0, 0.0

    def take(self, job: Job) -> dict[str, object]:
        """The fields for the hook's reply: none, unless a hint is due."""
        if not self._worth_it or job.name.startswith(_TOOLS_NAMES) or job.comment.startswith(_TOOLS_COMMENTS):
            return {}
        kind = kind_of(job.name, job.comment, job.queue, job.request_s, job.processors)
        found = self._worth_it.get((job.user, kind))
        if (
            not (found and found.suggested_s)
            or job.submit_s < self._hinted_s.get(job.user, 0) + self._every_s
        ):
            return {}
        self._hinted_s[job.user] = job.submit_s
        longest_min = -int(-found.longest_s // 60)
        return {
            "hint_min": int(found.suggested_s // 60),
            "hint_runs": found.runs,
            "hint_ran_min": longest_min,
        }

    def save(self) -> None:
        now_s = time.time()
        recent = {user: at_s for user, at_s in self._hinted_s.copy().items() if now_s < at_s + self._every_s}
        if recent != self._saved:
            self._site.save_note(_NOTE, recent)
            self._saved = recent

    def keep_up(self) -> None:
        self.save()
        jobs = self._site.finished_jobs
        if time.monotonic() >= self._renew_s or jobs > self._renew_at_jobs:
            self._worth_it = {
                (job.user, job.kind): job
                for job in advise_on_store(self._store).jobs
                if job.suggested_s
                and job.suggested_s <= min(job.request_s / 2, job.request_s - _LEAST_SAVING_S)
                and not job.cut_short
            }
            self._renew_s, self._renew_at_jobs = time.monotonic() + _RENEW_S, jobs * _RENEW_AT_GROWTH
