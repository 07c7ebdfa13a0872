"""How near `--infer` brings a replay to a log that comes with no configuration.

    python benchmarks/slurm_inference.py

Each cell is the replayed mean wait ÷ the recorded one, and the error of the 14-day moving mean.
"""

from dataclasses import replace

from common import DATA, EIGHT, load, markdown
from coralq_backfill_sim import infer, replay
from coralq_backfill_sim.site import read_site
from coralq_studies import fidelity_of

JOBS = 25_000


def row(name: str) -> list[str]:
    log = load(name).head(JOBS)
    site = read_site(DATA / "sites" / ("lonestar6.conf" if name == "Lonestar6" else "fair-share.conf"))
    inference, cells = infer(log, site), [name]
    for each in (site, replace(inference.site, holds_s={}), inference.site):
        fit = fidelity_of(replay(log, "slurm", site=each))
        cells.append(f"{fit.mean_wait_ratio:.2f}, {fit.moving_mean.error if fit.moving_mean else 0:.0%}")
    return [*cells, f"{inference.held_share:.0%}"]


def main() -> None:
    headers = ["Log", "Nothing inferred", "Outages and caps", "Holds too", "Waiting that is held"]
    markdown(headers, [row(name) for name in EIGHT])


if __name__ == "__main__":
    main()
