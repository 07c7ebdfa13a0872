"""The coflow policies' completion times: on FB2010, against CoflowSim, and on traces that are new to them."""

import argparse

import numpy as np

from coflow_common import data_file, facebook_path, mean_ccts, speedup, unseen_traces
from common import markdown
from coralq_emulation import (
    Fabric,
    Policy,
    heavy_tailed_trace,
    load_actor,
    named_policy,
    read_trace,
    simulate,
)
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import LEARNING_SLACK
from coralq_emulation.policies import POLICY_NAMES
from coralq_emulation.traces.generate import light_tail_trace, skewed_trace

# Section 4.3 of the M-DRL paper: each policy's mean and 95th-percentile CCT, divided by M-DRL's.
PAPER = {"aalo": (1.36, 1.25), "fair": (2.08, 6.48), "sebf": (0.84, 0.66)}


def on_facebook(trained: list[Policy]) -> None:
    trace, policies = read_trace(facebook_path()), [*map(named_policy, POLICY_NAMES), *trained]
    coflowsim, physical = (
        {policy.name: simulate(trace, policy, Fabric(model)) for policy in policies}
        for model in ("coflowsim", "physical")
    )
    rows = [[f"`{name}`"] for name in physical]
    for runs in (coflowsim, physical):
        for row, run in zip(rows, runs.values(), strict=True):
            row += [f"{run.mean_cct_s:.2f}", f"{run.p95_cct_s:,.1f}"]
    markdown(["CCT on FB2010 (s)", "`coflowsim`, mean", "p95", "`physical`, mean", "p95"], rows)

    rows, mdrl = [], coflowsim["mdrl"]
    for name, (paper_mean, paper_p95) in PAPER.items():
        mean, p95 = coflowsim[name].mean_cct_s / mdrl.mean_cct_s, coflowsim[name].p95_cct_s / mdrl.p95_cct_s
        rows.append([f"`{name}`", *(f"{ratio:.2f}" for ratio in (mean, paper_mean, p95, paper_p95))])
    markdown(["Normalised to `mdrl`, in `coflowsim`", "Mean", "The paper's", "p95", "The paper's"], rows)


def against_coflowsim() -> None:
    trace, rows = read_trace(facebook_path()), []
    for name in ("aalo", "fair", "sebf", "fifo"):
        reference = data_file(f"reference/fb2010-coflowsim-{name}.csv")
        theirs_s = np.loadtxt(reference, delimiter=",", skiprows=1, usecols=1) / 1000
        ours_s = simulate(trace, named_policy(name), Fabric("coflowsim", slack=0)).cct_s
        equal = np.isclose(ours_s, theirs_s, rtol=0, atol=1e-6).sum()
        rows.append(
            [f"`{name}`", f"{theirs_s.mean():.2f}", f"{ours_s.mean():.2f}", f"{equal} of {ours_s.size}"]
        )
    markdown(
        ["Mean CCT on FB2010 (s)", "CoflowSim itself", "`coflowsim`, `--slack 0`", "Equal coflows"], rows
    )


def on_unseen(trained: list[Policy]) -> None:
    policies = [*map(named_policy, ("aalo", "static", "mdrl", "progress", "sebf")), *trained]
    names, traces = [policy.name for policy in policies[1:]], unseen_traces()
    means = mean_ccts(traces, policies, Fabric())
    rows = [[f"`{name}`", speedup(means, name, "aalo"), speedup(means, name, "static")] for name in names]
    markdown(["Speed-up on unseen copies", "Over `aalo`", "Over `static`"], rows)

    samples = {
        "The same ten, with `--skew 0.5`": [skewed_trace(t, seed) for seed, t in enumerate(traces, start=1)],
        "The 20 validation copies of `train`": Curriculum([read_trace(facebook_path())]).validation_traces(
            20
        ),
        "Synthetic traces, seeds 0 to 9": [heavy_tailed_trace(seed) for seed in range(10)],
    }
    rows = []
    for label, sample in samples.items():
        means = mean_ccts(sample, policies, Fabric(slack=LEARNING_SLACK))
        rows.append([label, *(speedup(means, name, "aalo") for name in names)])
    markdown(["Speed-up over `aalo`, on other samples", *(f"`{name}`" for name in names)], rows)


def on_light_tails() -> None:
    """How much there is to gain on each draw. `coflow_training.py` trains on one of them."""
    original, fabric, seeds = read_trace(facebook_path()), Fabric("coflowsim"), range(10)
    traces = [light_tail_trace(original, seed) for seed in seeds]
    means = mean_ccts(traces, map(named_policy, ("aalo", "sebf")), fabric)
    bottlenecks = np.array([np.mean([c.bottleneck_bytes for c in trace.coflows]) for trace in traces])
    bounds_s = {"`sebf`": means["sebf"], "An empty fabric": bottlenecks / fabric.link_bytes_per_s}
    rows = [[name, *(f"{gain:.2f}" for gain in means["aalo"] / mean_s)] for name, mean_s in bounds_s.items()]
    markdown(["Speed-up over `aalo`, by LightTail's seed", *map(str, seeds)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["facebook", "coflowsim", "unseen", "light-tail"])
    parser.add_argument(
        "--model", action="append", default=[], help="add a policy's folder to facebook or unseen"
    )
    options = parser.parse_args()
    trained = [Policy(folder, load_actor(folder)) for folder in options.model]
    if options.part == "facebook":
        on_facebook(trained)
    elif options.part == "coflowsim":
        against_coflowsim()
    elif options.part == "unseen":
        on_unseen(trained)
    else:
        on_light_tails()


if __name__ == "__main__":
    main()
