"""Measure the policies on real TCP, the simulator's error, and the strictness of the bands.

It exits with 1 if a target is missed. On a busy machine, run it under `chrt -r 1`.
"""

import json
import subprocess
import sys
from typing import Any

from common import markdown
from coralq_emulation.testbed.calibration import band_share
from coralq_emulation.testbed.sandbox import namespace_launch
from coralq_emulation.testbed.session import Session
from coralq_emulation.testbed.settings import Settings
from coralq_emulation.thresholds import QUEUES


def emulate() -> dict[str, Any]:
    """Run the command as a user does, and print its medians of three runs."""
    command = [sys.executable, "-m", "coralq_cli", "coflow", "emulate", "--json", "--repeats=3"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    result: dict[str, Any] = json.loads(done.stdout)
    rows = [
        [
            run["policy"],
            f"{run['mean_cct_s']:.3f}",
            f"{run['min_mean_cct_s']:.3f}–{run['max_mean_cct_s']:.3f}",
            f"{run['p95_cct_s']:.2f}",
            f"{result['runs'][0]['mean_cct_s'] / run['mean_cct_s']:.2f}×",
            f"{run['simulated']['mean_cct_s']:.3f} ({simulator_error(run):+.0%})",
        ]
        for run in result["runs"]
    ]
    markdown(["Policy", "Mean CCT (s)", "Range", "p95 (s)", "Speed-up over fair", "Simulated mean (s)"], rows)
    return result


def simulator_error(run: dict[str, Any]) -> float:
    return float(run["simulated"]["mean_cct_s"] / run["mean_cct_s"] - 1)


def least_band_share() -> float:
    """Over each pair of adjacent bands, at a host and at the switch: the worst median of three."""
    settings = Settings(hosts=3)
    with Session(settings, namespace_launch(settings)) as session:
        return min(
            sorted(band_share(session, queue, queue + 1, at_switch=at_switch) for _ in range(3))[1]
            for queue in range(QUEUES - 1)
            for at_switch in (False, True)
        )


def check_targets(result: dict[str, Any]) -> bool:
    runs = {run["policy"]: run for run in result["runs"]}
    mdrl_s = runs["mdrl"]["mean_cct_s"]
    at_least = {
        "fair's mean CCT ÷ mdrl's": (runs["fair"]["mean_cct_s"] / mdrl_s, 1.5),
        "aalo's mean CCT ÷ mdrl's": (runs["aalo"]["mean_cct_s"] / mdrl_s, 1.0),
        "A lone transfer's share of the link rate": (result["calibration"]["lone_link_share"], 0.9),
        "A band's least share of the payload rate, against the next band": (least_band_share(), 0.95),
    }
    checks = [(name, value, f"≥ {target}", value >= target) for name, (value, target) in at_least.items()]
    for name in ("fair", "aalo", "mdrl"):
        error = abs(simulator_error(runs[name]))
        checks.append((f"The simulator's error for {name}", error, "≤ 0.25", error <= 0.25))
    rows = [[name, f"{value:.3f}", target, "met" if met else "MISSED"] for name, value, target, met in checks]
    markdown(["Measure", "Measured", "Target", ""], rows)
    return all(met for *_, met in checks)


if __name__ == "__main__":
    sys.exit(0 if check_targets(emulate()) else 1)
