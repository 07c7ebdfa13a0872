"""Start forecasts on the second halves of four public logs, beside their control and two rules.

    python benchmarks/start_forecasts.py

DCORAL is a model that has not seen the log.
"""

import numpy as np

from common import load, markdown
from coralq_studies import Estimators, score_waits
from trained_models import model_without, work_folder

LOGS = ("Lonestar6", "Theta", "KTH", "CTC")
COLUMNS = {
    "last-wait": "The user's last wait",
    "plan-from-requests": "Plan by arrival, from requests",
    "plan-from-estimates": "The same, from DCORAL",
    "trees-alone": "Trees without plans",
    "forecast": "The forecast",
}


def main() -> None:
    with work_folder(__doc__) as work:
        estimators = {name: Estimators(model_without(name, work).folder) for name in LOGS}
        scores = {name: score_waits(load(name), estimators=estimators[name]).waits for name in LOGS}
    errors = np.array([[scores[name][column].log_error for column in COLUMNS] for name in LOGS])
    means = np.exp(np.log(errors).mean(axis=0))
    rows = [
        [name, *(f"{each:.2f}" for each in row), f"{scores[name]['forecast'].upper_coverage:.1%}"]
        for name, row in zip(LOGS, errors, strict=True)
    ]
    rows.append(["The forecast ÷ this, geometric mean", *(f"{means[-1] / each:.2f}" for each in means), ""])
    markdown(["Log", *COLUMNS.values(), "Its bound covers"], rows)


if __name__ == "__main__":
    main()
