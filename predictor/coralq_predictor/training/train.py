"""From logs to a model folder."""

from collections.abc import Sequence
from pathlib import Path

from coralq_predictor.card import TrainingLog
from coralq_predictor.model import Model
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.export import check_folder, export
from coralq_predictor.training.fit import Progress, fit
from coralq_predictor.training.settings import Settings
from coralq_workloads.errors import CoralQError
from coralq_workloads.table import Workload

FEWEST_JOBS = 200


def train(
    sources: Sequence[Workload],
    out: str | Path,
    *,
    target: Workload | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train on the sources, aligned with the target's unlabelled jobs, and write the model to `out`."""
    settings = settings or Settings()
    check_folder(Path(out))
    if not sources:
        raise CoralQError("Training needs at least one log.")
    for log in (*sources, *([] if target is None else [target])):
        require_enough_jobs(log, FEWEST_JOBS)
    unlabelled = None if target is None else Examples.of(target).features
    network = fit([Examples.of(source) for source in sources], unlabelled, settings, progress)
    logs = [TrainingLog.of(source) for source in sources]
    logs += [] if target is None else [TrainingLog.of(target, labelled=False)]
    export(network, Path(out), logs, settings)
    return Model(out)


def require_enough_jobs(log: Workload, fewest: int) -> None:
    log.require_jobs()
    if len(log) < fewest:
        raise CoralQError(
            f"{log.name}: {len(log):,} usable jobs are too few to train on; it takes {fewest:,}. "
            "Export a longer period, or use the shipped model, which needs no training."
        )
