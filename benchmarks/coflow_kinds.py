"""`mdrl` and `learned` beside their controls, on every kind of made-up traffic, at scales from 0.01 to 10."""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coflow_common import SEEDS, cell
from common import markdown
from coralq_emulation import Fabric, Policy, scaled_trace, traffic_trace
from coralq_emulation.fabric import LEARNING_SLACK
from coralq_emulation.traces.traffic import HELD_OUT_KINDS, KINDS
from coralq_studies import PairedComparison, compare_coflow_policies

ALL = "All"
# For each policy: the heading of its table, and the pairs of a policy and its baseline.
TABLES = {
    "mdrl": ("Thresholds", [("mdrl", "aalo"), ("mdrl", "single"), ("mdrl", "gittins")]),
    "learned": ("Orders", [("learned", "aalo"), ("learned", "rule"), ("learned", "sebf")]),
}


def by_kind(policies: Sequence[str | Policy]) -> dict[str, PairedComparison]:
    """A comparison for each kind, and then one over all. Each seed has a scale of its own."""
    scales, results = np.geomspace(0.01, 10, len(SEEDS)), {}
    for kind in KINDS:
        traces = (
            scaled_trace(traffic_trace(kind, seed), scale) for seed, scale in zip(SEEDS, scales, strict=True)
        )
        results[kind] = last = compare_coflow_policies(traces, policies, Fabric(slack=LEARNING_SLACK))
    means_s = {
        name: np.concatenate([each.mean_cct_s[name] for each in results.values()]) for name in last.mean_cct_s
    }
    return {**results, ALL: replace(last, mean_cct_s=means_s)}


def label(kind: str) -> str:
    return kind if kind == ALL else f"`{kind}`" + " (held out)" * (kind in HELD_OUT_KINDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", choices=TABLES)
    heading, pairs = TABLES[parser.parse_args().policy]
    results = by_kind(list(dict.fromkeys(name for pair in pairs for name in pair)))
    rows = [[label(kind), *(cell(paired, *pair) for pair in pairs)] for kind, paired in results.items()]
    markdown([f"{heading}, by kind", *(f"`{name}` over `{over}`" for name, over in pairs)], rows)


if __name__ == "__main__":
    main()
