"""`coralq serve`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Annotated

import typer

from coralq_cli.options import ModelFolder
from coralq_common.errors import CoralQError


def serve(
    listen: Annotated[
        str | None, typer.Option(metavar="ADDR", help="unix:PATH or HOST:PORT. Default: a Unix socket.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to keep the history. Default: lose it at exit.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML. The other options win over it.")
    ] = None,
    model: ModelFolder = None,
    quantile: Annotated[
        float | None,
        typer.Option(metavar="Q", help="The share of jobs that the upper estimate covers. Default: 0.9."),
    ] = None,
    coflow_policy: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A policy from `coralq coflow train`. Default: the shipped one."),
    ] = None,
    until_eof: Annotated[bool, typer.Option("--until-eof", hidden=True)] = False,
) -> None:
    """Run the daemon until SIGTERM or Ctrl-C. SIGHUP loads the model again.

    It leaves the scheduler alone unless its settings name one.

    Example: coralq serve --listen unix:coralq.sock --state coralq-state
    """
    from coralq_daemon.settings import load_settings

    folders = {"state": state, "model": model, "coflow_policy": coflow_policy}
    flags = {name: folder and folder.absolute() for name, folder in folders.items()}
    settings = load_settings(config, listen=listen, quantile=quantile, **flags)
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.put(number))
    if until_eof:  # A private daemon ends with its parent, even one that is killed.
        threading.Thread(target=_stop_at_eof, args=[signals], daemon=True).start()

    from coralq_daemon.daemon import running
    from coralq_daemon.logs import log_to_stderr
    from coralq_daemon.store import StoreError

    log_to_stderr()
    try:
        with running(settings) as core:
            while _next(signals) == signal.SIGHUP:
                with suppress(CoralQError, StoreError):  # It is logged, and the old model stays.
                    core.load_model()
    except StoreError as error:
        raise CoralQError(str(error)) from error


def _next(signals: "SimpleQueue[int]") -> int:
    while True:
        with suppress(Empty):  # A signal that lands on another thread is handled only when this one wakes.
            return signals.get(timeout=0.5)


def _stop_at_eof(signals: "SimpleQueue[int]") -> None:
    os.read(sys.stdin.fileno(), 1)
    signals.put(signal.SIGTERM)
