"""The poster's experiment: train on some logs, and score on another whose runtimes training never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from coralq_predictor.evaluation import evaluate, first_scored
from coralq_predictor.rules import RULES
from coralq_predictor.training.examples import Examples, require_enough
from coralq_predictor.training.fit import fit
from coralq_predictor.training.network import Network
from coralq_predictor.training.settings import BACKBONES, Settings
from coralq_predictor.training.trees import fit_trees
from coralq_predictor.training.validation import Validation, validate
from coralq_workloads.table import Workload

_TREES = ("random-forest", "xgboost")
# A backbone's name alone is the same network with no CORAL.
METHODS = (*RULES, *_TREES, *BACKBONES, *(f"dcoral-{backbone}" for backbone in BACKBONES))


@dataclass(frozen=True)
class Task:
    """Positions in the study's logs."""

    sources: tuple[int, ...]
    target: int


class Study:
    """Trains each method once for what it depends on, however many tasks share that."""

    def __init__(self, logs: Sequence[Workload], settings: Settings) -> None:
        for log in logs:
            require_enough(log, len(log))
        self.logs, self._settings = logs, settings
        self.examples = [Examples.of(log, np.arange(len(log)), crowd=False) for log in logs]
        self._networks: dict[tuple[str, tuple[int, ...], int | None, int], Network] = {}
        self._trees: dict[tuple[str, tuple[int, ...], int], Callable[[Examples], Validation]] = {}
        self._rules: dict[tuple[str, int], Validation] = {}

    def pairs(self) -> list[Task]:
        return [Task((source,), target) for source, target in permutations(range(len(self.logs)), 2)]

    def leave_one_out(self) -> list[Task]:
        every = range(len(self.logs))
        return [Task(tuple(other for other in every if other != target), target) for target in every]

    def score(self, method: str, task: Task, seed: int) -> Validation:
        """On the target's last 80%."""
        if method in RULES:
            if (method, task.target) not in self._rules:
                score = evaluate(self.logs[task.target], RULES[method]())
                self._rules[method, task.target] = Validation(score.accuracy, score.mae_s)
            return self._rules[method, task.target]
        target = self.examples[task.target]
        scored = target[first_scored(len(target)) :]
        if method not in _TREES:
            return validate(self.network(method, task, seed), scored)
        if (key := (method, task.sources, seed)) not in self._trees:
            self._trees[key] = fit_trees(method, [self.examples[each] for each in task.sources], seed)
        return self._trees[key](scored)

    def network(self, method: str, task: Task, seed: int) -> Network:
        aligned = method.startswith("dcoral-")
        if (key := (method, task.sources, task.target if aligned else None, seed)) not in self._networks:
            settings = replace(
                self._settings,
                backbone=method.removeprefix("dcoral-"),
                coral_weight=self._settings.coral_weight * aligned,
                seed=seed,
            )
            sources = [self.examples[each] for each in task.sources]
            self._networks[key] = fit(sources, self.examples[task.target].features, settings)
        return self._networks[key]
