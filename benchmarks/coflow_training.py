"""What training M-DRL gives: with other seeds than the shipped policy's, and on the paper's LightTail."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from coflow_common import coflow, facebook_path, mean_ccts, speedup, unseen_traces
from common import markdown
from coralq_emulation import Fabric, Policy, load_actor, named_policy
from coralq_emulation.mdrl.settings import PRESETS
from coralq_emulation.policies import SHIPPED

LIGHT_TAIL_SEED = 5
# From section 4.3 of the M-DRL paper, in which M-DRL gains 1.26 over Aalo and 0.83 over SEBF.
PAPER = {"mdrl": "1.26", "sebf": "1.52"}


def other_seeds(folder: Path, flags: list[str]) -> None:
    actors = {"0, as shipped": load_actor()}
    for seed in ("1", "2"):
        start = ("--thresholds", SHIPPED / "static.json")
        coflow("train", facebook_path(), *start, "--seed", seed, "--out", folder / seed, *flags)
        actors[seed] = load_actor(folder / seed)
    policies = [named_policy("aalo"), named_policy("static"), *(Policy(*pair) for pair in actors.items())]
    means = mean_ccts(unseen_traces(), policies, Fabric())
    rows = [
        [
            seed,
            speedup(means, seed, "aalo"),
            speedup(means, seed, "static"),
            f"{actor.card.training['validation_speedup_over_aalo']:.3f}",
        ]
        for seed, actor in actors.items()
    ]
    markdown(["Training seed of `mdrl`", "Over `aalo`", "Over `static`", "Over `aalo`, in validation"], rows)


def light_tail(folder: Path, flags: list[str]) -> None:
    trace, static, fabric = folder / "light.txt", folder / "0" / "static.json", ("--fabric", "coflowsim")
    coflow("generate", trace, "--light-tail", facebook_path(), "--seed", LIGHT_TAIL_SEED)

    def mean_s(*policy: object) -> float:
        return float(coflow("simulate", trace, *fabric, "--policy", *policy)["runs"][0]["mean_cct_s"])

    aalo_s, rows = mean_s("aalo"), []
    for seed in ("0", "1", "2"):
        options = ["--seed", seed, *(["--thresholds", static] * (seed != "0"))]
        run = coflow("train", trace, "--no-perturb", *fabric, *options, "--out", folder / seed, *flags)
        warm_up = PRESETS["unvaried"].critic_only_steps
        learned = [each["speedup_over_aalo"] for each in run["curve"] if each["steps"] > warm_up]
        typical = f"{median(learned):.2f}" if learned else ""
        gain = aalo_s / mean_s("mdrl", "--model", folder / seed)
        rows.append([f"`mdrl`, training seed {seed}", f"{gain:.2f}", PAPER["mdrl"], typical])
    rows.append(["`static`", f"{aalo_s / mean_s('static', '--thresholds', static):.2f}", "", ""])
    rows.append(["`sebf`", f"{aalo_s / mean_s('sebf'):.2f}", PAPER["sebf"], ""])
    markdown(
        ["On LightTail, its training trace", "Speed-up over `aalo`", "The paper's", "Median checkpoint"], rows
    )


def main() -> None:
    parts = {"seeds": other_seeds, "light-tail": light_tail}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--steps", type=int, help="train for this many steps, as a trial")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](Path(folder), [f"--steps={options.steps}"] if options.steps else [])


if __name__ == "__main__":
    main()
