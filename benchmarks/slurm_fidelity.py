"""The `slurm` policy against days of real Slurm.

    python benchmarks/slurm_fidelity.py                    # the recorded days in slurm_days/
    python benchmarks/slurm_fidelity.py FOLDER...          # other days, from `coralq site export`
    sudo python benchmarks/slurm_fidelity.py --record OUT [SCENARIO.toml]...

Recording plays each scenario on a private Slurm whose clock runs 60 times as fast, which takes about 15
minutes and a twentieth of a core. A busy day is chaotic, so the table has a range over jittered replays.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import DATA, markdown
from coralq_backfill_sim import jittered, replay
from coralq_backfill_sim.site import read_site
from coralq_backfill_sim.site.export import export_site
from coralq_deploy.fast_cluster import why_unavailable
from coralq_deploy.scenario import Scenario
from coralq_studies import fidelity_of
from coralq_workloads import read_log

DAYS = Path(__file__).parent / "slurm_days"
SEEDS = 10
AT_ONCE = 3


def record(scenario_file: Path, out: Path) -> Path:
    scenario, folder = Scenario.read(scenario_file), out / scenario_file.stem
    with scenario.cluster() as cluster:
        lag_s = scenario.play(cluster)
        export_site(folder, environment=cluster.environment)
    print(f"{folder}: submissions were at most {lag_s:.0f} s late on Slurm's clock", file=sys.stderr)
    return folder


def row(folder: Path) -> list[str]:
    workload = read_log(min(folder.glob("jobs.txt*")), timezone="UTC")
    site = read_site(folder / "site" if (folder / "site").is_dir() else folder, timezone="UTC")
    fit = fidelity_of(replay(workload, "slurm", site=site))
    moved = [fidelity_of(replay(jittered(workload, seed), "slurm", site=site)) for seed in range(SEEDS)]
    ratios = [each.mean_wait_ratio or 0 for each in moved]
    easy = fidelity_of(replay(workload, "easy"))
    return [
        folder.name,
        f"{fit.jobs:,}",
        f"{(fit.recorded_mean_wait_s or 0) / 60:.0f} min",
        f"{fit.mean_wait_ratio:.2f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{fit.log_error:.2f}",
        f"{easy.mean_wait_ratio:.2f}",
        f"{easy.log_error:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--record", type=Path, metavar="OUT")
    given = parser.parse_args()
    if given.record:
        if reason := why_unavailable():
            sys.exit(f"Skipped: {reason}.")
        given.record.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            scenarios = given.paths or sorted(DAYS.glob("*.toml"))
            folders = list(pool.map(lambda scenario: record(scenario, given.record), scenarios))
    else:
        folders = given.paths or [*sorted(DAYS.glob("*/")), *sorted(DATA.glob("sites/recorded/run-*"))]
    headers = ["Day", "Jobs", "Slurm's mean wait", "Replayed ÷ Slurm's", "With jitter", "Log error"]
    markdown([*headers, "EASY ÷ Slurm's", "EASY's log error"], [row(folder) for folder in folders])


if __name__ == "__main__":
    main()
