"""Find the fixed thresholds for the testbed's scale, and simulate the policies on unseen seeds.

python benchmarks/testbed_policies.py            compare the shipped ones
python benchmarks/testbed_policies.py --retrain  replace them first
"""

import argparse
import tempfile
from pathlib import Path

from coflow_common import coflow
from common import markdown
from coralq_emulation import FixedThresholds, Policy, format_trace, named_policy
from coralq_emulation.testbed.session import fabric_of
from coralq_emulation.testbed.settings import SHIPPED, STEP_S, Settings
from coralq_emulation.testbed.workload import builtin_trace
from coralq_emulation.thresholds import aalo_thresholds
from coralq_emulation.tuned import load_tuned
from coralq_emulation.units import BYTES_PER_MBIT
from coralq_studies import compare_coflow_policies

SETTINGS = Settings()
FABRIC = fabric_of(SETTINGS, STEP_S)
TRAINING_SEEDS = range(1000, 1020)
TEST_SEEDS = range(100)


def retrain(folder: Path) -> None:
    traces = [folder / f"{seed}.txt" for seed in TRAINING_SEEDS]
    for seed, path in zip(TRAINING_SEEDS, traces, strict=True):
        path.write_text(format_trace(builtin_trace(SETTINGS, seed)))

    common = (*traces, "--link-mbit", FABRIC.link_bytes_per_s / BYTES_PER_MBIT, "--step", STEP_S)
    for name in ("static", "progress"):
        coflow("search", *common, "--policy", name, "--generations", 1000, "--out", SHIPPED / f"{name}.json")


def compare() -> None:
    policies = [Policy("aalo", FixedThresholds(aalo_thresholds(FABRIC.step_bytes)))]
    for name in ("static", "progress"):
        tuned = load_tuned(SHIPPED / f"{name}.json")
        policies.append(Policy(name, tuned, tuned.discipline))
    policies += map(named_policy, ("mdrl", "learned", "sebf"))
    paired = compare_coflow_policies((builtin_trace(SETTINGS, seed) for seed in TEST_SEEDS), policies, FABRIC)
    rows = [
        [f"`{p.name}`", str(paired.speedup(p.name)), str(paired.speedup(p.name).wins)] for p in policies[1:]
    ]
    markdown(["On other seeds, simulated", "Speed-up over `aalo`", "Seeds won against `aalo`"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--retrain", action="store_true")
    if parser.parse_args().retrain:
        with tempfile.TemporaryDirectory() as folder:
            retrain(Path(folder))
    compare()


if __name__ == "__main__":
    main()
