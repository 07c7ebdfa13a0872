"""The `coralq` entry point: lists the commands, and turns bad input into exit code 2."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from coralq_cli.caches import ensure_caches
from coralq_cli.coflow.app import app as coflow_app
from coralq_cli.commands import (
    backup,
    benefit,
    convert,
    demo,
    deploy,
    doctor,
    estimate,
    evaluate,
    fetch,
    generate,
    import_log,
    inspect_log,
    limits,
    load_model,
    refit,
    remove_jobs,
    replay,
    serve,
    site,
    status,
    sweep,
    train,
    transfer,
    tune,
    undo,
    when,
)
from coralq_cli.output import guard_streams, say, warn
from coralq_common.errors import CoralQError

app = typer.Typer(
    help="Learned runtime estimates and coflow thresholds for HPC batch schedulers.\n\nExample: coralq demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command("inspect")(inspect_log.inspect_log)
app.command()(replay.replay)
app.command()(evaluate.evaluate)
app.command()(tune.tune)
app.command()(benefit.benefit)
app.command()(train.train)
app.command()(transfer.transfer)
app.command()(sweep.sweep)
app.command()(convert.convert)
app.command()(fetch.fetch)
app.command()(generate.generate)
app.command()(serve.serve)
app.command()(estimate.estimate)
app.command()(limits.limits)
app.command()(when.when)
app.command()(status.status)
app.command("import")(import_log.import_log)
app.command()(load_model.load_model)
app.command()(refit.refit)
app.command()(remove_jobs.remove_jobs)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(deploy.deploy)
app.command()(doctor.doctor)
app.command()(undo.undo)
app.add_typer(site.app, name="site")
app.add_typer(coflow_app, name="coflow")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"coralq {version('coralq')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    guard_streams()
    ensure_caches()
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Else it logs each failed handshake beside our message.
    # Importing pandas and numba makes many objects that live to the end. Searching them for garbage, on the
    # way and again at exit, would be a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="coralq")
    except Exception as error:
        # Imported only now, because grpc would double the start-up time of `--help`.
        from coralq_proto.channel import DaemonError

        if not isinstance(error, CoralQError | DaemonError):
            raise
        warn(f"Error: {error}")
        sys.exit(2)
