"""Learn the policies that ship for the testbed's scale, and compare them in the simulator on unseen seeds.

python benchmarks/testbed_policies.py            compare the shipped ones
python benchmarks/testbed_policies.py --retrain  replace them first
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import markdown
from coralq_emulation import FixedThresholds, Policy, format_trace, load_actor, named_policy, simulate
from coralq_emulation.testbed.scaling import aalo_thresholds
from coralq_emulation.testbed.session import fabric_of
from coralq_emulation.testbed.settings import SHIPPED, STEP_S, Settings
from coralq_emulation.testbed.workload import builtin_trace
from coralq_emulation.tuned import load_tuned
from coralq_emulation.units import BYTES_PER_MBIT

SETTINGS = Settings()
FABRIC = fabric_of(SETTINGS, STEP_S)
TRAINING_SEEDS = range(1000, 1020)
TEST_SEEDS = range(100)


def retrain(folder: Path) -> None:
    traces = [folder / f"{seed}.txt" for seed in TRAINING_SEEDS]
    for seed, path in zip(TRAINING_SEEDS, traces, strict=True):
        path.write_text(format_trace(builtin_trace(SETTINGS, seed)))

    def coflow(*arguments: object) -> None:
        fabric = ("--link-mbit", FABRIC.link_bytes_per_s / BYTES_PER_MBIT, "--step", STEP_S)
        command = (sys.executable, "-m", "coralq_cli", "coflow", *arguments, *traces, *fabric)
        subprocess.run(list(map(str, command)), check=True)

    (SHIPPED / "mdrl").mkdir(parents=True, exist_ok=True)
    for name in ("static", "progress"):
        coflow("search", "--policy", name, "--generations", 1000, "--out", SHIPPED / f"{name}.json")
    coflow("train", "--thresholds", SHIPPED / "static.json", "--out", folder / "mdrl")
    for name in ("actor.onnx", "card.json"):
        shutil.copy(folder / "mdrl" / name, SHIPPED / "mdrl")


def compare() -> None:
    policies = [named_policy("fair"), Policy("aalo", FixedThresholds(aalo_thresholds(FABRIC)))]
    for name in ("static", "progress"):
        tuned = load_tuned(SHIPPED / f"{name}.json")
        policies.append(Policy(name, tuned.source(FABRIC.step_bytes), tuned.discipline))
    policies += [
        Policy("mdrl", load_actor(SHIPPED / "mdrl")),
        Policy("mdrl, the general policy", load_actor()),
        named_policy("sebf"),
    ]
    traces = [builtin_trace(SETTINGS, seed) for seed in TEST_SEEDS]
    means_s = {
        p.name: np.array([simulate(trace, p, FABRIC).mean_cct_s for trace in traces]) for p in policies
    }
    rows = [
        [
            name,
            f"{mean_s.mean():.3f}",
            f"{np.exp(np.log(means_s['aalo'] / mean_s).mean()):.2f}×",
            f"{(mean_s < means_s['aalo']).sum()} of {len(traces)}",
            f"{mean_s[0]:.3f}",
        ]
        for name, mean_s in means_s.items()
    ]
    markdown(["Policy", "Mean CCT (s)", "Speed-up over aalo", "Seeds won against aalo", "Seed 0 (s)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--retrain", action="store_true")
    if parser.parse_args().retrain:
        with tempfile.TemporaryDirectory() as folder:
            retrain(Path(folder))
    compare()


if __name__ == "__main__":
    main()
