"""Priority mode on a real Slurm under the fast clock, beside the replay's forecast and `coralq benefit`.

    sudo python benchmarks/benefit_on_slurm.py [FOLDER]

Three made-up days each run twice: without CoralQ, and with its daemon and hook as a new deployment has them.
The forecast sees only the export of the run without, and `benefit` only that of the run with, and its store.
It takes half an hour. Runs that FOLDER already holds are not played again.
"""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from common import markdown
from coralq_backfill_sim import Metrics, Schedule
from coralq_backfill_sim.site.export import JOBS, export_site
from coralq_deploy.fast_cluster import why_unavailable
from coralq_deploy.scenario import Scenario
from coralq_studies import Range, Variant, benefit_of, compare
from coralq_studies.ranges import SLOWDOWN
from coralq_workloads import Workload, read_log

DAY = Scenario.read(Path(__file__).with_name("fair_share_day.toml"))
SEEDS, REPEATS = (1, 2, 3), 20
FIGURES = {SLOWDOWN: "Slowdown", "mean_wait_s": "Mean wait", "max_wait_s": "Longest wait"}
PRIORITY = Variant("slurm", "dcoral", mode="priority")
STORE = "store.sqlite3"


def record(folder: Path, seed: int, on: bool) -> Path:
    """Play a day, and return the folder of the site's export. With CoralQ, it has the store too."""
    kept = folder / f"{seed}-{'on' if on else 'off'}"
    if kept.exists():
        return kept
    day, scratch = replace(DAY, seed=seed), kept.with_suffix(".part")
    shutil.rmtree(scratch, ignore_errors=True)
    with day.cluster(hooks=on) as cluster:
        if on:
            cluster.serve("version = 2", 'mode = "priority"', 'follow.interval = "1m"')
        lag_s = day.play(cluster)
        export_site(scratch, days=3, environment=cluster.environment)
        if on:
            cluster.sleep_until(cluster.now() + 600)  # The daemon has yet to read the last ends.
            backup = ("backup", scratch / STORE, "--state", cluster.folder / "coralq-state")
            cluster.run(sys.executable, "-m", "coralq_cli", *backup, fast=False)
            shutil.copy(cluster.folder / "coralq.log", scratch)
    print(f"{kept.name}: no submission was more than {lag_s:.0f} s late.", file=sys.stderr)
    return scratch.rename(kept)


def as_recorded(log: Workload, other: Workload) -> Metrics:
    """Of the jobs that `other` has too. Accounting can lose a job's start under the fast clock."""
    shared = log.jobs[log.jobs["job_id"].isin(other.jobs["job_id"])].reset_index(drop=True)
    if len(shared) < 0.99 * len(log):
        sys.exit(f"{log.name} and {other.name} share too few finished jobs to compare.")
    log = replace(log, jobs=shared)
    start_s = (log.jobs["submit_s"] + log.jobs["wait_s"]).to_numpy()
    return Schedule(log, start_s, log.clipped_runtime_s).metrics()


def ratios(off: Path, on: Path) -> dict[str, list[Range]]:
    """For each figure, with CoralQ ÷ without: measured, forecast, and by `benefit`."""
    log_off, log_on = (read_log(each / JOBS, timezone="UTC") for each in (off, on))
    print(f"Finished jobs: {len(log_off)} in {off.name}, {len(log_on)} in {on.name}.", file=sys.stderr)
    forecast = compare(log_off, [PRIORITY], site=off, repeats=REPEATS, control=False)
    afterwards = benefit_of(log_on, on, store=on / STORE, repeats=REPEATS)
    for run, fit in ((off, forecast.fidelity), (on, afterwards.fidelity)):
        print(f"{run.name}: {fit.verdict}, {fit.mean_wait_ratio:.2f}, {fit.log_error:.2f}", file=sys.stderr)
    before, after = as_recorded(log_off, log_on), as_recorded(log_on, log_off)
    return {
        figure: [
            ratio or sys.exit(f"{off} has no {figure}.")
            for ratio in (
                Range.of([getattr(after, figure) / getattr(before, figure)]),
                Range.of(forecast.ratios(PRIORITY, figure)),
                afterwards.ratio(figure),
            )
        ]
        for figure in FIGURES
    }


def cell(ratio: Range) -> str:
    return f"{ratio.median:.2f}" + f" ({ratio.low:.2f}–{ratio.high:.2f})" * (ratio.low < ratio.high)


def main(folder: Path) -> None:
    with ThreadPoolExecutor(len(SEEDS)) as pool:
        offs, ons = (list(pool.map(record, [folder] * 3, SEEDS, [on] * 3)) for on in (False, True))
    days, rows = list(map(ratios, offs, ons)), []
    for figure, name in FIGURES.items():
        rows += [[name, str(seed), *map(cell, day[figure])] for seed, day in zip(SEEDS, days, strict=True)]
        columns = zip(*(day[figure] for day in days), strict=True)
        rows.append([name, "all", *(f"**{geometric_mean(r.median for r in each):.2f}**" for each in columns)])
    markdown(["With ÷ without", "Day", "Real Slurm", "The forecast", "`benefit`"], rows)


if __name__ == "__main__":
    if reason := why_unavailable():
        sys.exit(f"Skipped: {reason}.")
    with tempfile.TemporaryDirectory() as scratch:
        chosen = Path(sys.argv[1] if len(sys.argv) > 1 else scratch).absolute()
        chosen.mkdir(exist_ok=True)
        main(chosen)
