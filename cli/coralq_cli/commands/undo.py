"""`coralq undo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.commands.undo_pbs import is_pbs, undo_on_pbs
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, say, warn
from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    from coralq_daemon.scheduler.withdrawal import Withdrawal
    from coralq_daemon.settings import Settings

_SHOWN_REFUSALS = 5


def undo(
    server: Server = None,
    only_soft_limits: Annotated[
        bool, typer.Option("--only-soft-limits", help="Leave comments and site factors as they are.")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The daemon's settings. Default: /etc/coralq/coralq.toml, if there."
        ),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The daemon's state, if its settings do not name it.")
    ] = None,
    updates: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Slurm: the most updates in 15 s. Default: follow.updates_per_pass."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Undo CoralQ's changes to the jobs that wait. Run it as root or SlurmUser.

    It needs no daemon. One that is running stops changing jobs until it is restarted.

    Example: coralq undo
    """
    settings, doubt = _settings(config, state)
    paused = _pause(server or next(iter(settings.listen), None))
    if is_pbs(settings.scheduler):
        undo_on_pbs(paused, as_json)
    else:
        _undo_on_slurm(settings, only_soft_limits, updates, paused, as_json)
    if doubt:
        raise CoralQError(f"{doubt} Changes that are recorded only in the daemon's state may remain.")


def _settings(config: Path | None, state: Path | None) -> "tuple[Settings, CoralQError | None]":
    """Settings that cannot be read must not keep anyone from undoing what the jobs themselves record."""
    from coralq_daemon.checks import Setup
    from coralq_daemon.settings import Settings

    if state and not state.is_dir():
        raise CoralQError(f"--state {state}: there is no such folder.")
    try:
        settings, doubt = Setup.find(config, None).settings, None
    except CoralQError as error:
        settings, doubt = Settings(), None if state else error
    return settings.model_copy(update={"state": state or settings.state}), doubt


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


def _undo_on_slurm(
    settings: "Settings", only_soft_limits: bool, updates: int | None, paused: bool, as_json: bool
) -> None:
    from coralq_daemon.scheduler.records import Records
    from coralq_daemon.scheduler.withdrawal import withdraw, withdrawal_budget
    from coralq_slurm import RPCError

    def on_wait(jobs: int) -> None:
        warn(f"Up to {jobs:,} jobs are left. Waiting, to spare the controller; --updates sets the pace.")

    if not settings.state:
        warn("Reading admin_comment alone. If the daemon has admin_comment = false, give its --config.")
    records = Records(settings.state)
    try:
        result = withdraw(withdrawal_budget(settings.follow, updates), records, only_soft_limits, on_wait)
    except RPCError as error:
        raise CoralQError(f"{error} Mend that, and run `coralq undo` again.") from error
    _print(result, paused, as_json)
    if any(refusal.cause == "permission" for refusal in result.failed):
        raise CoralQError(f"{len(result.failed):,} jobs could not be changed. Run this as root or SlurmUser.")
    if result.failed:
        raise CoralQError(
            f"{len(result.failed):,} jobs could not be changed, and keep their marks. Slurm changes no site "
            "factor while a job cannot run, as in an INACTIVE partition. Run `coralq undo` again afterwards."
        )
    if records.damage:
        raise CoralQError(records.damage)


def _print(result: "Withdrawal", paused: bool, as_json: bool) -> None:
    from coralq_daemon.scheduler.slurm_jobs import some_of

    for refusal in result.failed[:_SHOWN_REFUSALS]:
        warn(f"Job {refusal.job_id}: {refusal.message}")
    if result.restored:
        warn(f"Slurm had cut the time limit of {some_of(result.restored)}. It is restored.")
    if result.scrontab:
        warn(f"No one may change scrontab's {some_of(result.scrontab)}. Saving a scrontab renews its jobs.")
    if result.running:
        warn(
            f"Slurm keeps the soft limit of running {some_of(result.running)}, and uses it again after a "
            "requeue. Keep time_min_as_soft_limit until `coralq doctor` finds none."
        )
    if as_json:
        counts = {"undone_jobs": result.undone, "failed_jobs": len(result.failed), "daemon_paused": paused}
        kept = {"running_jobs_with_soft_limits": len(result.running), "scrontab_jobs": len(result.scrontab)}
        print_json(counts | kept | {"restored_limits": len(result.restored)})
    else:
        say(f"Undid CoralQ's changes to {result.undone:,} job{'s' * (result.undone != 1)}.")
