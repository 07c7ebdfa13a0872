"""What a result rests on: the log, the model, and the reasons to take it with care."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from coralq_backfill_sim import Schedule
from coralq_common.errors import option
from coralq_studies.estimators import Estimators
from coralq_studies.sites import Sites, left_out_of
from coralq_studies.variants import Variant
from coralq_workloads import Workload

_NAMED_PARTITIONS = 5


@dataclass(frozen=True)
class Provenance:
    log: str
    jobs: int
    dropped: dict[str, int]
    processors: int | None
    synthetic: bool
    model_id: str | None = None  # This and the next two are None unless DCORAL took part.
    quantile: float | None = None
    trained_on_log: bool | None = None  # Also None when the model's card is not at hand.
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        """The JSON keys that every result shares."""
        absent = () if self.model_id else ("model_id", "quantile", "trained_on_log")
        facts = {key: value for key, value in asdict(self).items() if key not in absent}
        return facts | {"notes": list(self.notes)}


def provenance(workload: Workload, estimators: Estimators | None, *, pooled: bool = False) -> Provenance:
    """Pass `estimators` when DCORAL took part, and `pooled` when a replay took the machine for one pool."""
    notes = ["This log is synthetic, so the figures say nothing about a real site."] * workload.synthetic
    trained = estimators.trained_on(workload) if estimators else None
    if trained:
        notes.append("The model was trained on this log, so DCORAL's figures are optimistic.")
    elif estimators and trained is None:
        notes.append(
            f"Whether the daemon's model was trained on this log is unknown; {option('model')} tells."
        )
    if pooled and len(partitions := partitions_of(workload)) > 1:
        shown = ", ".join(partitions[:_NAMED_PARTITIONS]) + ", …" * (len(partitions) > _NAMED_PARTITIONS)
        notes.append(
            f"The log's {len(partitions):,} partitions ({shown}) are replayed as one pool, so a job may run "
            f"where it could not have. Replay one with {option('partitions')}, or give {option('site')} with "
            "the site's nodes."
        )
    return Provenance(
        workload.name,
        len(workload),
        dict(workload.dropped),
        workload.processors,
        workload.synthetic,
        estimators.model_id if estimators else None,
        estimators.quantile if estimators else None,
        trained,
        tuple(notes),
    )


def provenance_of_replays(
    workload: Workload,
    schedules: Mapping[Variant, Schedule],
    estimators: Estimators,
    sites: Sites | None,
    learned: bool = False,
) -> Provenance:
    """The first of `schedules` is the baseline's. The jobs that it could not start count as dropped.

    `learned` says that DCORAL took part in replays other than these.
    """
    learned |= any(each.estimator == "dcoral" for each in schedules)
    pooled = not sites or not sites.as_it_is.nodes or any(each.policy != "slurm" for each in schedules)
    facts = provenance(workload, estimators if learned else None, pooled=pooled)
    baseline, *_ = schedules.values()
    notes = [
        *facts.notes,
        *(sites.warnings if sites else ()),
        *(each.sentence for each in left_out_of(baseline)),
    ]
    if sites and (apart := dict.fromkeys(each.policy_name for each in schedules if each.policy != "slurm")):
        notes.append(
            f"Only slurm runs on the site. The figures of {', '.join(apart)} are of one pool with none of "
            "its rules, and are no forecast."
        )
    for variant, schedule in schedules.items():
        notes += schedule.warnings
        if schedule.left_out != baseline.left_out:
            notes.append(
                f"{variant.label} runs {len(schedule.workload):,} jobs and the baseline "
                f"{len(baseline.workload):,}, so their means are not of the same jobs."
            )
            new = [each for each in left_out_of(schedule) if each not in left_out_of(baseline)]
            notes[-1] += "".join(f" {each.sentence}" for each in new)
        elif variant.changes and np.array_equal(schedule.start_s, baseline.start_s):
            notes.append(f"With {' and '.join(variant.changes)}, every job starts just when it does without.")
    if sites and sites.inference:
        notes.append("Outages, caps and holds were inferred from this same log, which favours the fit.")
        if len(sites.changed) > 1:
            notes[-1] += " They hold after the change too, so raising a limit may show no gain."
    cannot_run = len(workload) - len(baseline.workload)
    return replace(
        facts,
        jobs=len(baseline.workload),
        dropped=facts.dropped | ({"cannot_run": cannot_run} if cannot_run else {}),
        processors=baseline.workload.processors,
        notes=tuple(dict.fromkeys(notes)),
    )


def partitions_of(workload: Workload) -> list[str]:
    """Those that the log names, the one with most jobs first."""
    named = (name for queue in workload.jobs["queue"].value_counts().index for name in queue.split(","))
    return list(dict.fromkeys(filter(None, named)))
