"""`coralq serve`."""

import os
import signal
import sys
import threading
from typing import Annotated

import typer

from coralq_cli.options import ModelFolder, Quantile
from coralq_cli.output import warn


def serve(
    listen: Annotated[
        str | None, typer.Option(metavar="ADDR", help="unix:PATH or HOST:PORT. Default: a Unix socket.")
    ] = None,
    model: ModelFolder = None,
    quantile: Quantile = 0.9,
    until_eof: Annotated[bool, typer.Option("--until-eof", hidden=True)] = False,
) -> None:
    """Run the daemon until SIGTERM or Ctrl-C.

    Example: coralq serve --listen unix:coralq.sock
    """
    from coralq_daemon.server import serving
    from coralq_predictor import Model
    from coralq_proto.channel import default_address

    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    if until_eof:  # A private daemon ends with its parent, even one that is killed.
        threading.Thread(target=_stop_at_eof, args=[stop], daemon=True).start()
    loaded = Model(model)
    with serving(listen or default_address(), loaded, quantile) as address:
        warn(f"Serving {loaded.id} at {address}")
        stop.wait()


def _stop_at_eof(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
