"""`coralq load-model`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, say


def load_model(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A model on the daemon's machine. Default: its configured one."),
    ] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Make a running daemon serve another model. If it does not load, the old one stays.

    Example: coralq load-model /var/lib/coralq/site-model
    """
    from coralq_proto import Client

    with Client(server, timeout_s=60) as client:
        model_id = client.load_model(str(folder.absolute()) if folder else "")
    if as_json:
        print_json({"model_id": model_id})
    else:
        say(f"The daemon now serves {model_id}.")
