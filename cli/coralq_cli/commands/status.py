"""`coralq status`."""

from coralq_cli.options import Json, Server
from coralq_cli.output import duration, print_json, say


def status(server: Server = None, as_json: Json = False) -> None:
    """Show a daemon's health and live accuracy.

    Example: coralq status --server unix:coralq.sock
    """
    from coralq_proto import Client

    with Client(server) as client:
        now = client.status()
    if as_json:
        given = {field.name for field, _ in now.ListFields()}
        print_json(
            {
                field.name: None
                if field.has_presence and field.name not in given
                else getattr(now, field.name)
                for field in now.DESCRIPTOR.fields
            }
        )
        return
    say(f"CoralQ {now.version} has served {now.model_id} at {client.address} for {duration(now.uptime_s)}.")
    say(f"Jobs: {now.finished_jobs:,} finished, {now.active_jobs:,} queued or running.")
    if now.scored_jobs:
        say(
            f"{now.scored_jobs:,} scored: MAE {duration(now.mae_s)}, against {duration(now.request_mae_s)} "
            f"for the requests; {now.underestimated_share:.0%} underestimated."
        )
