"""The poster's table and its t-SNE picture, from `coralq transfer` on three logs.

python benchmarks/poster_table.py
"""

import json
import subprocess
import sys
from pathlib import Path

from common import log_path, markdown

_PICTURE = Path(__file__).parents[1] / "docs" / "images" / "bottleneck.png"
_LOGS = {"KTH": "KTH", "CTC": "CTC", "BLUE": "SDSC-BLUE"}


def main() -> None:
    command = ["transfer", *map(log_path, _LOGS.values()), "--steps", "1000", "--tsne", _PICTURE, "--json"]
    summary = json.loads(subprocess.check_output([sys.executable, "-m", "coralq_cli", *map(str, command)]))
    tasks, rule = summary["tasks"], summary["methods"]["last-similar"]
    rows = [
        [
            f"`{method}`",
            *(f"{task['methods'][method]['accuracy']:.3f}" for task in tasks),
            f"{whole['mean_accuracy']:.3f}",
            f"{whole['accuracy_variance']:.4f}",
            f"{whole['geometric_mean_mae_s'] / rule['geometric_mean_mae_s']:.3f}",
        ]
        for method, whole in summary["methods"].items()
    ]

    def short(file: str) -> str:
        return next(name for name in _LOGS if name in file)

    pairs = [f"{short(task['sources'][0])} → {short(task['target'])}" for task in tasks]
    markdown(["Method", *pairs, "Mean", "Variance", "MAE ÷ `last-similar`'s"], rows)


if __name__ == "__main__":
    main()
