"""Adapting a trained model to one site, and keeping the result only if it wins on that site's later jobs."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from coralq_common.errors import CoralQError
from coralq_predictor.card import TrainingLog
from coralq_predictor.model import Model
from coralq_predictor.training import model_files
from coralq_predictor.training.examples import (
    Examples,
    ends_of,
    require_enough,
    spread,
    thinned,
    unlabelled_features,
)
from coralq_predictor.training.fit import Progress, fit
from coralq_predictor.training.network import Network
from coralq_predictor.training.settings import Settings
from coralq_predictor.training.validation import Validation, validate
from coralq_workloads.table import Workload

FEWEST_JOBS = 500
CORAL_WEIGHTS = (0.0, 0.1, 1.0, 10.0)
_VALIDATION_SHARE = 0.2
_MAE_NOISE = 0.02  # A few bursts of long jobs decide the MAE, so it is far noisier than the loss.
_EPOCHS, _MOST_STEPS = 8, 600
_RECIPE = Settings(batch_size=256, learning_rate=5e-4)


@dataclass(frozen=True)
class Adaptation:
    model: Model  # The adapted model if it won; else the one already in the folder, or the starting one.
    kept: bool
    training_jobs: int = 0
    validation_jobs: int = 0
    before: Validation | None = None  # None when no job of the target has finished.
    candidates: dict[float, Validation] = field(default_factory=dict)  # By CORAL weight.
    coral_weight: float | None = None  # The best candidate's.


def adapt(
    target: Workload,
    out: str | Path,
    *,
    start: Model | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Adaptation:
    """Fine-tune `start`, by default the shipped model, once for each CORAL weight, and write the best.

    The last fifth of the finished jobs validates. Training takes the jobs that had ended before the first of
    those was submitted, and alignment also takes those that had not, or never did. To win, a candidate needs
    a lower loss than the starting model, and an MAE at most 2% larger. The winner is then trained once more,
    with the validation jobs too, because the latest say most about the next. With no finished job, nothing
    can win.
    """
    start = start or Model()
    model_files.check_folder(Path(out))
    jobs = target.jobs
    if not len(jobs) and len(target.unfinished) >= FEWEST_JOBS:
        return Adaptation(model_files.keep_or_copy(start, Path(out)), kept=False)
    require_enough(target, len(jobs), FEWEST_JOBS)
    split = len(jobs) - round(_VALIDATION_SHARE * len(jobs))
    rows = np.flatnonzero(ends_of(target)[:split] <= jobs["submit_s"].iloc[split])
    if len(rows) < FEWEST_JOBS // 2:
        raise CoralQError(
            f"{target.name}: only {len(rows):,} jobs ended before the last fifth was submitted, "
            "which is too few to train on. Export a longer period."
        )
    training = Examples.of(target.head(split), spread(np.intersect1d(rows, thinned(target))), revised=True)
    validation = Examples.of(target, spread(np.arange(split, len(jobs))))
    unlabelled = unlabelled_features(target, finished=split)

    steps = steps or min(_EPOCHS * len(training) // _RECIPE.batch_size + 1, _MOST_STEPS)
    before = validate(model_files.load_network(start), validation)
    candidates: dict[float, Validation] = {}

    def show(step: int, _: int) -> None:
        if progress:
            progress(len(candidates) * steps + step, (len(CORAL_WEIGHTS) + 1) * steps)

    def fine_tuned(examples: Examples, weight: float) -> Network:
        settings = replace(_RECIPE, steps=steps, coral_weight=weight, seed=seed)
        return fit(
            [examples],
            unlabelled,
            settings,
            model_files.load_network(start).for_one_site(),
            show,
            stored=True,
        )

    for weight in CORAL_WEIGHTS:
        candidates[weight] = validate(fine_tuned(training, weight), validation)
    best = min(candidates, key=lambda each: (not _wins(candidates[each], before), candidates[each].loss))
    kept = _wins(candidates[best], before)
    if kept:
        network = fine_tuned(Examples.joined([training, validation]), best)
        logs = [*start.card.training_logs, TrainingLog.of(target)]
        facts = {"from": start.id, "steps": steps, "coral_weight": best, "seed": seed}
        facts |= {"before": asdict(before), "after": asdict(candidates[best])}
        model = model_files.save(network, Path(out), logs, start.card.settings | {"adaptation": facts})
    else:
        model = model_files.keep_or_copy(start, Path(out))
    show(steps, steps)
    return Adaptation(model, kept, len(training), len(validation), before, candidates, best)


def _wins(candidate: Validation, before: Validation) -> bool:
    return candidate.loss < before.loss and candidate.mae_s <= (1 + _MAE_NOISE) * before.mae_s
