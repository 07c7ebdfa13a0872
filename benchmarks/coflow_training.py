"""What training costs, and what it gives: with other seeds, with the paper's settings, and on LightTail."""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

from coflow_common import cell, coflow, facebook_path
from coflow_kinds import ALL, by_kind
from common import markdown
from coralq_emulation import Fabric, Policy, load_actor, read_trace
from coralq_emulation.mdrl.settings import PRESETS
from coralq_emulation.shipped import SHIPPED
from coralq_studies import compare_coflow_policies

ADAPTIVE = ("--family", "--no-perturb", "--slack=0.1")
LIGHT_TAIL_SEED = 5
# From section 4.3 of the M-DRL paper, in which M-DRL gains 1.26 over Aalo and 0.83 over SEBF.
PAPER = {"mdrl": "1.26", "sebf": "1.52"}


def cost(folder: Path, flags: list[str]) -> None:
    """`seeds` can use this run of `mdrl` again."""
    rows = []
    for name, setting in (
        ("mdrl", [facebook_path(), *ADAPTIVE, "--seed=1", "--out", folder / "1", *flags]),
        ("learned", ["--policy=learned", "--out", folder / "learned"]),
    ):
        before = os.times()
        coflow("train", *setting)
        after = os.times()
        seconds = after.children_user - before.children_user + after.children_system - before.children_system
        rows.append([f"`{name}`", f"{seconds / 60:.1f}"])
    markdown(["Training as shipped", "CPU minutes"], rows)


def other_seeds(folder: Path, flags: list[str]) -> None:
    policies = [Policy("0, as shipped", load_actor())]
    for seed in ("1", "2"):
        if not (folder / seed / "card.json").exists():
            coflow("train", facebook_path(), *ADAPTIVE, "--seed", seed, "--out", folder / seed, *flags)
        policies.append(Policy(seed, load_actor(folder / seed)))
    # An actor that has taken one step has not begun to learn, so its action is 0.
    untrained = ("--steps=1", "--set=validation_traces=1", "--out", folder / "untrained")
    if not (folder / "untrained/card.json").exists():
        coflow("train", *ADAPTIVE, *untrained)
    policies.append(Policy("Untrained", load_actor(folder / "untrained")))

    results = by_kind(["aalo", "single", *policies])
    overall = results.pop(ALL)
    facebook = compare_coflow_policies(
        [read_trace(facebook_path())], ["aalo", "fair", *policies], Fabric("coflowsim")
    )
    rows = [
        [
            name,
            *(cell(overall, name, over) for over in ("aalo", "single")),
            f"{min(paired.speedup(name).mean for paired in results.values()):.3f}",
            *(f"{facebook.speedup(name, over).mean:.2f}" for over in ("aalo", "fair")),
        ]
        for name in (policy.name for policy in policies)
    ]
    headers = [
        "Over `aalo`",
        "Over `single`",
        "Worst kind",
        "FB2010 in `coflowsim`, over `aalo`",
        "over `fair`",
    ]
    markdown(["Training seed of `mdrl`", *headers], rows)


def paper_preset(folder: Path, flags: list[str]) -> None:
    """As in the paper: it trains and is scored on FB2010 itself, in `coflowsim`."""
    setting = (
        "--preset=paper",
        "--no-perturb",
        "--fabric=coflowsim",
        "--thresholds",
        SHIPPED / "static.json",
    )
    (folder / "paper").mkdir(exist_ok=True)
    curve = coflow("train", facebook_path(), *setting, "--out", folder / "paper", "--resume", *flags)["curve"]
    markdown(
        ["Thousands of steps", *(f"{score['steps'] / 1000:g}" for score in curve)],
        [["Speed-up over `aalo`", *(f"{score['speedup_over_aalo']:.2f}" for score in curve)]],
    )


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
    parts = {"cost": cost, "seeds": other_seeds, "paper": paper_preset, "light-tail": light_tail}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--steps", type=int, help="train for this many steps, as a trial")
    parser.add_argument(
        "--keep", type=Path, help="for all but light-tail: a folder for the runs, to use again"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](
            options.keep or Path(folder), [f"--steps={options.steps}"] if options.steps else []
        )


if __name__ == "__main__":
    main()
