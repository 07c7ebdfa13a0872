"""What the trees see of a question. The first `PLANS` columns are the rough plans' waits."""

import numpy as np
from numpy.typing import NDArray

from coralq_studies.starts import past
from coralq_studies.starts.kernel.queue import WIDTH, describe_queue
from coralq_studies.starts.ledger import Ledger, Questions

Features = NDArray[np.float32]
_DAY_S = 86400


def features_of(ledger: Ledger, questions: Questions) -> Features:
    queue, jobs = np.empty((len(questions.row), WIDTH), np.float32), ledger[questions.row]
    peaks = past.peaks(ledger, questions)
    describe_queue(ledger, questions.row.copy(), questions.now_s.copy(), questions.known.copy(), peaks, queue)
    columns = (
        *(jobs[name] for name in ("size", "request_s", "median_s", "queue")),
        jobs["size"] * jobs["request_s"],
        questions.now_s - jobs["arrival_s"],
        questions.now_s % _DAY_S,
        questions.now_s % (7 * _DAY_S),
        *past.recent_waits(ledger, questions),
    )
    return np.hstack([queue, np.array(columns, np.float32).T])
