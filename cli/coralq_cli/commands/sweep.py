"""`coralq sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.options import Json
from coralq_cli.output import print_json, progress_bar, say, warn
from coralq_common.errors import CoralQError
from coralq_common.files import write_csv


def sweep(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The grid, in TOML.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results' folder. Default: FILE's name + -results.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10_000, help="How many cells at once. Default: one a core."),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Run the cells as a Slurm job array.")] = False,
    as_json: Json = False,
) -> None:
    """Run a grid of experiments, and write one table.

    Running it again skips the finished cells. The exit code is 1 if a cell failed. FILE holds any of the
    tables replay, coflow, train and coflow_train, such as:

    \b
        [[replay]]
        logs = ["site.swf"]
        policies = ["easy", "boost"]
        estimators = ["request", "dcoral"]
        seeds = [0, 1, 2]
        options = { window = ["12h", "48h"] }

    Example: coralq sweep grid.toml --jobs 2
    """
    from coralq_cli.sweep import runners
    from coralq_cli.sweep.grid import cells_of, read_grid
    from coralq_cli.sweep.table import rows_of

    grid = read_grid(file)
    out = out or file.with_name(f"{file.stem}-results")
    cells = cells_of(grid, file, out)
    waiting = [cell for cell in cells if not cell.finished]
    if slurm and waiting:
        runners.require_slurm()
    try:
        for cell in waiting:
            cell.folder.mkdir(parents=True, exist_ok=True)
            cell.error_file.unlink(missing_ok=True)
    except OSError as error:
        raise CoralQError(f"{out}: cannot write there: {error.strerror}. Choose another --out.") from error
    reused = len(cells) - len(waiting)
    with progress_bar("Sweeping") as show:
        show(reused, len(cells))
        if slurm and waiting:
            runners.run_on_slurm(
                waiting, jobs, grid.slurm, out / "slurm", lambda n: show(reused + n, len(cells))
            )
        else:
            runners.run_locally(waiting, jobs, lambda n: show(reused + n, len(cells)))

    import pandas as pd

    rows, table = rows_of(cells), out / "results.csv"
    write_csv(pd.DataFrame(rows), table)
    failed = [row for row in rows if row["status"] == "failed"]
    for row in failed:
        warn(f"Cell {row['cell']} ({row['kind']}, {row['input']}) failed: {row['error']}")
    if doubtful := sum(row.get("forecast") is False for row in rows):
        warn(
            f"{doubtful:,} of the replays are no forecast: no site was given, or the fit to the log is not "
            "close. See the columns fidelity and forecast."
        )
    if as_json:
        counts = {"cells": len(cells), "reused": reused, "failed": len(failed)}
        print_json({"table": str(table), **counts, "rows": rows})
    else:
        say(f"Wrote {table}. Cells: {len(cells):,}; finished earlier: {reused:,}; failed: {len(failed):,}.")
    if failed:
        raise typer.Exit(1)
