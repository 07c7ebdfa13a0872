"""`coralq generate`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.options import Json
from coralq_cli.output import print_json, say
from coralq_common.files import check_writable
from coralq_workloads.swf_format import check_swf_name


def generate(
    out: Annotated[Path, typer.Argument(metavar="OUT.swf", help="The file to write; .gz compresses it.")],
    jobs: Annotated[int, typer.Option(min=1, help="How many jobs, up to 10,000,000.")] = 5000,
    processors: Annotated[int, typer.Option(min=1, help="The machine's size.")] = 256,
    users: Annotated[int, typer.Option(min=1, help="How many users, up to 1,000,000.")] = 40,
    load: Annotated[float, typer.Option(help="The share of the machine that the jobs ask for.")] = 0.6,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same log.")] = 0,
    as_json: Json = False,
) -> None:
    """Write a synthetic SWF log, to try the other commands on.

    Example: coralq generate site.swf --jobs 20000
    """
    from coralq_workloads import synthetic_log, write_swf

    check_swf_name(out)
    check_writable(out)
    write_swf(synthetic_log(jobs, processors=processors, users=users, load=load, seed=seed), out)
    if as_json:
        print_json({"log": str(out), "jobs": jobs, "synthetic": True})
    else:
        say(f"Wrote {jobs:,} synthetic jobs to {out}")
