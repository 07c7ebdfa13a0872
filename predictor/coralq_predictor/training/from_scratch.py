"""From logs to a new model."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_predictor.card import TrainingLog
from coralq_predictor.model import Model
from coralq_predictor.training import model_files
from coralq_predictor.training.examples import Examples, require_enough, unlabelled_features
from coralq_predictor.training.fit import Progress, fit
from coralq_predictor.training.made_up import made_up_log, unlimited_examples
from coralq_predictor.training.settings import Settings
from coralq_workloads.table import Workload


def train(
    sources: Sequence[Workload],
    out: str | Path,
    *,
    target: Workload | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    made_up: bool = False,
) -> Model:
    """Train on the sources, aligned with the target's jobs, and write the model to `out`.

    The loss never sees the target's runtimes. To learn from them, pass the result to `adapt`. With
    `made_up`, it also trains on made-up arrays and workflows, and on the sources with unset time limits.
    """
    settings = settings or Settings()
    model_files.check_folder(Path(out))
    if not sources:
        raise CoralQError("Training needs at least one log.")
    for source in sources:
        require_enough(source, len(source))
    logs, unlabelled = [TrainingLog.of(source) for source in sources], None
    if target is not None:
        require_enough(target, len(target) + len(target.unfinished))
        logs.append(TrainingLog.of(target, labelled=False))
        unlabelled = unlabelled_features(target)
    examples = [Examples.for_training(source) for source in sources]
    if made_up:
        logs.append(TrainingLog.of(extra := made_up_log()))
        examples += [Examples.for_training(extra), Examples.joined(list(map(unlimited_examples, sources)))]
    network = fit(examples, unlabelled, settings, progress=progress)
    return model_files.save(network, Path(out), logs, asdict(settings))
