"""DCORAL on sites that it has never seen: each of the eight benchmark logs is left out of training in turn.

    python benchmarks/unseen_sites.py [--work DIR]

Needs the `train` extra.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from common import EIGHT, markdown
from coralq_backfill_sim import replay
from coralq_predictor import Dcoral, Score, evaluate
from coralq_predictor.learning.replay import evaluate_learning
from coralq_predictor.rules import RULES
from trained_models import log_named, model_without, remembered, work_folder

_REPLAY_FIGURES = {
    "slowdown": "mean_bounded_slowdown",
    "longest wait": "max_wait_s",
    "wide jobs' wait": "wide_mean_wait_s",
}


def figures_of(method: str, score: Score) -> dict[str, float]:
    return {
        f"{method} accuracy": score.accuracy,
        f"{method} MAE": score.mae_s,
        f"{method} coverage": score.upper_coverage,
        f"{method} size": score.upper_to_request,
    }


def frozen(name: str, work: Path) -> dict[str, float]:
    return figures_of("dcoral", evaluate(log_named(name), Dcoral(model_without(name, work))))


def learning(name: str, work: Path) -> dict[str, float]:
    result = evaluate_learning(log_named(name), model_without(name, work))
    counts = {"refits": result.refits, "promotions": result.promotions, "rollbacks": result.rollbacks}
    return figures_of("dcoral-learning", result.score) | counts


def rules(name: str, _: Path) -> dict[str, float]:
    figures: dict[str, float] = {}
    for method, rule in RULES.items():
        figures |= figures_of(method, evaluate(log_named(name), rule()))
    return figures


def scheduling(name: str, work: Path) -> dict[str, float]:
    log, figures = log_named(name), {}
    easy = replay(log).metrics()
    estimators = {
        "request": None,
        "dcoral": Dcoral(model_without(name, work)),
        "oracle": log.clipped_runtime_s,
    }
    for method, estimator in estimators.items():
        metrics = replay(log, "boost", estimator, window_s=easy.max_wait_s).metrics()
        for key, of in _REPLAY_FIGURES.items():
            figures[f"{method} {key}"] = getattr(metrics, of) / getattr(easy, of)
    return figures


def rows_for(methods: Iterable[str], figures: Iterable[str]) -> dict[str, str]:
    return {f"{method} {figure}": f"`{method}`, {figure}" for figure in figures for method in methods}


def show(results: pd.DataFrame, title: str, rows: dict[str, str], geometric: bool) -> None:
    table = []
    for figure, name in rows.items():
        values = results[figure].to_numpy(float)
        overall = np.exp(np.log(values).mean()) if geometric else values.mean()
        table.append([name, *(f"{each:.3f}" for each in (*values, overall))])
    markdown([title, *EIGHT, "Geometric mean" if geometric else "Mean"], table)


def main() -> None:
    found: dict[str, dict[str, float]] = {name: {} for name in EIGHT}
    with work_folder(__doc__) as work:
        for part in (frozen, learning, rules, scheduling):
            for name in EIGHT:
                found[name] |= remembered(work / f"{name}-{part.__name__}.json", partial(part, name, work))
    results = pd.DataFrame(found).T
    methods = ("request", "last-two", "last-similar", "dcoral", "dcoral-learning")
    errors = results.div(results["last-similar MAE"], axis=0)
    show(errors, "MAE ÷ last-similar's", {f"{m} MAE": f"`{m}`" for m in methods}, geometric=True)
    show(results, "Six-class accuracy", {f"{m} accuracy": f"`{m}`" for m in methods}, geometric=False)
    counts = [
        [each, *(f"{count:.0f}" for count in results[each])] for each in ("refits", "promotions", "rollbacks")
    ]
    markdown(["While learning", *EIGHT], counts)
    bounds = rows_for(["dcoral", "dcoral-learning", "max-ratio"], ["coverage", "size"])
    show(results, "Upper bound", bounds, geometric=False)
    show(results, "boost ÷ EASY", rows_for(["request", "dcoral", "oracle"], _REPLAY_FIGURES), geometric=True)


if __name__ == "__main__":
    main()
