"""`coralq remove-jobs`."""

import sys
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, say
from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    from coralq_proto.v1.runtime_pb2 import RemoveJobsResponse


def remove_jobs(
    user: Annotated[str | None, typer.Option(metavar="U", help="Only this user's jobs.")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Only jobs that ended then or later, as 2024-01-31T08:00."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only jobs that ended before then.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the jobs, and delete nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Delete a user's or a period's jobs from a daemon's history. The scheduler's jobs are not touched.

    A job that has not ended goes by its start, or else its submission. Dates are in this machine's time zone.

    Example: coralq remove-jobs --user user1 --since 2024-01-31 --dry-run --server unix:coralq.sock
    """
    from coralq_proto import Client

    if user is None and since is None and until is None:
        raise CoralQError("Say which jobs to remove, with --user, --since or --until.")
    since_s, before_s = _unix_s(since, "--since"), _unix_s(until, "--until")
    if since_s is not None and before_s is not None and since_s >= before_s:
        raise CoralQError(f"--since {since} is not before --until {until}.")
    with Client(server, timeout_s=1800) as client:
        remove = partial(client.remove_jobs, user=user, since_s=since_s, before_s=before_s)
        jobs = remove(dry_run=dry_run or not yes)
        if not dry_run and not yes and jobs.ended_jobs + jobs.active_jobs:
            _confirm(jobs)
            jobs = remove()
    if as_json:
        print_json({"ended_jobs": jobs.ended_jobs, "active_jobs": jobs.active_jobs, "deleted": not dry_run})
    else:
        say(f"{'This would delete' if dry_run else 'Deleted'} {_count(jobs)}.")


def _confirm(jobs: "RemoveJobsResponse") -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise CoralQError(f"This would delete {_count(jobs)} for good. Add --yes to do so.")
    typer.confirm(f"Delete {_count(jobs)} for good?", abort=True, err=True)


def _count(jobs: "RemoveJobsResponse") -> str:
    return f"{jobs.ended_jobs:,} ended and {jobs.active_jobs:,} active jobs"


def _unix_s(date: str | None, flag: str) -> float | None:
    try:
        return None if date is None else datetime.fromisoformat(date.strip()).timestamp()
    except (ValueError, OverflowError) as error:
        raise CoralQError(f"{flag} {date}: write it like 2024-01-31 or 2024-01-31T08:00.") from error
