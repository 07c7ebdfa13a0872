"""Replays here, beside the same in another checkout.

    python benchmarks/replay_beside.py ../other/.venv/bin/python

The checkouts alternate, and each time is the least of all its runs. It includes the replay's metrics.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from common import cpu_seconds, load, markdown
from coralq_backfill_sim import POLICIES, replay
from coralq_predictor import Dcoral, LastTwo, Model
from coralq_workloads import Estimator

ROUNDS = 2


def measure() -> dict[str, float]:
    log, model = load("KTH"), Model()
    estimators: dict[str, Callable[[], Estimator | None]] = {
        "request": lambda: None,
        "last-two": LastTwo,
        "dcoral": partial(Dcoral, model),
    }

    def run(policy: str, estimator: str) -> None:
        replay(log, policy, estimators[estimator](), window_s=86400).metrics()

    runs = [*((policy, "request") for policy in POLICIES), ("easy", "last-two"), ("boost", "dcoral")]
    return {
        ", ".join(each): cpu_seconds(partial(run, *each), 15 if "request" in each else 3) for each in runs
    }


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--measure":
        print(json.dumps(measure()))
        return
    times = [
        json.loads(subprocess.check_output([python, __file__, "--measure"]))
        for python in (sys.executable, sys.argv[1]) * ROUNDS
    ]
    rows = []
    for name in times[0]:
        here_s, there_s = (min(each[name] for each in times[first::2]) for first in (0, 1))
        rows.append([name, f"{1000 * here_s:.1f}", f"{1000 * there_s:.1f}", f"{here_s / there_s:.2f}"])
    markdown(["Replay of KTH", "Here, ms", "There, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
