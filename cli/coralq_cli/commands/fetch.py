"""`coralq fetch`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.options import Json
from coralq_cli.output import print_json, print_table, progress_bar, say
from coralq_workloads.public_logs import ARCHIVE_LOGS, ARCHIVE_URL, find_archive_log


def fetch(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Such as KTH. Without it, the logs are listed.")
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", envvar="CORALQ_CACHE", help="Where logs are kept. Default: ~/.cache/coralq."
        ),
    ] = None,
    mirror: Annotated[
        str,
        typer.Option(
            metavar="URL", envvar="CORALQ_MIRROR", show_default=False, help="A copy of the archive's folders."
        ),
    ] = ARCHIVE_URL,
    as_json: Json = False,
) -> None:
    """Download a log of the Parallel Workloads Archive.

    Checks the file, and says whom to credit.

    Example: coralq fetch KTH
    """
    from coralq_workloads.download import default_cache, download, is_cached

    if name is None:
        _list_logs(as_json)
        return
    log = find_archive_log(name)
    path = (cache or default_cache()) / "swf" / log.file
    if not (cached := is_cached(log, path)):
        with progress_bar(f"Downloading {log.name}") as progress:
            download(log, path, mirror, progress)
    if as_json:
        print_json(
            {
                "name": log.name,
                "path": str(path),
                "sha256": log.sha256,
                "cached": cached,
                "credit": log.credit,
            }
        )
    else:
        say(f"{path}\nSHA-256 checked{' (already in the cache)' * cached}.")
        say(f"When you publish results from it, credit {log.credit}.")
        say(f"Next: coralq inspect {shlex.quote(str(path))}")


def _list_logs(as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "logs": [
                    {"name": log.name, "size_bytes": log.size_bytes, "credit": log.credit}
                    for log in ARCHIVE_LOGS
                ]
            }
        )
    else:
        rows = [[log.name, log.donors, f"{log.size_bytes / 1e6:.1f} MB"] for log in ARCHIVE_LOGS]
        print_table(["Name", "Donors", "Download"], rows, text_columns=2)
