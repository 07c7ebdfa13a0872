"""`coralq limits`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from coralq_cli import limits_table
from coralq_cli.flag_names import with_flags
from coralq_cli.log_options import LogReader, reads_logs
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, warn
from coralq_cli.site_options import SitePath, checked_site, read_for_site
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs

_TIMEOUT_S = 120


@reads_logs
def limits(
    reader: LogReader,
    log: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[LOG]", readable=False, help="A log to read in place of asking the daemon."),
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="U", help="Whose jobs. Default: yours, or all users of a log.")
    ] = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="Rank all users by the time that they hold needlessly.")
    ] = False,
    days: Annotated[int, typer.Option(metavar="N", min=1, max=36500, help="How far back to look.")] = 90,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML page.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Say how the advice would have fared in the log's second half.")
    ] = False,
    site: SitePath = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Show which time limits you could lower, and what that would gain. It changes nothing.

    Example: coralq limits site.swf --report limits.html
    """
    if everyone and user is not None:
        raise CoralQError("Give --user or --all, not both.")
    if log and server:
        raise CoralQError("Give a log or --server, not both.")
    if not log and (check or site or reader != LogReader()):
        raise CoralQError("--check, --site and the options for reading logs need a LOG. Give one.")
    check_outputs([csv, report], [*(log or ()), site])
    if log:
        advice = _from_log(log, reader, user, days, site, check)
    else:
        advice = _from_daemon(server, user, everyone, days)
    if log and not everyone and len(advice["users"]) == 1:  # As in a user's own sacct output.
        advice["user"] = advice["users"][0]["user"]
    if csv:
        limits_table.write_csv(advice, csv)
        warn(f"Wrote {csv}")
    if report:
        limits_table.write_report(advice, report)
        warn(f"Wrote {report}")
    if as_json:
        print_json(advice)
    else:
        limits_table.print_advice(advice)


def _from_daemon(server: str | None, user: str | None, everyone: bool, days: int) -> dict[str, Any]:
    from coralq_proto.channel import client_address, explain_failures, open_channel
    from coralq_proto.login import own_name
    from coralq_proto.v1.limits_pb2 import AdviseLimitsRequest
    from coralq_proto.v1.limits_pb2_grpc import LimitServiceStub

    address, user = client_address(server), None if everyone else user or own_name()
    name = (user or "").encode(errors="replace").decode()  # A flag may hold bytes that are not UTF-8.
    request = AdviseLimitsRequest(user=name, all_users=everyone, days=days)
    with open_channel(address) as channel, explain_failures(address):
        reply = LimitServiceStub(channel).AdviseLimits(request, timeout=_TIMEOUT_S)
    lists = {name: list(map(_fields, getattr(reply, name))) for name in ("users", "jobs")}
    advice = _fields(reply) | lists | {"notes": list(reply.notes)}
    return {"user": user, "days": days, "unit": "processors", **advice}


def _fields(message: Any) -> dict[str, Any]:
    return {
        field.name: None
        if field.has_presence and not message.HasField(field.name)
        else getattr(message, field.name)
        for field in message.DESCRIPTOR.fields
    }


def _from_log(
    log: list[Path], reader: LogReader, user: str | None, days: int, site_path: Path | None, check: bool
) -> dict[str, Any]:
    from coralq_studies.limits.from_log import advise_on_log, backtest

    site = checked_site(site_path)
    workload = read_for_site(reader, log, site)
    advice = asdict(advise_on_log(workload, user, days, site))
    for record, key in (
        (advice, "since_s"),
        (advice, "until_s"),
        *((job, "last_end_s") for job in advice["jobs"]),
    ):
        record[key] += workload.epoch_s
    notes = [*advice["notes"], *["This log is synthetic."] * workload.synthetic, workload.credit]
    advice["notes"] = [with_flags(note) for note in notes if note]
    if check:
        advice["check"] = asdict(backtest(workload, days))
    return {"user": user, "days": days, "unit": workload.unit, **advice}
