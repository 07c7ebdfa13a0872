"""`coralq convert`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json
from coralq_cli.output import print_json, say
from coralq_common.files import check_outputs
from coralq_workloads.swf_format import check_swf_name


@reads_logs
def convert(
    log: Log,
    reader: LogReader,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="OUT", help="The file to write: .swf, .swf.gz or .parquet.")
    ],
    anonymise: Annotated[
        bool,
        typer.Option(
            "--anonymise", "--anonymize", help="Renumber jobs, users and accounts, and name no partition."
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a log in the Standard Workload Format, or with all its columns as Parquet.

    Example: coralq convert jobs.txt --anonymise --out site.swf.gz
    """
    from coralq_workloads import write_parquet, write_swf

    as_parquet = out.suffix.lower() == ".parquet"
    if not as_parquet:
        check_swf_name(out)
    check_outputs([out], log)
    workload = reader.read(log)
    (write_parquet if as_parquet else write_swf)(workload, out, anonymise=anonymise)
    if as_json:
        counts = {"jobs": len(workload), "dropped": dict(workload.dropped), "skipped": dict(workload.skipped)}
        print_json({"log": workload.name, "out": str(out), "anonymised": anonymise} | counts)
    else:
        say(f"Wrote {len(workload):,} jobs to {out}{', anonymised' * anonymise}")
