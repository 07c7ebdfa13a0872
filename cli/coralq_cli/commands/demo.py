"""`coralq demo`."""

from typing import Annotated

import typer

from coralq_cli.fidelity_table import print_judged_json
from coralq_cli.options import Json
from coralq_cli.output import progress_bar, warn


def demo(
    jobs: Annotated[int, typer.Option(min=1, help="How many jobs to make up.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same log.")] = 0,
    as_json: Json = False,
) -> None:
    """Replay a synthetic log through a private daemon.

    Example: coralq demo
    """
    from concurrent.futures import ThreadPoolExecutor

    from coralq_backfill_sim import replay
    from coralq_cli.comparison_table import print_comparison
    from coralq_cli.private_daemon import private_daemon
    from coralq_daemon.served_estimators import ServedEstimators
    from coralq_studies import compare
    from coralq_workloads import synthetic_log

    warn("Starting a private daemon. The first run also compiles the kernels, which takes half a minute.")
    workload = synthetic_log(jobs, seed=seed)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(replay, workload)  # Compiles the simulator while the daemon compiles the estimator.
        with private_daemon() as address, progress_bar("Replaying") as progress:
            estimators = ServedEstimators(server=address)
            comparison = compare(workload, estimators=estimators, repeats=1, progress=progress)
    if as_json:
        print_judged_json(comparison.summary())
    else:
        print_comparison(comparison)
        warn("Next, try your own site's log: coralq replay LOG")
