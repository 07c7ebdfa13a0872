"""The demo's two comparisons, each over several made-up inputs. One alone could flatter either side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coralq_backfill_sim import Metrics
from coralq_emulation import Fabric, traffic_trace
from coralq_emulation.fabric import LEARNING_SLACK
from coralq_studies.coflow.paired import PairedComparison, compare_coflow_policies
from coralq_studies.demo_site import SLURM_CONF, demo_log
from coralq_studies.estimators import Estimators
from coralq_studies.ranges import SITE_FIGURES, Range, plain, ranges_of, ratios_of
from coralq_studies.replayer import Progress, Replayer, stage
from coralq_studies.sites import load_sites
from coralq_studies.variants import SITE_AS_IT_IS, Variant

CONTROL, LEARNED, ORACLE = (
    Variant("slurm", each, mode="priority") for each in ("request", "dcoral", "oracle")
)


@dataclass(frozen=True)
class Demo:
    seeds: Sequence[int]
    metrics: dict[Variant, list[Metrics]]  # One entry a seed.

    def ratio(self, variant: Variant, figure: str, to: Variant = SITE_AS_IT_IS) -> Range | None:
        return Range.of(ratios_of(self.metrics[variant], self.metrics[to], figure))

    def summary(self) -> dict[str, Any]:
        def run(variant: Variant) -> dict[str, Any]:
            found = {
                "ranges": ranges_of(self.metrics[variant], SITE_FIGURES),
                "ratios": {figure: self.ratio(variant, figure) for figure in SITE_FIGURES},
            }
            return variant.summary() | {key: plain(ranges) for key, ranges in found.items()}

        return {"seeds": list(self.seeds), "runs": list(map(run, self.metrics))}


def run_demo(jobs: int, seeds: Sequence[int], first: Estimators, progress: Progress | None = None) -> Demo:
    """The first log's estimates come from `first`, such as a daemon, and the others' from this process."""
    metrics: dict[Variant, list[Metrics]] = {each: [] for each in (SITE_AS_IT_IS, CONTROL, LEARNED, ORACLE)}
    own = Estimators()
    for done, seed in enumerate(seeds):
        log = demo_log(jobs, seed)
        replayer = Replayer(log, own if done else first, sites=load_sites(log, SLURM_CONF))
        for variant, found in replayer.metrics(
            list(metrics), [0], stage(progress, done, 1, len(seeds))
        ).items():
            metrics[variant] += found
    return Demo(seeds, metrics)


def run_coflow_demo(seeds: Sequence[int]) -> PairedComparison:
    traces = (traffic_trace("pareto", seed, ports=16, coflows=150) for seed in seeds)
    policies = ["fair", "aalo", "mdrl", "learned", "sebf"]
    return compare_coflow_policies(traces, policies, Fabric(slack=LEARNING_SLACK))
