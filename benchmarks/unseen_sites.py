"""DCORAL on sites that it has never seen: each of the six benchmark logs is left out of training in turn.

    python benchmarks/unseen_sites.py [--seeds 3] [--work DIR]

Needs the `train` extra, and about ten minutes a seed on one core. Finished parts are kept in the work
folder, so a stopped run resumes; delete it after a change to the code.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from common import SIX, load, markdown
from coralq_backfill_sim import Metrics, replay
from coralq_predictor import Dcoral, MaxRatio, Model, evaluate
from coralq_predictor.evaluation import first_scored
from coralq_predictor.training import Settings, adapt, model_files
from coralq_predictor.training.transfer import Study, Task
from coralq_predictor.training.validation import validate

_REPLAY_FIGURES = {"slowdown": "mean_bounded_slowdown", "longest": "max_wait_s", "wide": "wide_mean_wait_s"}


def against_easy(name: str, metrics: Metrics, easy: Metrics) -> dict[str, float]:
    return {f"{name} {key}": getattr(metrics, of) / getattr(easy, of) for key, of in _REPLAY_FIGURES.items()}


def rivals(study: Study, task: Task) -> dict[str, float]:
    log = study.logs[task.target]
    rule, easy, bound = study.score("last-similar", task, 0), replay(log).metrics(), evaluate(log, MaxRatio())
    figures = {"max-ratio covers": bound.upper_coverage, "max-ratio size": bound.upper_to_request}
    for method in ("request", "last-two", "last-similar", "xgboost", "ff"):
        score = study.score(method, task, 0)
        figures |= {f"{method} accuracy": score.accuracy, f"{method} MAE": score.mae_s / rule.mae_s}
    for name, known in (("request", None), ("oracle", log.clipped_runtime_s)):
        figures |= against_easy(name, replay(log, "boost", known).metrics(), easy)
    return figures


def unseen(study: Study, task: Task, seed: int, folder: Path) -> dict[str, float]:
    """Through the exported model, as a user would run it."""
    log, rule = study.logs[task.target], study.score("last-similar", task, 0)
    model = model_files.save(study.network("dcoral-ff", task, seed), folder, [], asdict(Settings(seed=seed)))
    score = evaluate(log, Dcoral(model))
    return {
        "dcoral accuracy": score.accuracy,
        "dcoral MAE": score.mae_s / rule.mae_s,
        "dcoral covers": score.upper_coverage,
        "dcoral size": score.upper_to_request,
    } | against_easy("dcoral", replay(log, "boost", Dcoral(model)).metrics(), replay(log).metrics())


def adapted(study: Study, task: Task, seed: int, folder: Path) -> dict[str, float]:
    log, rule = study.logs[task.target], study.score("last-similar", task, 0)
    split = first_scored(len(log))
    result = adapt(log.head(split), folder / "adapted", start=Model(folder), seed=seed)
    score = validate(model_files.load_network(result.model), study.examples[task.target][split:])
    return {
        "adapted accuracy": score.accuracy,
        "adapted MAE": score.mae_s / rule.mae_s,
        "adapted kept": result.kept,
    }


def remembered(path: Path, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    if not path.exists():
        path.write_text(json.dumps(measure()))
        print(path.stem, path.read_text(), file=sys.stderr, flush=True)
    return dict(json.loads(path.read_text()))


def show(results: pd.DataFrame, title: str, rows: list[str], geometric: bool) -> None:
    """One row a figure. A cell is the mean over seeds, and the last column gives the seeds' range."""
    table = []
    for figure in rows:
        values = results.pivot(index="seed", columns="log", values=figure)[list(SIX)].dropna().to_numpy(float)
        overall = np.exp(np.log(values).mean(1)) if geometric else values.mean(1)
        spread = f" ({overall.min():.3f}–{overall.max():.3f})" if np.ptp(overall) else ""
        table.append([figure, *(f"{each:.3f}" for each in values.mean(0)), f"{overall.mean():.3f}{spread}"])
    markdown([title, *SIX, "Geometric mean" if geometric else "Mean"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path("build/unseen-sites"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    study, rows = Study([load(name) for name in SIX], Settings()), []
    for seed in range(options.seeds):
        for name, task in zip(SIX, study.leave_one_out(), strict=True):
            row = remembered(options.work / f"{name}-rivals.json", partial(rivals, study, task))
            for part in (unseen, adapted) if seed == 0 else (unseen,):
                measure = partial(part, study, task, seed, options.work / f"{name}-{seed}")
                row |= remembered(options.work / f"{name}-{seed}-{part.__name__}.json", measure)
            rows.append({"log": name, "seed": seed, **row})
    results = pd.DataFrame(rows)
    methods = ("request", "last-two", "last-similar", "xgboost", "ff", "dcoral", "adapted")
    show(results, "Six-class accuracy", [f"{method} accuracy" for method in methods], geometric=False)
    show(results, "MAE ÷ last-similar's", [f"{method} MAE" for method in methods], geometric=True)
    bounds = [f"{method} {figure}" for figure in ("covers", "size") for method in ("dcoral", "max-ratio")]
    show(results, "Upper bound", [*bounds, "adapted kept"], geometric=False)
    boosts = [f"{name} {figure}" for figure in _REPLAY_FIGURES for name in ("request", "dcoral", "oracle")]
    show(results, "boost ÷ EASY", boosts, geometric=True)
    worst = results[["dcoral longest", "dcoral wide"]].max()
    print(f"Worst log and seed: longest wait {worst.iloc[0]:.2f}×, wide jobs' wait {worst.iloc[1]:.2f}×.")


if __name__ == "__main__":
    main()
