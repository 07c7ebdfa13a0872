"""The child process: reads an `Order` from standard input, and writes a `Reply` to standard output.

It only reads the store, and writes only the candidate's folder, so it may be killed at any moment.
"""

import os
import sys
import threading
from contextlib import redirect_stdout, suppress
from dataclasses import asdict, replace
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_daemon.learning.records import Order, Reply
from coralq_predictor.learning.outcome import Outcome

_MOST_JOBS = 300_000


def run(order: Order) -> Outcome:
    from coralq_predictor import Model
    from coralq_predictor.card import TrainingLog
    from coralq_predictor.learning.review import EndedExamples, review
    from coralq_predictor.training import model_files
    from coralq_workloads.readers.store import read_latest

    models, workload = [Model(folder) for folder in order.models], read_latest(order.store, _MOST_JOBS)
    base, known = models[0], EndedExamples.of(workload, models[0].takes_crowd)
    known = replace(known, end_s=known.end_s + workload.epoch_s)
    outcome, winner = review(known, list(map(model_files.load_network, models)), order.timing, order.refit)
    if winner and outcome.candidate:
        facts = {"from": base.id, "examples": len(known.end_s), "trial": asdict(outcome.candidate)}
        logs = [*base.card.training_logs, TrainingLog.of(workload)]
        model_files.save(winner, order.out, logs, base.card.settings | {"refit": facts})
    return outcome


def _end_with_the_daemon() -> None:
    """The daemon holds the other end of standard input open, until it exits or is killed."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main() -> None:
    os.nice(19)
    with suppress(OSError):  # When memory runs out, this process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    order = Order.model_validate_json(sys.stdin.readline())
    threading.Thread(target=_end_with_the_daemon, daemon=True).start()
    try:
        with redirect_stdout(sys.stderr):
            reply = Reply(outcome=run(order))
    except (CoralQError, OSError) as error:
        reply = Reply(error=str(error))
    print(reply.model_dump_json())


if __name__ == "__main__":
    main()
