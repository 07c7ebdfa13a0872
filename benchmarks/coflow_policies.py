"""The coflow policies' completion times: on FB2010, against CoflowSim, and on perturbed copies."""

import argparse

import numpy as np

from coflow_common import SEEDS, cell, data_file, facebook_path
from common import markdown
from coralq_emulation import (
    Fabric,
    light_tail_trace,
    named_policy,
    perturbed_trace,
    read_trace,
    simulate,
    skewed_trace,
)
from coralq_emulation.fabric import LEARNING_SLACK
from coralq_emulation.policies import NAMED
from coralq_studies import compare_coflow_policies

# Section 4.3 of the M-DRL paper: each policy's mean and 95th-percentile CCT, divided by M-DRL's.
PAPER = {"aalo": (1.36, 1.25), "fair": (2.08, 6.48), "sebf": (0.84, 0.66)}


def on_facebook() -> None:
    trace, policies = read_trace(facebook_path()), list(map(named_policy, NAMED))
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


def on_unseen() -> None:
    original, fabric = read_trace(facebook_path()), Fabric(slack=LEARNING_SLACK)
    names = ["aalo", "static", "mdrl", "progress", "philae", "rule", "learned", "sebf", "sincronia"]
    paired = compare_coflow_policies((perturbed_trace(original, seed) for seed in SEEDS), names, fabric)
    baselines = ("aalo", "static", "progress", "sebf")
    rows = [[f"`{name}`", *(cell(paired, name, over) for over in baselines)] for name in names[1:]]
    markdown(["Speed-up on perturbed FB2010", *(f"Over `{over}`" for over in baselines)], rows)

    names = ["static", "progress", "learned", "sebf"]
    traces = (skewed_trace(perturbed_trace(original, seed), seed, sigma=1) for seed in SEEDS)
    paired = compare_coflow_policies(traces, names, fabric)
    rows = [[f"`{name}`", *(cell(paired, name, over) for over in baselines[1:])] for name in names[1:3]]
    markdown(["The same, with `--skew 1`", *(f"Over `{over}`" for over in baselines[1:])], rows)


def on_light_tails() -> None:
    """How much there is to gain on each draw. `coflow_training.py` trains on one of them."""
    original, fabric, seeds = read_trace(facebook_path()), Fabric("coflowsim"), range(10)
    traces = [light_tail_trace(original, seed) for seed in seeds]
    means = compare_coflow_policies(traces, ["aalo", "sebf"], fabric).mean_cct_s
    bottlenecks = np.array([np.mean([c.bottleneck_bytes for c in trace.coflows]) for trace in traces])
    bounds_s = {"`sebf`": means["sebf"], "An empty fabric": bottlenecks / fabric.link_bytes_per_s}
    rows = [[name, *(f"{gain:.2f}" for gain in means["aalo"] / mean_s)] for name, mean_s in bounds_s.items()]
    markdown(["Speed-up over `aalo`, by LightTail's seed", *map(str, seeds)], rows)


def main() -> None:
    parts = {
        "facebook": on_facebook,
        "coflowsim": against_coflowsim,
        "unseen": on_unseen,
        "light-tail": on_light_tails,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
