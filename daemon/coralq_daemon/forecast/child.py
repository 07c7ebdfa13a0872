"""The process that makes forecasts. It answers the daemon's messages one by one, and ends with the pipe.

It only reads the store, and writes the track record atomically, so it may be killed at any moment.
"""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from coralq_common.errors import CoralQError
from coralq_daemon.forecast.messages import FIELDS, Failure, Look, SomeJobs
from coralq_daemon.scheduler.queued_job import QueuedJob


def serve(pipe: Connection) -> None:
    from coralq_daemon.forecast.desk import Desk  # Only now, so that loading it has the lowest priority too.

    desk, rows = Desk(), list[tuple[Any, ...]]()
    while True:
        message = pipe.recv()
        if isinstance(message, SomeJobs):
            rows += message.rows
            continue
        records, rows = [QueuedJob(**dict(zip(FIELDS, row, strict=True))) for row in rows], []
        try:
            answer: object = desk.look(message, records) if isinstance(message, Look) else desk.trial(message)
        except (CoralQError, OSError) as error:
            answer = Failure(str(error))
        except Exception as error:
            desk, answer = Desk(), Failure(f"It met a bug in CoralQ; please report this: {error!r}")
        pipe.send(answer)


def main() -> None:
    os.nice(19)
    with suppress(OSError):  # When memory runs out, this process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))


if __name__ == "__main__":
    main()
