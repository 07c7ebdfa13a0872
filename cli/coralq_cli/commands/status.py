"""`coralq status`."""

from coralq_cli.model_records import print_records, record_fields
from coralq_cli.options import Json, Server
from coralq_cli.output import duration, print_json, say


def status(server: Server = None, as_json: Json = False) -> None:
    """Show a daemon's health, its live accuracy and the latest waits.

    Example: coralq status --server unix:coralq.sock
    """
    from coralq_proto import Client

    with Client(server) as client:
        now = client.status()
    if as_json:
        given = {field.name for field, _ in now.ListFields()}
        fields = {
            field.name: getattr(now, field.name) if field.name in given or not field.has_presence else None
            for field in now.DESCRIPTOR.fields
        }
        print_json(
            fields | {"problems": list(now.problems), "models": [record_fields(each) for each in now.models]}
        )
        return
    served_s = now.model_uptime_s if now.HasField("model_uptime_s") else now.uptime_s
    say(f"CoralQ {now.version} has run at {client.address} for {duration(now.uptime_s)}.")
    say(f"It has served {now.model_id} for {duration(served_s)}.")
    say(f"Jobs: {now.finished_jobs:,} finished, {now.active_jobs:,} queued or running.")
    if now.started_jobs:
        say(
            f"The latest {now.started_jobs:,} to start within 24 h waited {duration(now.mean_wait_s)} on "
            f"average; median {duration(now.median_wait_s)}, 99th percentile {duration(now.p99_wait_s)}, "
            f"longest {duration(now.max_wait_s)}."
        )
    if now.scheduler != "none":
        ago = f"{duration(now.followed_ago_s)} ago" if now.HasField("followed_ago_s") else "never"
        say(f"Mode: {now.mode}. The jobs of {now.scheduler} were last read {ago}.")
    if not now.durable:
        say("The history will be lost at exit, because the daemon has no --state.")
    if now.scored_jobs:
        say(
            f"{now.scored_jobs:,} scored: MAE {duration(now.mae_s)}, against {duration(now.request_mae_s)} "
            f"for the requests; {now.underestimated_share:.0%} underestimated."
        )
    else:
        say("No job that this model estimated has finished yet.")
    if now.HasField("forecast_age_s"):
        say(f"The forecast of starts is {duration(now.forecast_age_s)} old.")
    if now.scored_forecasts:
        say(
            f"{now.scored_forecasts:,} forecasts scored: log error {now.forecast_log_error:.2f}; "
            f"{now.forecast_within_twice:.0%} were right within a factor of 2, and "
            f"{now.forecast_upper_coverage:.0%} of the jobs kept their bound."
        )
    if now.learning:
        say(f"Learning: {now.learning}.")
    if len(now.models) > 1:
        print_records(now.models)
    for problem in now.problems:
        say(f"PROBLEM: {problem}")
