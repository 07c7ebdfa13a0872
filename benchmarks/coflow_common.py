"""What the coflow and testbed benchmarks share."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from common import DATA
from coralq_emulation import Fabric, Policy, Trace, perturbed_trace, read_trace, simulate

Means = dict[str, NDArray[np.float64]]  # By policy: its mean CCT on each trace.


def data_file(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        sys.exit(f"Cannot measure: {path} is absent. Point CORALQ_DATA at the public traces.")
    return path


def facebook_path() -> Path:
    return data_file("coflow/FB2010-1Hr-150-0.txt")


def unseen_traces() -> list[Trace]:
    """Ten perturbed copies of FB2010 that no search or training has seen."""
    original = read_trace(facebook_path())
    return [perturbed_trace(original, seed) for seed in range(1, 11)]


def mean_ccts(traces: Sequence[Trace], policies: Iterable[Policy], fabric: Fabric) -> Means:
    return {p.name: np.array([simulate(trace, p, fabric).mean_cct_s for trace in traces]) for p in policies}


def speedup(means: Means, name: str, baseline: str) -> str:
    """The geometric mean over the traces, and its standard error."""
    if name == baseline:
        return ""
    gains = np.log(means[baseline] / means[name])
    mean = np.exp(gains.mean())
    return f"{mean:.3f} ± {mean * gains.std(ddof=1) / np.sqrt(gains.size):.3f}"


def coflow(*arguments: object) -> dict[str, Any]:
    """Run a `coralq coflow` command as a user does, and return its JSON."""
    command = [sys.executable, "-m", "coralq_cli", "coflow", *map(str, arguments), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return dict(json.loads(done.stdout))
