"""EASY beside pyss: start by start on the first 5,000 jobs, and in the mean on whole logs.

python benchmarks/against_pyss.py
"""

import pandas as pd

from common import DATA, load, markdown
from coralq_backfill_sim import replay
from coralq_workloads import read_log

# pyss's mean wait and mean bounded slowdown under EASY.
PYSS = {"KTH": (6839.8, 92.62), "CTC": (14272.6, 49.57), "SDSC-BLUE": (7691.1, 36.53)}


def share_of_equal_starts(name: str) -> str:
    stem = DATA / "reference" / f"{name.lower()}-first5000"
    if not stem.with_suffix(".swf").exists():
        return "-"
    workload = read_log(stem.with_suffix(".swf"))
    theirs = pd.read_csv(f"{stem}-pyss-easy.csv", index_col="job_id")["start"]
    return f"{(replay(workload).start_s == theirs[workload.jobs['job_id'].astype(int)]).mean():.1%}"


def main() -> None:
    rows = []
    for name, (wait_s, slowdown) in PYSS.items():
        ours = replay(load(name)).metrics()
        waits = (f"{each:,.1f}" for each in (ours.mean_wait_s, wait_s))
        slowdowns = (f"{each:.2f}" for each in (ours.mean_bounded_slowdown, slowdown))
        rows.append([name, share_of_equal_starts(name), *waits, *slowdowns])
    headers = ["Same start, first 5,000 jobs", "Mean wait (s)", "pyss's", "Bounded slowdown", "pyss's"]
    markdown(["Log", *headers], rows)


if __name__ == "__main__":
    main()
