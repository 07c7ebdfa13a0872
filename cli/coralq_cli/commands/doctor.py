"""`coralq doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.flag_names import with_flags
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, say


def doctor(
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The daemon's settings. Default: /etc/coralq/coralq.toml, if there."
        ),
    ] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Check this site's set-up, and say how to mend it. It changes nothing, and exits with 1 on a failure.

    Example: coralq doctor --config /etc/coralq/coralq.toml
    """
    from coralq_daemon.checks import Setup, daemon, pbs, slurm, testbed

    # A section is a function from the set-up to its checks. One that yields none is left out.
    sections = {"Daemon": daemon.checks, "Slurm": slurm.checks, "PBS": pbs.checks, "Testbed": testbed.checks}
    setup = Setup.find(config, server)
    results = [
        (title, check._replace(cure=with_flags(check.cure)))
        for title, section in sections.items()
        for check in section(setup)
    ]
    healthy = all(check.status != "fail" for _, check in results)
    if as_json:
        print_json(
            {"ok": healthy, "checks": [{"section": title, **check._asdict()} for title, check in results]}
        )
    else:
        shown = None
        for title, check in results:
            if title != shown:
                say(shown := title)
            say(f"  {check.status.upper():<5} {check.name}: {check.detail} {check.cure}".rstrip())
    if not healthy:
        raise typer.Exit(1)
