"""`coralq deploy`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.options import Json
from coralq_cli.output import print_json, say, warn
from coralq_common.errors import CoralQError


class Scheduler(StrEnum):
    SLURM = "slurm"
    PBS = "pbs"


def deploy(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the files will stay.")],
    scheduler: Annotated[Scheduler, typer.Option(help="Whose hooks to write.")] = Scheduler.SLURM,
    run_folder: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the daemon's sockets will be.")
    ] = Path("/run/coralq"),
    slurm_conf: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="SLURM_CONF", help="slurm.conf, if it is not in Slurm's usual place."
        ),
    ] = None,
    login_address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Where login nodes reach the daemon. Default: this host, port 6826."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the hooks, a systemd unit and a commented settings file. Nothing is turned on.

    The files that sites edit are kept if they exist.

    Example: coralq deploy /etc/coralq
    """
    from coralq_deploy.install import write_files

    written, kept = write_files(folder, scheduler.value, run_folder, slurm_conf, login_address)
    settings = folder.absolute() / "coralq.toml"
    if settings in kept:
        _check_kept(settings, scheduler)
    if as_json:
        print_json({"written": list(map(str, written)), "kept": list(map(str, kept))})
        return
    for verb, paths in (("Wrote", written), ("Kept your", kept)):
        for path in paths:
            say(f"{verb} {path}")
    say(f"Read {folder / 'coralq.toml'}, then: systemctl enable --now {folder.absolute() / 'coralq.service'}")
    if settings in written and (login_address or scheduler is Scheduler.SLURM):
        say("Once it runs, copy /var/lib/coralq/login.toml to /etc/coralq/ on the login nodes.")
    if scheduler is Scheduler.PBS:
        say(
            f"The first lines of {folder / 'pbs_queuejob.py'} install the hook. It must run after all others."
        )


def _check_kept(settings: Path, scheduler: Scheduler) -> None:
    from coralq_daemon.settings import load_settings

    try:
        if load_settings(settings).scheduler != scheduler:
            warn(f'{settings} lacks scheduler = "{scheduler}". Correct it and the unit, or remove them.')
    except CoralQError as error:
        warn(f"Warning: {error}")
