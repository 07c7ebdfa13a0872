"""DCORAL on made-up logs of workflow tools, which share nothing with the generator that training uses.

python benchmarks/workflows.py
"""

import uuid

import numpy as np
import pandas as pd

from common import markdown
from coralq_predictor import Dcoral, LastSimilar, evaluate
from coralq_workloads import Estimate, Estimator, Job, Workload

MINUTES: dict[str, dict[str, float]] = {  # Each pipeline's steps, in order.
    "rnaseq": {"fastqc": 3, "trim_galore": 14, "star_align": 95, "samtools_sort": 9, "salmon_quant": 31},
    "variants": {"bwa_mem2": 160, "mark_duplicates": 42, "index": 0.7, "haplotype_caller": 210},
    "climate": {"stage1": 2, "stage2": 55, "regrid": 18, "plot": 0.4},
}
TOOLS = ("snakemake", "nextflow", "numbered")
NOISES = (0.03, 0.15, 0.5)  # The standard deviation of a step's runtime, over its mean.


def workflow_log(tool: str, noise: float, runs: int = 36, seed: int = 0) -> Workload:
    """Every step asks for the same time and size. The id holds the true step, for `LastRunOfStep`."""
    random = np.random.default_rng(seed)
    rows: list[tuple[object, ...]] = []
    for run in range(runs):
        pipeline = list(MINUTES)[run % len(MINUTES)]
        run_id, wait_s = uuid.UUID(int=int(random.integers(2**63)) << 64 | run), random.uniform(5, 900)
        for number in range(random.integers(6, 30)):
            sample, time_s = f"SRR{random.integers(10**6, 10**7)}", run * 40_000 + number
            for step, minutes in MINUTES[pipeline].items():
                failed, waited_s = random.random() < 0.02, round(wait_s * random.random())
                runtime_s = round(20 if failed else 60 * minutes * random.gamma(noise**-2, noise**2)) + 1
                name, comment = {
                    "snakemake": (str(run_id), f"rule_{step}_wildcards_{sample}"),
                    "nextflow": (f"nf-NFCORE_{pipeline.upper()}_{step.upper()}_({sample})", ""),
                    "numbered": (f"{step}_{len(rows):05}", ""),
                }[tool]
                state = "failed" if failed else "completed"
                rows.append(
                    (f"{step}/{len(rows)}", pipeline, time_s, waited_s, runtime_s, name, comment, state)
                )
                time_s += waited_s + runtime_s + 10
                if failed:
                    break
    columns = ["job_id", "user", "submit_s", "wait_s", "runtime_s", "name", "comment", "state"]
    return Workload.from_table(pd.DataFrame(rows, columns=columns).assign(request_s=86400, processors=4))


class LastRunOfStep(Estimator):
    def __init__(self) -> None:
        self.last: dict[tuple[str, str], float] = {}

    def finished(self, job: Job, time_s: float, runtime_s: float, state: str = "") -> None:
        self.last[job.user, job.job_id.partition("/")[0]] = runtime_s

    def estimate(self, job: Job) -> Estimate:
        return Estimate.point(self.last.get((job.user, job.job_id.partition("/")[0]), job.request_s))


def main() -> None:
    rows = []
    for tool in TOOLS:
        cells = []
        for noise in NOISES:
            log = workflow_log(tool, noise)
            step, *errors = (evaluate(log, each()).mae_s for each in (LastRunOfStep, Dcoral, LastSimilar))
            cells.append(" / ".join(f"{error / step:.2f}" for error in errors))
        rows.append([tool.capitalize(), *cells])
    markdown(["`dcoral` / `last-similar`", *(f"Runtimes vary by {noise:.0%}" for noise in NOISES)], rows)


if __name__ == "__main__":
    main()
