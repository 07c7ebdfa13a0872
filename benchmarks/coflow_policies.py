"""Mean CCT of the coflow policies: on FB2010 itself, or on perturbed copies that no training has seen."""

import argparse
from pathlib import Path

import numpy as np

from coflow_common import facebook_path
from common import DATA, markdown
from coralq_emulation import Fabric, Policy, load_actor, named_policy, perturbed_trace, read_trace, simulate
from coralq_emulation.policies import POLICY_NAMES
from coralq_emulation.traces.generate import skewed_trace


def on_facebook(policies: list[Policy], slack: float) -> None:
    trace, rows = read_trace(facebook_path()), []
    for policy in policies:
        reference = DATA / f"reference/fb2010-coflowsim-{policy.name}.csv"
        row = [policy.name, ""]
        if reference.exists():
            row[1] = f"{np.loadtxt(reference, delimiter=',', skiprows=1, usecols=1).mean() / 1000:.2f}"
        for model in ("coflowsim", "physical"):
            run = simulate(trace, policy, Fabric(model, slack=slack))
            row += [f"{run.mean_cct_s:.2f}", f"{run.p95_cct_s:.1f}"]
        rows.append(row)
    print("CCT in seconds. FB2010 is a training trace of static, mdrl and progress.\n")
    markdown(["Policy", "CoflowSim's mean", "coflowsim mean", "p95", "physical mean", "p95"], rows)


def on_unseen(policies: list[Policy], seeds: range, skew: float, slack: float) -> None:
    original, fabric = read_trace(facebook_path()), Fabric(slack=slack)
    logs: dict[str, list[float]] = {policy.name: [] for policy in policies}
    for seed in seeds:
        trace = perturbed_trace(original, seed)
        trace = skewed_trace(trace, seed, sigma=skew) if skew else trace
        for policy in policies:
            logs[policy.name].append(np.log(simulate(trace, policy, fabric).mean_cct_s))

    def speedup(name: str, baseline: str) -> str:
        gains = np.subtract(logs[baseline], logs[name])
        mean = np.exp(gains.mean())
        return f"{mean:.3f} ± {mean * gains.std(ddof=1) / np.sqrt(gains.size):.3f}"

    print(f"Speed-up of mean CCT on seeds {seeds[0]} to {seeds[-1]}: geometric mean ± standard error.\n")
    rows = [[name, speedup(name, "aalo"), speedup(name, "static")] for name in logs]
    markdown(["Policy", "Over aalo", "Over static"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", choices=["facebook", "unseen"])
    parser.add_argument("--model", type=Path, action="append", default=[], help="another policy's folder")
    parser.add_argument("--seeds", type=int, nargs=2, default=(1, 10), metavar=("FIRST", "LAST"))
    parser.add_argument("--skew", type=float, default=0, help="σ of the noise on flows into one reducer")
    parser.add_argument("--slack", type=float, default=Fabric.slack)
    options = parser.parse_args()
    trained = [Policy(folder.name, load_actor(folder)) for folder in options.model]
    if options.traces == "facebook":
        on_facebook([*map(named_policy, POLICY_NAMES), *trained], options.slack)
    else:
        policies = [*map(named_policy, ("aalo", "static", "mdrl", "progress", "sebf")), *trained]
        on_unseen(policies, range(options.seeds[0], options.seeds[1] + 1), options.skew, options.slack)


if __name__ == "__main__":
    main()
