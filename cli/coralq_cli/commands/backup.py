"""`coralq backup` and `coralq restore`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.options import Json
from coralq_cli.output import print_json, say
from coralq_common.errors import CoralQError

State = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The daemon's state folder. Default: the one in its settings."),
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The daemon's settings. Default: /etc/coralq/coralq.toml, if there."),
]


def backup(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write the copy.")],
    state: State = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Copy the daemon's store to one file, and check the copy. The daemon may be running.

    Example: coralq backup history.sqlite3 --state coralq-state
    """
    from coralq_daemon.store.backup import back_up

    jobs = back_up(_folder(state, config), out)
    if as_json:
        print_json({"file": str(out), "ended_jobs": jobs, "size_bytes": out.stat().st_size})
    else:
        say(f"Wrote {jobs:,} ended jobs to {out}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup.")],
    state: State = None,
    config: Config = None,
    salvage: Annotated[
        bool, typer.Option("--salvage", help="FILE is a damaged store: take what can be read of it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a backup the store of a stopped daemon. The old store is kept beside it.

    Example: coralq restore history.sqlite3 --state coralq-state
    """
    from coralq_daemon.store import backup as backups

    jobs, kept = backups.restore(file, _folder(state, config), salvage=salvage)
    if as_json:
        print_json({"ended_jobs": jobs, "old_store": kept and str(kept)})
        return
    say(f"The store now has {jobs:,} ended jobs. Start the daemon.")
    if kept:
        say(f"The old store is {kept}. Delete it when you no longer need it.")


def _folder(state: Path | None, config: Path | None) -> Path:
    from coralq_daemon.checks import Setup

    if folder := state or Setup.find(config, None).settings.state:
        return folder
    raise CoralQError("No settings name a state folder. Give --state DIR, or --config FILE.")
