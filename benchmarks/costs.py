"""What whole commands cost: start-up, a replay of ten times the jobs and of a large log, and adapting.

    python benchmarks/costs.py

Each is a process of its own, measured in CPU seconds and peak memory.
"""

import sys
import tempfile
from pathlib import Path

from common import cost_of, log_path, markdown

_CORALQ = ("-m", "coralq_cli")
# A child's peak memory starts from its parent's, so this process loads nothing and has children do it.
_WRITE_HEAD = "import sys, coralq_workloads as w; w.write_swf(w.read_log(sys.argv[1]).head({}), sys.argv[2])"


def main() -> None:
    rows = []

    def compare(name: str, ours: tuple[float, float], baseline: str, theirs: tuple[float, float]) -> None:
        ratios = (f"{mine / other:.2f}" for mine, other in zip(ours, theirs, strict=True))
        rows.append([name, f"{ours[0]:.2f}", f"{ours[1]:.0f}", baseline, *ratios])
        print(rows[-1], file=sys.stderr)

    imports = min(cost_of("-c", "import pandas, numba") for _ in range(3))
    compare(
        "`--help`", min(cost_of(*_CORALQ, "--help") for _ in range(3)), "importing pandas and numba", imports
    )
    with tempfile.TemporaryDirectory() as folder:
        logs = {jobs: str(Path(folder, f"{jobs}.swf")) for jobs in (10_000, 100_000)}
        for jobs, log in logs.items():
            cost_of("-c", _WRITE_HEAD.format(jobs), str(log_path("SDSC-BLUE")), log)
        small = min(cost_of(*_CORALQ, "replay", logs[10_000]) for _ in range(2))  # The first may compile.
        large = cost_of(*_CORALQ, "replay", logs[100_000])
        compare("`replay`, 100,000 jobs", large, "10,000 jobs", small)
        compare(
            "`replay`, CEA-Curie",
            cost_of(*_CORALQ, "replay", str(log_path("CEA-Curie"))),
            "10,000 jobs",
            small,
        )
        adapting = cost_of(*_CORALQ, "train", "--target", logs[100_000], "--out", str(Path(folder, "model")))
        compare("`train --target`, 100,000 jobs", adapting, "`replay`, 100,000 jobs", large)
    markdown(["Command", "CPU (s)", "Memory (MB)", "Baseline", "CPU ÷ its", "Memory ÷ its"], rows)


if __name__ == "__main__":
    main()
