"""`coralq undo`."""

from typing import Annotated

import typer

from coralq_cli.commands.undo_pbs import is_pbs, undo_on_pbs
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, say, warn
from coralq_common.errors import CoralQError


def undo(
    server: Server = None,
    only_soft_limits: Annotated[
        bool, typer.Option("--only-soft-limits", help="Leave comments and site factors as they are.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Undo CoralQ's changes to the jobs that wait. Run it as root or SlurmUser.

    It needs no daemon. One that is running stops changing jobs until it is restarted.

    Example: coralq undo
    """
    from coralq_daemon.scheduler import editor
    from coralq_slurm import RPCError

    if is_pbs("none"):
        undo_on_pbs(_pause(server), as_json)
        return
    paused, writer = _pause(server), editor.Editor()
    try:
        editor.undo(writer, only_soft_limits)
    except RPCError as error:
        raise CoralQError(f"{error} Mend that, and run `coralq undo` again.") from error
    undone = len(set(writer.changed))
    for job_id, reason in list(writer.failures.items())[:5]:
        warn(f"Job {job_id}: {reason}")
    if as_json:
        print_json({"undone_jobs": undone, "failed_jobs": len(writer.failures), "daemon_paused": paused})
    else:
        say(f"Undid CoralQ's changes to {undone:,} job{'s' * (undone != 1)}.")
    if writer.failures:
        raise CoralQError(
            f"{len(writer.failures):,} jobs could not be changed. Run this as root or SlurmUser."
        )


def _pause(server: str | None) -> bool:
    from coralq_proto import Client, DaemonError

    with Client(server, timeout_s=5) as client:
        try:
            client.pause()
        except DaemonError as error:
            warn(f"No daemon was paused at {client.address} ({error.code.name}). If one runs, stop it too.")
            return False
    warn("The daemon will change no job until it is restarted.")
    return True
