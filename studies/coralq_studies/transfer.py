"""The DCORAL poster's table: methods against pairs of logs, with their mean and variance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from coralq_predictor.training.transfer import Study, Task


@dataclass(frozen=True)
class TaskScore:
    """Means over the seeds."""

    accuracy: float
    mae_s: float


@dataclass(frozen=True)
class TaskScores:
    sources: list[str]
    target: str
    methods: dict[str, TaskScore]


@dataclass(frozen=True)
class MethodScore:
    """Over the tasks."""

    mean_accuracy: float
    accuracy_variance: float
    mean_accuracy_by_seed: list[float]
    geometric_mean_mae_s: float


@dataclass(frozen=True)
class TransferTable:
    tasks: list[TaskScores]
    methods: dict[str, MethodScore]
    synthetic: bool


def transfer_table(
    study: Study,
    tasks: Sequence[Task],
    methods: Sequence[str],
    seeds: int,
    progress: Callable[[int, int], None],
) -> TransferTable:
    accuracy, mae_s = np.empty((2, len(methods), len(tasks), seeds))
    for done, (row, column, seed) in enumerate(
        product(range(len(tasks)), range(len(methods)), range(seeds)), 1
    ):
        score = study.score(methods[column], tasks[row], seed)
        accuracy[column, row, seed], mae_s[column, row, seed] = score.accuracy, score.mae_s
        progress(done, accuracy.size)
    names = [Path(log.name).name.partition(".")[0] or log.name for log in study.logs]
    if len(set(names)) < len(names):
        names = [log.name for log in study.logs]
    scores = list(zip(methods, accuracy, mae_s, strict=True))  # Each is of tasks by seeds.
    return TransferTable(
        [
            TaskScores(
                [names[source] for source in task.sources],
                names[task.target],
                {
                    name: TaskScore(float(right[row].mean()), float(off[row].mean()))
                    for name, right, off in scores
                },
            )
            for row, task in enumerate(tasks)
        ],
        {
            name: MethodScore(
                float(right.mean()),
                float(right.mean(1).var()),
                right.mean(0).tolist(),
                float((off.mean(1) ** (1 / len(tasks))).prod()),
            )
            for name, right, off in scores
        },
        any(log.synthetic for log in study.logs),
    )
