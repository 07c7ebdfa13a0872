"""`coralq refit`."""

import time

from coralq_cli.model_records import print_records, record_fields
from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, say, warn
from coralq_common.errors import CoralQError

_LOOK_S = 0.5


def refit(server: Server = None, as_json: Json = False) -> None:
    """Have a running daemon refit its model now, and wait for the result.

    The refit serves only if it wins on the latest jobs. The daemon also does this by itself, as jobs finish.

    Example: coralq refit --server unix:coralq.sock
    """
    from coralq_proto import Client

    with Client(server) as client:
        before = client.status()
        client.refit()
        warn("Refitting. This takes about a minute, and goes on if you stop waiting.")
        while (now := client.status()).learning != "waiting for more jobs":
            time.sleep(_LOOK_S)
    if failure := next((each for each in now.problems if each.startswith("The refit failed")), None):
        raise CoralQError(failure)
    if as_json:
        print_json({"model_id": now.model_id, "models": [record_fields(each) for each in now.models]})
        return
    print_records(now.models)
    if max(each.time_s for each in now.models) == max(each.time_s for each in before.models):
        say("Too few jobs have finished since the last refit to try another on.")
    say(f"The daemon {'still' if now.model_id == before.model_id else 'now'} serves {now.model_id}.")
