"""`coralq demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.fidelity_table import print_judged_json
from coralq_cli.options import Json
from coralq_cli.output import progress_bar, warn
from coralq_common.errors import CoralQError
from coralq_common.files import write_text

if TYPE_CHECKING:
    from coralq_workloads import Workload

_LOGS = 9


def demo(
    jobs: Annotated[int, typer.Option(min=1, help="How many jobs to make up for each log.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="The first log's. The same seed gives the same logs.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the site and its first log in this new folder, to try on."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show CoralQ on a made-up site, and on made-up coflows.

    Replays nine synthetic logs of a small fair-share site, the first through a private daemon.

    Example: coralq demo --out demo-site
    """
    from concurrent.futures import ThreadPoolExecutor

    from coralq_backfill_sim import replay
    from coralq_cli.demo_table import print_coflow_demo, print_demo
    from coralq_cli.private_daemon import private_daemon
    from coralq_daemon.served_estimators import ServedEstimators
    from coralq_studies import compare
    from coralq_studies.demo import run_coflow_demo, run_demo
    from coralq_studies.demo_site import demo_log

    first_log = demo_log(jobs, seed)
    if out:
        _keep(first_log, out)
    warn("Starting a private daemon. The first run compiles the simulators, which takes about two minutes.")
    with ThreadPoolExecutor(1) as pool, progress_bar("Replaying") as progress:
        pool.submit(replay, first_log.head(10), "slurm")  # It compiles while the daemon compiles its own.
        with private_daemon() as address:
            served = ServedEstimators(server=address)
            found = run_demo(jobs, range(seed, seed + _LOGS), served, progress)
            on_one_pool = compare(first_log, estimators=served, repeats=1) if as_json else None
    if on_one_pool:
        coflows = run_coflow_demo(found.seeds).summary()
        print_judged_json(on_one_pool.summary() | {"fair_share": found.summary(), "coflows": coflows})
        return
    print_demo(found, jobs)
    print_coflow_demo(run_coflow_demo(found.seeds))
    if out:
        warn(f"\nTo go on with this site:\n    coralq tune {out}/jobs.parquet --site {out}/slurm.conf")
    warn("\nOn your own cluster:\n    coralq site export site\n    coralq tune site/jobs.txt --site site")


def _keep(log: "Workload", folder: Path) -> None:
    from coralq_studies.demo_site import SLURM_CONF
    from coralq_workloads import write_parquet

    try:
        folder.mkdir()  # One that exists may hold a real slurm.conf.
    except OSError as error:
        raise CoralQError(
            f"{folder}: cannot make this folder: {error.strerror}. Choose a new one."
        ) from error
    write_text(folder / "slurm.conf", SLURM_CONF.read_text())
    write_parquet(log, folder / "jobs.parquet")
