"""The poster's table: methods against pairs of logs, with their mean and variance."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from coralq_cli.output import duration, print_table, say
from coralq_predictor.training.transfer import Study, Task


def transfer_summary(
    study: Study,
    tasks: Sequence[Task],
    methods: Sequence[str],
    seeds: int,
    progress: Callable[[int, int], None],
) -> dict[str, Any]:
    accuracy, mae_s = np.empty((2, len(tasks), len(methods), seeds))
    for done, (row, column, seed) in enumerate(product(*map(range, accuracy.shape)), start=1):
        score = study.score(methods[column], tasks[row], seed)
        accuracy[row, column, seed], mae_s[row, column, seed] = score.accuracy, score.mae_s
        progress(done, accuracy.size)
    names = [Path(log.name).name.partition(".")[0] or log.name for log in study.logs]
    if len(set(names)) < len(names):
        names = [log.name for log in study.logs]

    def by_method(**figures: Any) -> dict[str, Any]:
        return {
            method: {key: values[column].tolist() for key, values in figures.items()}
            for column, method in enumerate(methods)
        }

    return {
        "tasks": [
            {
                "sources": [names[source] for source in task.sources],
                "target": names[task.target],
                "methods": by_method(accuracy=accuracy[row].mean(1), mae_s=mae_s[row].mean(1)),
            }
            for row, task in enumerate(tasks)
        ],
        "methods": by_method(
            mean_accuracy=accuracy.mean((0, 2)),
            accuracy_variance=accuracy.mean(2).var(0),
            mean_accuracy_by_seed=accuracy.mean(0),
            geometric_mean_mae_s=(mae_s.mean(2) ** (1 / len(tasks))).prod(0),
        ),
        "synthetic": any(log.synthetic for log in study.logs),
    }


def print_transfer(summary: dict[str, Any]) -> None:
    """Methods go down the page, because there are more of them than fit across it."""
    tasks = summary["tasks"]
    headers = [
        f"{task['sources'][0] if len(task['sources']) == 1 else 'the others'}\n→ {task['target']}"
        for task in tasks
    ]
    accuracy, error = [], []
    for method, whole in summary["methods"].items():
        cells = [task["methods"][method] for task in tasks]
        figures = [*(cell["accuracy"] for cell in cells), whole["mean_accuracy"]]
        accuracy.append([method, *(f"{each:.3f}" for each in figures), f"{whole['accuracy_variance']:.4f}"])
        error.append(
            [method, *map(duration, [*(cell["mae_s"] for cell in cells), whole["geometric_mean_mae_s"]])]
        )
    print_table(["Accuracy", *headers, "Mean", "Variance"], accuracy)
    say("")
    print_table(["MAE", *headers, "Geometric\nmean"], error)
    say("\nff, cnn and bilstm are the networks of the dcoral rows, trained without CORAL.")
    if summary["synthetic"]:
        say("At least one log is synthetic, so the figures say nothing about real sites.")
