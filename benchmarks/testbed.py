"""Measure the policies on real TCP, the simulator's error, and the strictness of the bands.

Other work adds to the times. On a busy machine, run it under `chrt -r 1`.
"""

import argparse
import sys
from itertools import product
from typing import Any

from coflow_common import coflow, facebook_path
from common import markdown
from coralq_emulation.testbed.calibration import band_share
from coralq_emulation.testbed.sandbox import namespace_launch
from coralq_emulation.testbed.session import Session
from coralq_emulation.testbed.settings import Settings
from coralq_emulation.thresholds import QUEUES


def emulate(*arguments: object) -> dict[str, Any]:
    result = coflow("emulate", *arguments)
    if result["calibration"]["cpu_bound"]:
        sys.exit("Cannot measure: the CPU, not the link, was the limit. Stop other work.")
    return result


def on_facebook() -> None:
    policies = (f"--policy={name}" for name in ("aalo", "mdrl", "learned"))
    runs = emulate(facebook_path(), "--repeats=1", *policies)["runs"]
    rows = [
        [
            f"`{run['policy']}`",
            f"{run['mean_cct_s']:.4f}",
            f"{runs[0]['mean_cct_s'] / run['mean_cct_s']:.2f}×",
            f"{run['simulated']['mean_cct_s']:.4f} ({simulator_error(run):+.0%})",
        ]
        for run in runs
    ]
    markdown(["Folded FB2010, on real TCP", "Mean CCT (s)", "Speed-up over `aalo`", "Simulated (s)"], rows)


def on_builtin() -> None:
    result = emulate("--repeats=3")
    rows = [
        [
            f"`{run['policy']}`",
            f"{run['mean_cct_s']:.3f}",
            f"{run['min_mean_cct_s']:.3f}–{run['max_mean_cct_s']:.3f}",
            f"{run['p95_cct_s']:.2f}",
            f"{result['runs'][0]['mean_cct_s'] / run['mean_cct_s']:.2f}×",
            f"{run['simulated']['mean_cct_s']:.3f} ({simulator_error(run):+.0%})",
        ]
        for run in result["runs"]
    ]
    markdown(
        ["On real TCP", "Mean CCT (s)", "Range", "p95 (s)", "Speed-up over `fair`", "Simulated (s)"], rows
    )
    check_targets(result)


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


def check_targets(result: dict[str, Any]) -> None:
    runs = {run["policy"]: run for run in result["runs"]}
    rows = []

    def check(name: str, measured: str, target: str, met: bool) -> None:
        rows.append([name, measured, target, "yes" if met else "NO"])

    for name, (other, least) in product(("mdrl", "learned"), (("fair", 2), ("aalo", 0.97))):
        ratio = runs[other]["mean_cct_s"] / runs[name]["mean_cct_s"]
        check(f"`{other}`'s mean CCT ÷ `{name}`'s", f"{ratio:.2f}", f"≥ {least}", ratio >= least)
    for name, share, least in (
        ("A lone transfer's share of the link rate", result["calibration"]["lone_link_share"], 0.9),
        ("A band's least share of the payload rate, against the next band", least_band_share(), 0.95),
    ):
        check(name, f"{share:.1%}", f"≥ {least:.0%}", share >= least)
    error = max(abs(simulator_error(run)) for run in runs.values())
    check("The simulator's largest error", f"{error:.0%}", "≤ 25%", error <= 0.25)
    markdown(["Check of the testbed", "Measured", "Target", "Met"], rows)


def main() -> None:
    parts = {"built-in": on_builtin, "facebook": on_facebook}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=parts, nargs="?", default="built-in")
    parts[parser.parse_args().workload]()


if __name__ == "__main__":
    main()
