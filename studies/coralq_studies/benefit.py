"""Did it help? A period replayed with what CoralQ really did to its jobs, and without."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from coralq_backfill_sim import Metrics, Schedule, jittered
from coralq_backfill_sim.slurm.replay import replay_site
from coralq_common.errors import CoralQError, option
from coralq_studies.applied import factors_of, with_applied
from coralq_studies.choices import surely_gains
from coralq_studies.effects import Effects, effects_of
from coralq_studies.estimators import Estimators
from coralq_studies.fidelity import Fidelity, fidelity_of
from coralq_studies.provenance import Provenance, provenance_of_replays
from coralq_studies.ranges import SITE_FIGURES, SLOWDOWN, Range, plain, ranges_of, ratios_of
from coralq_studies.replayer import MOST_REPEATS, Progress, stage
from coralq_studies.sites import Sites, load_sites, not_modelled_of
from coralq_studies.variants import SITE_AS_IT_IS
from coralq_workloads import Workload

if TYPE_CHECKING:
    from coralq_backfill_sim.site import Site

Verdict: TypeAlias = Literal["helped", "harmed", "unclear"]
_WARM_UP_S = 28 * 86400  # Four of the usual half-lives of fair share.
_LARGE_LOG_JOBS = 100_000


@dataclass(frozen=True, eq=False)
class Benefit:
    """All is of the period's jobs. Unless `fidelity.forecast`, it holds for the model and not the site.

    The metrics have one entry a repeat. The schedules are the first repeat's, which is the log as it is.
    """

    without: Schedule
    with_coralq: Schedule
    metrics_without: list[Metrics]
    metrics_with: list[Metrics]
    fidelity: Fidelity  # Of the replay with CoralQ, which is what happened.
    fidelity_without: Fidelity  # If this is no worse, the record shows no trace of CoralQ.
    effects: Effects
    sites: Sites
    provenance: Provenance

    @property
    def repeats(self) -> int:
        return len(self.metrics_with)

    @property
    def recorded(self) -> Metrics:
        jobs = self.with_coralq.workload.jobs
        start_s = (jobs["submit_s"] + jobs["wait_s"]).to_numpy()
        return replace(self.with_coralq, start_s=start_s, ran_s=None).metrics()

    @property
    def period_s(self) -> tuple[float, float]:
        """The first and the last submission, on the log's clock."""
        submit_s = self.without.workload.jobs["submit_s"]
        return float(submit_s.iloc[0]), float(submit_s.iloc[-1])

    @property
    def jobs_with_factor(self) -> int:
        return int((self.without.workload.jobs[["first", "later"]] != 0).any(axis=1).sum())

    @property
    def jobs_with_soft_limit(self) -> int:
        return int((self.without.workload.jobs["soft_limit_s"] > 0).sum())

    def ratio(self, figure: str = SLOWDOWN) -> Range | None:
        """With ÷ without, in each repeat. None where the figure is absent, or was zero without CoralQ."""
        return Range.of(ratios_of(self.metrics_with, self.metrics_without, figure))

    @property
    def wait_saved_s(self) -> Range | None:
        """Over all the period's jobs."""
        pairs = zip(self.metrics_without, self.metrics_with, strict=True)
        return Range.of([(before.mean_wait_s - after.mean_wait_s) * after.jobs for before, after in pairs])

    @property
    def verdict(self) -> Verdict:
        """By slowdown. The costs stand beside it, and are for the site to weigh."""
        if surely_gains(self.metrics_with, self.metrics_without):
            return "helped"
        return "harmed" if surely_gains(self.metrics_without, self.metrics_with) else "unclear"

    def summary(self) -> dict[str, Any]:
        """What `coralq benefit --json` prints, but for the answer in words."""
        recorded, sites, epoch_s = self.recorded, self.sites, self.without.workload.epoch_s
        return {
            "fidelity": asdict(self.fidelity),
            **self.provenance.summary(),
            "site": sites.as_it_is.name,
            "not_modelled": not_modelled_of(sites),
            "inferred": sites.inference and sites.inference.summary(),
            "verdict": self.verdict,
            "since_s": epoch_s + self.period_s[0],
            "until_s": epoch_s + self.period_s[1],
            "jobs_with_factor": self.jobs_with_factor,
            "jobs_with_soft_limit": self.jobs_with_soft_limit,
            "repeats": self.repeats,
            "recorded": {figure: getattr(recorded, figure) for figure in SITE_FIGURES},
            "with": plain(ranges_of(self.metrics_with, SITE_FIGURES)),
            "without": plain(ranges_of(self.metrics_without, SITE_FIGURES)),
            "ratios": plain({figure: self.ratio(figure) for figure in SITE_FIGURES}),
            **plain({"wait_saved_s": self.wait_saved_s}),
            "log_error_without": self.fidelity_without.log_error,
            "effects": asdict(self.effects),
        }


def benefit_of(
    workload: Workload,
    site: "Site | str | Path",
    *,
    store: str | Path | None = None,
    infer: bool = False,
    repeats: int | None = None,
    progress: Progress | None = None,
) -> Benefit:
    """Replay the period in which CoralQ acted, with its real site factors and soft limits and without.

    They come from `store`, which is the daemon's state folder or a backup, and may be the log too. With no
    store, read the log with `columns={"comment": "AdminComment"}`, for CoralQ's marks. Each side is replayed
    `repeats` times with jitter: 10 by default, and 5 past 100,000 jobs.
    """
    workload.require_jobs()
    workload = with_applied(workload, store)
    begin_s = workload.jobs["submit_s"][workload.jobs["in_period"]].min()
    workload = workload.since(begin_s - _WARM_UP_S)
    if repeats is None:
        repeats = 10 if len(workload) <= _LARGE_LOG_JOBS else 5
    if not 2 <= repeats <= MOST_REPEATS:
        raise CoralQError(f"{option('repeats', repeats)}: give 2 to {MOST_REPEATS:,}.")
    sites = load_sites(workload, site, infer=infer)
    if not sites.as_it_is.priority.multifactor and workload.jobs["most"].any():
        raise CoralQError(
            f"{sites.as_it_is.name}: site factors need PriorityType=priority/multifactor. "
            "Give the site as it was in that period."
        )

    def replays(seed: int) -> tuple[Schedule, Schedule]:
        nudged = jittered(workload, seed)
        soft_s = nudged.jobs["soft_limit_s"]
        limits: dict[str, Any] = {}
        if soft_s.any():
            limits = {"mode": "soft-limit", "estimator": soft_s.where(soft_s > 0, nudged.jobs["request_s"])}
        first, second = (stage(progress, 2 * seed + each, 1, 2 * repeats) for each in (0, 1))
        return (
            replay_site(nudged, sites.as_it_is, progress=first),
            replay_site(nudged, sites.as_it_is, applied=factors_of(nudged), progress=second, **limits),
        )

    whole = replays(0)
    without, with_coralq = map(_of_period, whole)
    metrics = [(without.metrics(), with_coralq.metrics())]
    for seed in range(1, repeats):
        before, after = (_of_period(each).metrics() for each in replays(seed))
        metrics.append((before, after))
    facts = provenance_of_replays(workload, {SITE_AS_IT_IS: whole[0]}, Estimators(), sites)
    fidelity, unaided = (fidelity_of(each, site_given=True) for each in (with_coralq, without))
    notes = [*facts.notes, *_doubts(workload, fidelity, unaided)]
    return Benefit(
        without,
        with_coralq,
        [before for before, _ in metrics],
        [after for _, after in metrics],
        fidelity,
        unaided,
        effects_of(without, with_coralq),
        sites,
        replace(facts, jobs=len(without.workload), notes=tuple(notes)),
    )


def _of_period(schedule: Schedule) -> Schedule:
    jobs = schedule.workload.jobs
    kept = jobs["in_period"].to_numpy()
    if not kept.any():
        raise CoralQError(
            f"{schedule.workload.name}: no job of the period in which CoralQ acted can run on this site. "
            "Check that the log and the site belong together."
        )
    return replace(
        schedule,
        workload=replace(schedule.workload, jobs=jobs[kept].reset_index(drop=True)),
        start_s=schedule.start_s[kept],
        estimate_s=schedule.estimate_s[kept],
        ran_s=schedule.runtime_s[kept],
    )


def _doubts(workload: Workload, fidelity: Fidelity, unaided: Fidelity) -> list[str]:
    doubts = []
    if workload.format == "store" and not fidelity.forecast:
        doubts.append(
            "The store does not know when a job was held, waited for another, or was cancelled. The jobs.txt "
            f"of `coralq site export` does: give that as the log, with {option('store')}."
        )
    if (fidelity.log_error or 0) > (unaided.log_error or 0):
        doubts.append("The replay without CoralQ fits the recorded waits better than the replay with it.")
    return doubts
