"""What the coflow benchmarks share."""

import sys
from pathlib import Path

from common import DATA


def facebook_path() -> Path:
    path = DATA / "coflow/FB2010-1Hr-150-0.txt"
    if not path.exists():
        sys.exit(f"Skipped: {path} is absent. Point CORALQ_DATA at the public traces.")
    return path
