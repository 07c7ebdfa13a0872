"""Scoring start forecasts on the second half of a log."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_predictor import Dcoral
from coralq_studies.estimators import Estimators
from coralq_studies.provenance import Provenance, provenance
from coralq_studies.replayer import Progress
from coralq_studies.starts import past
from coralq_studies.starts.blend import ENTRY, Blend, Record
from coralq_studies.starts.features import features_of
from coralq_studies.starts.kernel.queue import BY_ARRIVAL, BY_REQUESTS
from coralq_studies.starts.learner import Examples, example_rows, fit_points
from coralq_studies.starts.ledger import Ledger, Questions, Rows, WaitScore, unscaled
from coralq_studies.starts.recorded import RecordedQueue
from coralq_workloads import Workload

if TYPE_CHECKING:
    from coralq_backfill_sim.site import Site

_SCORED_JOBS, _SCORED_ON_A_SITE = 20_000, 1500  # It scores at least so many, and under twice as many.
_RECORD_ON_A_SITE = 1000  # The record thins out, so that it gains at most so many entries as the log doubles.
_REMEMBERED_FITS = 2  # The blend looks back over the forecasts of so many earlier trees.
_BLENDS_PER_FIT = 20


@dataclass(frozen=True)
class WaitScores:
    """`forecasts` has `job_id`, `forecast_s`, `upper_s` and `wait_s` for each job scored."""

    waits: dict[str, WaitScore]
    forecasts: pd.DataFrame
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        waits = {name: score._asdict() for name, score in self.waits.items()}
        return self.provenance.summary() | {"scored_jobs": len(self.forecasts), "waits": waits}


def score_waits(
    workload: Workload,
    site: "Site | None" = None,
    estimators: Estimators | None = None,
    progress: Progress | None = None,
) -> WaitScores:
    """Forecast the waits of an even sample of the log's second half, each as of the job's submission."""
    estimators, queue = estimators or Estimators(), RecordedQueue.of(workload)
    ledger, scored = queue.ledger, _sample(queue, _SCORED_ON_A_SITE if site else _SCORED_JOBS)
    points = [0, *takewhile(lambda point: point < len(ledger), fit_points()), len(ledger)]
    points = points[max(np.searchsorted(points, scored[0], "right") - 1 - _REMEMBERED_FITS, 0) :]
    recorded = example_rows(ledger)
    if site:
        recorded = recorded[np.diff(np.floor(np.log2(recorded + 1) * _RECORD_ON_A_SITE), prepend=-1) > 0]
    rows = np.union1d(scored, recorded[recorded >= points[0]])
    entries = np.zeros(len(rows), ENTRY)
    entries["made_s"] = ledger["arrival_s"][rows]
    entries["start_s"], entries["end_s"] = ledger["start_s"][rows], ledger["end_s"][rows]
    estimator = Dcoral(estimators.model)
    if site:
        from coralq_studies.starts.recorded_site import plan_along_log

        plans = plan_along_log(queue, estimator, site, rows, progress)
    else:
        list(queue.follow(estimator))

    questions, examples = Questions.on_arrival(ledger, rows), Examples()
    features, control = features_of(ledger, questions), np.zeros(len(rows))
    for done, (first, end) in enumerate(pairwise(points), start=1):
        part = slice(*np.searchsorted(rows, [first, end]))
        entries["trees"][part] = examples.trees(ledger, first).answer(features[part])
        if end > scored[0]:
            control[part] = examples.trees(ledger, first, control=True).answer(features[part])[:, 0]
        if progress and not site:
            progress(done, len(points) - 1)
    entries["plan"] = np.where(np.isnan(plans), entries["trees"], plans) if site else entries["trees"]
    given = np.zeros((2, len(rows)))
    for part, blend in _blends(ledger, rows, entries, np.isin(rows, recorded), points):
        given[:, part] = blend.waits(entries[part])

    at = np.searchsorted(rows, scored)
    (forecast_s, upper_s), wait_s = given[:, at].round(), queue.workload.jobs["wait_s"].to_numpy()[scored]
    others = {
        "trees-alone": unscaled(control[at]),
        **({"site-plan": unscaled(entries["plan"][at, 0])} if site else {}),
        "plan-from-estimates": features[at, BY_ARRIVAL],
        "plan-from-requests": features[at, BY_REQUESTS],
        "last-wait": past.users_last_wait_s(ledger, questions.only(at)),
        "no-wait": np.zeros(len(at)),
    }
    waits = {"forecast": WaitScore.of(wait_s, forecast_s, upper_s)}
    waits |= {name: WaitScore.of(wait_s, values) for name, values in others.items()}
    job_ids = queue.workload.jobs["job_id"].iloc[scored].reset_index(drop=True)
    table = pd.DataFrame({"job_id": job_ids, "forecast_s": forecast_s, "upper_s": upper_s, "wait_s": wait_s})
    facts = provenance(workload, estimators)
    notes = [*facts.notes, *(site.warnings if site else ())]
    if unknown := len(workload) - len(queue.usable):
        notes.append(f"{unknown:,} jobs have no recorded wait, and are left out.")
    if site and (refused := int(np.isnan(plans[at, 0]).sum())):
        notes.append(
            f"{refused:,} of the scored jobs cannot run on {site.name}, so their plan is the trees'."
        )
    return WaitScores(waits, table, replace(facts, notes=tuple(notes)))


def _sample(queue: RecordedQueue, least: int) -> Rows:
    half = queue.usable[len(queue.usable) // 2 :]
    if not len(half):
        raise CoralQError(
            f"{queue.workload.name}: this log does not say when its jobs started, so there is no wait to "
            "forecast. Export it with their start times."
        )
    return half[:: max(len(half) // least, 1)]


def _blends(
    ledger: Ledger, rows: Rows, entries: Record, recorded: NDArray[np.bool_], points: list[int]
) -> Iterator[tuple[slice, Blend]]:
    """Stretches of the entries, each with the blend that was fitted as it began."""
    for number, (point, following) in enumerate(pairwise(points)):
        remembered = recorded & (rows >= points[max(number - _REMEMBERED_FITS, 0)])
        step = max(point // (10 * _BLENDS_PER_FIT), 10)
        for first in range(point, following, step):
            part = slice(*np.searchsorted(rows, [first, min(first + step, following)]))
            yield part, Blend.fit(entries[remembered & (rows < first)], ledger["arrival_s"][first])
