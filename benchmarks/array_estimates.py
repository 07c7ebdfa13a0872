"""What one user's array does to estimates: other users' on real logs, and the owner's own.

python benchmarks/array_estimates.py
"""

import numpy as np
import pandas as pd

from common import EIGHT, load, markdown
from coralq_predictor import Dcoral
from coralq_workloads import Job, Workload
from coralq_workloads.timeline import UPPER, recorded_answers

ARRAYS = {
    "2,000 short tasks": (2000, 5),
    "300 underestimated tasks": (300, 3500),
}  # Tasks, and their runtime.
_BEFORE, _AFTER = 4000, 1000


def others_coverage(log: Workload, tasks: int = 0, runtime_s: float = 0, before: int = _BEFORE) -> float:
    """Over the 1,000 jobs that follow the array. Its owner's earlier jobs all took a minute."""
    jobs = log.jobs.head(before + _AFTER)
    at_s, earlier = jobs["submit_s"].iloc[before - 1], 30
    owners = pd.DataFrame(
        {
            "submit_s": np.append(np.linspace(0, at_s - 100, earlier), np.full(tasks, at_s)),
            "wait_s": np.append(np.zeros(earlier), np.arange(tasks) // 100 * runtime_s),
            "runtime_s": np.append(np.full(earlier, 60), np.full(tasks, runtime_s)),
        }
    ).assign(
        user="the owner", request_s=3600, processors=1, job_id=lambda table: table.index.map("task{}".format)
    )
    mixed = Workload.from_table(pd.concat([jobs, owners]))
    upper_s = recorded_answers(Dcoral(), mixed, [UPPER])[:, UPPER]
    covered = (upper_s >= mixed.clipped_runtime_s)[mixed.jobs["user"] != "the owner"]
    return float(covered[before:].mean())


def growth_of_bound(runtime_s: float, request_s: float, start: bool, submissions: int = 150) -> float:
    """The last bound over the first, for a steady user's equal submissions, a second apart."""
    estimator, random, now_s = Dcoral(), np.random.default_rng(0), 0.0
    for number in range(100):
        job, took_s = Job(f"old{number}", "ada", now_s, request_s, 1), runtime_s * random.lognormal(0, 0.05)
        estimator.submitted(job)
        estimator.finished(job, now_s + took_s, took_s, "completed")
        now_s += took_s + 600
    bounds_s = []
    for number in range(submissions):
        job = Job(str(number), "ada", now_s + number * min(1, runtime_s / submissions), request_s, 1)
        bounds_s.append(estimator.estimate(job).upper_s)
        estimator.submitted(job)
        if start:
            estimator.started(job, job.submit_s)
    return bounds_s[-1] / bounds_s[0]


def main() -> None:
    logs = [load(name) for name in EIGHT]
    cases = {"none": (0, 0), **ARRAYS}
    rows = [[name, *(f"{others_coverage(log, *array):.3f}" for log in logs)] for name, array in cases.items()]
    markdown(["Others' coverage after an array of", *EIGHT], rows)
    users = {"2 s of 24 h": (2, 86400), "10 min of 12 h": (600, 43200), "3 h of 24 h": (10800, 86400)}
    rows = [
        [name, *(f"{growth_of_bound(*user, start):.2f}" for user in users.values())]
        for name, start in (("wait", False), ("start at once", True))
    ]
    markdown(["The 150th bound ÷ the first, if the jobs", *users], rows)


if __name__ == "__main__":
    main()
