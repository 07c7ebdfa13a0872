"""What the coflow and testbed benchmarks share."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import DATA
from coralq_studies import PairedComparison

SEEDS = range(1, 21)  # No search or training has seen them.


def data_file(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        sys.exit(f"Cannot measure: {path} is absent. Point CORALQ_DATA at the public traces.")
    return path


def facebook_path() -> Path:
    return data_file("coflow/FB2010-1Hr-150-0.txt")


def cell(paired: PairedComparison, name: str, over: str) -> str:
    return "" if name == over else str(paired.speedup(name, over))


def coflow(*arguments: object) -> dict[str, Any]:
    """Run a `coralq coflow` command as a user does, and return its JSON."""
    command = [sys.executable, "-m", "coralq_cli", "coflow", *map(str, arguments), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return dict(json.loads(done.stdout))
