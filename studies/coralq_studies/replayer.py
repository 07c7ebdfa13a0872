"""Replaying variants on one log, again and again with jittered submissions. Every study is built on this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from coralq_backfill_sim import Metrics, Schedule, Scheduler, jittered, replay
from coralq_backfill_sim.modes import SiteFactor
from coralq_common.errors import CoralQError, option
from coralq_studies.estimators import Estimators
from coralq_studies.names import fresh
from coralq_studies.sites import Sites
from coralq_studies.variants import NAMED_POLICIES, Variant
from coralq_workloads import Workload
from coralq_workloads.timeline import Listener, recorded_events

Progress: TypeAlias = Callable[[int, int], None]  # Called with the work done, and the work in all.
MOST_REPEATS = 1000


def stage(progress: Progress | None, before: int, size: int, total: int) -> Progress | None:
    """The progress of a part of `size` replays, after `before` of `total`."""
    if progress is None:
        return None
    return lambda done, of: progress(1000 * before + 1000 * size * done // of, 1000 * total)


@dataclass(frozen=True)
class Replayer:
    workload: Workload
    estimators: Estimators = field(default_factory=Estimators)
    window_s: float | None = None  # For the variants of boost that have none of their own.
    sites: Sites | None = None  # For the variants of slurm.
    past: Workload | None = None  # Earlier jobs. An estimator knows those that had ended, as a daemon would.

    def schedules(
        self, variants: Sequence[Variant], seeds: Sequence[int], progress: Progress | None = None
    ) -> Iterator[tuple[int, Variant, Schedule]]:
        """Each variant under each seed. Seed 0 is the log as it is; one seed's variants see the same jobs."""
        for repeat, seed in enumerate(seeds if variants else ()):
            nudged = jittered(self.workload, seed)
            for done, variant in enumerate(variants, start=repeat * len(variants)):
                yield (
                    seed,
                    variant,
                    self._replay(nudged, variant, stage(progress, done, 1, len(seeds) * len(variants))),
                )

    def metrics(
        self,
        variants: Sequence[Variant],
        seeds: Sequence[int],
        progress: Progress | None = None,
        wide_of: int | None = None,
    ) -> dict[Variant, list[Metrics]]:
        """One entry a seed for each variant. No schedule is kept."""
        found: dict[Variant, list[Metrics]] = {variant: [] for variant in variants}
        for _, variant, schedule in self.schedules(list(found), seeds, progress):
            found[variant].append(schedule.metrics(wide_of))
        return found

    def _replay(self, workload: Workload, variant: Variant, progress: Progress | None) -> Schedule:
        policy: Any = variant.policy
        if policy not in NAMED_POLICIES:
            policy = fresh(policy, Scheduler)
        settings = self._settings(variant)
        with ExitStack() as stack:
            # These two learn nothing, so the kernel can have all their answers at once.
            estimator: Any = workload.clipped_runtime_s if variant.estimator == "oracle" else None
            if variant.estimator not in ("request", "oracle"):
                estimator = stack.enter_context(
                    self.estimators.open(variant.estimator, workload, variant.quantile)
                )
                self._teach(estimator)
            return replay(workload, policy, estimator, progress=progress, **settings)

    def _settings(self, variant: Variant) -> dict[str, Any]:
        settings: dict[str, Any] = {"window_s": variant.window_s} | (
            {"mode": variant.mode} if variant.mode else {}
        )
        if variant.policy == "boost" and variant.window_s is None:
            settings["window_s"] = self.window_s
        if variant.policy != "slurm":
            return settings | {"overrun": variant.overrun}
        if self.sites is None:
            raise CoralQError(f"The policy slurm needs a site. Give it with {option('site')}.")
        if variant.strength is not None:
            settings["factor"] = (variant.factor or SiteFactor())._replace(strength=variant.strength)
        return settings | {"site": self.sites.changed_by(variant.changes)}

    def _teach(self, estimator: Listener) -> None:
        if self.past is not None:
            now_s = self.workload.jobs["submit_s"].iloc[0]
            for events in recorded_events(self.past):
                estimator.process(
                    [each for each in events if each.kind == "finished" and each.time_s <= now_s]
                )
