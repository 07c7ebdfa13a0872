"""Learn the policies that ship for the testbed's scale, and compare them in the simulator on unseen seeds.

python benchmarks/testbed_policies.py            compare the shipped ones
python benchmarks/testbed_policies.py --retrain  replace them first
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from coflow_common import coflow, mean_ccts, speedup
from common import markdown
from coralq_emulation import FixedThresholds, Policy, format_trace, load_actor, named_policy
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
LABELS = {
    "general": "`mdrl` with the general policy, which a default daemon serves",
    "sebf": "`sebf`, which knows the sizes",
}


def retrain(folder: Path) -> None:
    traces = [folder / f"{seed}.txt" for seed in TRAINING_SEEDS]
    for seed, path in zip(TRAINING_SEEDS, traces, strict=True):
        path.write_text(format_trace(builtin_trace(SETTINGS, seed)))

    common = (*traces, "--link-mbit", FABRIC.link_bytes_per_s / BYTES_PER_MBIT, "--step", STEP_S)
    (SHIPPED / "mdrl").mkdir(parents=True, exist_ok=True)
    for name in ("static", "progress"):
        coflow("search", *common, "--policy", name, "--generations", 1000, "--out", SHIPPED / f"{name}.json")
    coflow("train", *common, "--thresholds", SHIPPED / "static.json", "--out", folder / "mdrl")
    for name in ("actor.onnx", "card.json"):
        shutil.copy(folder / "mdrl" / name, SHIPPED / "mdrl")


def compare() -> None:
    policies = [Policy("aalo", FixedThresholds(aalo_thresholds(FABRIC)))]
    for name in ("static", "progress"):
        tuned = load_tuned(SHIPPED / f"{name}.json")
        policies.append(Policy(name, tuned.source(FABRIC.step_bytes), tuned.discipline))
    policies += [
        Policy("mdrl", load_actor(SHIPPED / "mdrl")),
        Policy("general", load_actor()),
        named_policy("sebf"),
    ]
    means = mean_ccts([builtin_trace(SETTINGS, seed) for seed in TEST_SEEDS], policies, FABRIC)
    rows = [
        [LABELS.get(name, f"`{name}`"), speedup(means, name, "aalo"), str((mean_s < means["aalo"]).sum())]
        for name, mean_s in means.items()
        if name != "aalo"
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
