"""What alignment adds in a new site's first days, with each of the eight logs as that site.

    python benchmarks/first_days.py [--work DIR]

The model that never saw the log is fine-tuned once the log's first 0, 100, 500 or 2,000 jobs have ended, and
scored on the next 2,000 submissions. Alignment also sees the jobs that have not ended, and before any has,
the first 200. Needs the `train` extra.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from common import EIGHT, markdown
from coralq_predictor.learning import review
from coralq_predictor.training import model_files
from coralq_predictor.training.examples import Examples, ends_of, spread
from coralq_predictor.training.fit import fit
from coralq_predictor.training.network import Network
from coralq_predictor.training.validation import validate
from trained_models import examples_of, log_named, model_without, remembered, work_folder

FINISHED = (0, 100, 500, 2000)
_SCORED_JOBS, _FEWEST_SEEN, _SOURCE_JOBS = 2000, 200, 5000
_TUNING = replace(review.RECIPE, steps=80)
# Whether half of each batch comes from the other logs, and the rest of the recipe.
VARIANTS = {
    "the site alone, aligned with the stored covariance": (False, replace(_TUNING, coral_weight=1)),
    "with the other logs, no alignment": (True, _TUNING),
    "with the other logs, CORAL": (True, replace(_TUNING, coral_weight=1)),
    "with the other logs, CORAL within classes": (
        True,
        replace(_TUNING, coral_weight=1, alignment="classes"),
    ),
    "with the other logs, CORAL on half the bottleneck": (
        True,
        replace(_TUNING, coral_weight=1, alignment="part"),
    ),
    "with the other logs, centre loss": (True, replace(_TUNING, centre_weight=0.1)),
}


def first_days(name: str, work: Path) -> dict[str, float]:
    """Each variant's MAE and loss over those of the model as it was."""
    log, base = log_named(name).head(10_000), model_files.load_network(model_without(name, work))
    site, end_s = Examples.of(log, crowd=False), ends_of(log)
    others = [examples_of(each) for each in EIGHT if each != name]
    source, figures = (
        Examples.joined([each[spread(np.arange(len(each)), _SOURCE_JOBS)] for each in others]),
        {},
    )
    for finished in FINISHED:
        ended = np.argsort(end_s, kind="stable")[:finished]
        seen = max(np.searchsorted(log.jobs["submit_s"], end_s[ended].max(initial=0), "right"), _FEWEST_SEEN)
        scored, labelled = site[seen : seen + _SCORED_JOBS], [site[ended]] * bool(finished)
        networks: dict[str, Network] = {}
        if finished:
            networks["the site alone, no alignment"] = review.fine_tuned(base, site[ended])
        for variant, (mixed, settings) in VARIANTS.items():
            if sources := [source] * mixed + labelled:
                steps = settings.steps if mixed else review.steps_for(finished)
                target = site.features[:seen]
                networks[variant] = fit(
                    sources, target, replace(settings, steps=steps), base.for_one_site(), stored=not mixed
                )
        before = validate(base, scored)
        for variant, network in networks.items():
            after = validate(network, scored)
            figures[f"MAE|{finished}|{variant}"] = after.mae_s / before.mae_s
            figures[f"Loss|{finished}|{variant}"] = after.loss / before.loss
    return figures


def main() -> None:
    with work_folder(__doc__) as work:
        found = [
            remembered(work / f"{name}-first-days.json", partial(first_days, name, work)) for name in EIGHT
        ]
    means = np.exp(np.log(pd.DataFrame(found)).mean())

    def cell(key: str) -> str:
        return f"{means[f'MAE|{key}']:.3f} / {means[f'Loss|{key}']:.3f}" if f"MAE|{key}" in means else "-"

    variants = ("the site alone, no alignment", *VARIANTS)
    rows = [[variant, *(cell(f"{finished}|{variant}") for finished in FINISHED)] for variant in variants]
    markdown(["Fine-tuned on (MAE / loss)", *(f"{finished:,} jobs" for finished in FINISHED)], rows)


if __name__ == "__main__":
    main()
