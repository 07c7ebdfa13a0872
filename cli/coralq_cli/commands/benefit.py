"""`coralq benefit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.fidelity_table import print_judged_json
from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json
from coralq_cli.output import progress_bar, say
from coralq_cli.site_options import Infer, SitePath, checked_site, read_for_site
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs

if TYPE_CHECKING:
    from coralq_backfill_sim.site import Site
    from coralq_workloads import Workload


@reads_logs
def benefit(
    log: Log,
    reader: LogReader,
    site: SitePath = None,
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            readable=False,
            help="The daemon's state folder or a backup, for what CoralQ did. Default: LOG if it is one, "
            "and else the log's AdminComment.",
        ),
    ] = None,
    infer: Infer = False,
    repeats: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=2, help="Jittered replays of each side. Default: 10; 5 past 100,000 jobs."
        ),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write it as a page too.")] = None,
    as_json: Json = False,
) -> None:
    """Say what CoralQ changed in the period when it was on.

    Replays that period on your site, with the site factors and soft limits that the jobs really had, and
    without. LOG is the jobs.txt of `coralq site export`, or the daemon's state folder.

    \b
    Example: coralq benefit site/jobs.txt --site site --store /var/lib/coralq
             coralq benefit /var/lib/coralq --site site --report benefit.html
    """
    from coralq_cli.benefit_table import answer, print_benefit
    from coralq_cli.compile_notice import compile_notice
    from coralq_studies import benefit_of
    from coralq_workloads.readers.store import is_store

    found = checked_site(site)
    if site is None or found is None:
        raise CoralQError("This replays your own Slurm. Add --site PATH, from `coralq site export`.")
    store = store or next(filter(is_store, log), None)
    check_outputs([report], [*log, store, *found.files])
    workload = read_for_site(reader, log, found) if store else _read_with_marks(reader, log, found)
    with compile_notice(), progress_bar("Replaying") as progress:
        result = benefit_of(workload, site, store=store, infer=infer, repeats=repeats, progress=progress)
    if report:
        from coralq_cli.reports.benefit import write_report

        write_report(result, report)
    if as_json:
        print_judged_json(
            result.summary() | {"answer": answer(result), "written": [str(report)] * bool(report)}
        )
    else:
        print_benefit(result)
        if report:
            say(f"\nWrote {report}")


def _read_with_marks(reader: LogReader, log: list[Path], site: "Site") -> "Workload":
    from coralq_studies.applied import CURE

    try:
        return read_for_site(
            replace(reader, column=["comment=AdminComment", *(reader.column or ())]), log, site
        )
    except CoralQError as error:
        if "'AdminComment'" not in str(error):
            raise
        raise CoralQError(f"{log[0]}: it does not say what CoralQ did to its jobs. {CURE}") from error
