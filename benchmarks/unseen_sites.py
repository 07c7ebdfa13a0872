"""DCORAL on sites that it has never seen: each of the six benchmark logs is left out of training in turn.

    python benchmarks/unseen_sites.py [--seeds 3] [--work DIR]

Needs the `train` extra. With --work, finished parts are kept in that folder, so a stopped run resumes.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from common import SIX, load, markdown
from coralq_backfill_sim import Metrics, replay
from coralq_predictor import Dcoral, MaxRatio, Model, evaluate
from coralq_predictor.evaluation import first_scored
from coralq_predictor.training import Settings, adapt, model_files
from coralq_predictor.training.transfer import Study, Task
from coralq_predictor.training.validation import validate

_REPLAY_FIGURES = {
    "slowdown": "mean_bounded_slowdown",
    "longest wait": "max_wait_s",
    "wide jobs' wait": "wide_mean_wait_s",
}


def against_easy(name: str, metrics: Metrics, easy: Metrics) -> dict[str, float]:
    return {f"{name} {key}": getattr(metrics, of) / getattr(easy, of) for key, of in _REPLAY_FIGURES.items()}


def rivals(study: Study, task: Task) -> dict[str, float]:
    log = study.logs[task.target]
    rule, easy, bound = study.score("last-similar", task, 0), replay(log).metrics(), evaluate(log, MaxRatio())
    figures = {"max-ratio coverage": bound.upper_coverage, "max-ratio size": bound.upper_to_request}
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
        "dcoral coverage": score.upper_coverage,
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


def rows_for(methods: list[str], figures: Iterable[str]) -> dict[str, str]:
    return {f"{method} {figure}": f"`{method}`, {figure}" for figure in figures for method in methods}


def show(results: pd.DataFrame, title: str, rows: dict[str, str], geometric: bool) -> None:
    """`rows` names each figure. A cell is the mean over seeds, and the last column gives their range."""
    table = []
    for figure, name in rows.items():
        values = results.pivot(index="seed", columns="log", values=figure)[list(SIX)].dropna().to_numpy(float)
        overall = np.exp(np.log(values).mean(1)) if geometric else values.mean(1)
        spread = f" ({overall.min():.3f}–{overall.max():.3f})" if np.ptp(overall) else ""
        table.append([name, *(f"{each:.3f}" for each in values.mean(0)), f"{overall.mean():.3f}{spread}"])
    markdown([title, *SIX, "Geometric mean" if geometric else "Mean"], table)


def measure(seeds: int, work: Path) -> pd.DataFrame:
    work.mkdir(parents=True, exist_ok=True)
    study, rows = Study([load(name) for name in SIX], Settings()), []
    for seed in range(seeds):
        for name, task in zip(SIX, study.leave_one_out(), strict=True):
            row = remembered(work / f"{name}-rivals.json", partial(rivals, study, task))
            for part in (unseen, adapted) if seed == 0 else (unseen,):
                figures = partial(part, study, task, seed, work / f"{name}-{seed}")
                row |= remembered(work / f"{name}-{seed}-{part.__name__}.json", figures)
            rows.append({"log": name, "seed": seed, **row})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)  # As `coralq train` does.
    with tempfile.TemporaryDirectory() as scratch:
        results = measure(options.seeds, options.work or Path(scratch))
    methods = ("request", "last-two", "last-similar", "xgboost", "ff", "dcoral", "adapted")
    kept = {"adapted kept": "adapting won its validation"}
    show(results, "Six-class accuracy", {f"{m} accuracy": f"`{m}`" for m in methods} | kept, geometric=False)
    show(results, "MAE ÷ last-similar's", {f"{m} MAE": f"`{m}`" for m in methods}, geometric=True)
    show(results, "Upper bound", rows_for(["dcoral", "max-ratio"], ["coverage", "size"]), geometric=False)
    show(results, "boost ÷ EASY", rows_for(["request", "dcoral", "oracle"], _REPLAY_FIGURES), geometric=True)
    results["dcoral accuracy over last-similar's"] = (
        results["dcoral accuracy"] - results["last-similar accuracy"]
    )
    figures = ["accuracy over last-similar's", "MAE", *_REPLAY_FIGURES]
    extremes = [
        [each, *(f"{results[f'dcoral {each}'].agg(end):.3f}" for end in ("min", "max"))] for each in figures
    ]
    markdown(["`dcoral` over all logs and seeds", "Lowest", "Highest"], extremes)


if __name__ == "__main__":
    main()
