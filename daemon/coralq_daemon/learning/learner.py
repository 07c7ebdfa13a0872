"""The daemon's task that starts a review or a refit when one is due."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from coralq_common.errors import CoralQError, MissingExtraError, require_extra
from coralq_daemon.learning.child import run_refit
from coralq_daemon.learning.models import Models
from coralq_daemon.learning.records import Order
from coralq_daemon.logs import Problems
from coralq_daemon.settings import Settings
from coralq_daemon.store import StoreError
from coralq_daemon.tasks import repeating
from coralq_predictor.learning.schedule import FEWEST_JOBS, Timing

_LOOK_S = 60
_SETTLING_S = 600  # After a start, a follower first catches up.


class Learner:
    def __init__(self, models: Models, settings: Settings, problems: Problems) -> None:
        self._models, self._problems, self._interval_s = models, problems, settings.learning.interval
        self._why_not = _why_not(settings)
        self._rest_until = time.monotonic() + min(self._interval_s, _SETTLING_S)
        self._wake, self._asked, self._stop = threading.Event(), threading.Event(), threading.Event()
        self._busy = ""

    @property
    def activity(self) -> str:
        if self._why_not:
            return f"off: {self._why_not}"
        return self._busy or ("refitting" if self._asked.is_set() else "waiting for more jobs")

    def refit_now(self) -> None:
        if self._why_not:
            raise CoralQError(f"Learning is off: {self._why_not}.")
        if (jobs := self._models.site.ended_since(0, FEWEST_JOBS)) < FEWEST_JOBS:
            raise CoralQError(
                f"A refit needs {FEWEST_JOBS} finished jobs, and the store has {jobs}. Import more."
            )
        self._asked.set()
        self._wake.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        look_s = min(self._interval_s, _LOOK_S)
        with repeating("schedule of refits", self._one_pass, look_s, self._problems, self._wake):
            try:
                yield
            finally:
                self._stop.set()

    def _one_pass(self) -> None:
        asked, site = self._asked.is_set(), self._models.site
        if self._why_not or (time.monotonic() < self._rest_until and not asked):
            return
        (ledger, folders), now_s = self._models.state(), time.time()
        timing = ledger.timing if ledger.timing.reviewed_s <= now_s else Timing()  # The clock was ahead.
        due = timing.due(now_s, self._interval_s, site.finished_jobs, site.ended_since, bool(ledger.refits))
        if not (asked or due):
            return
        refit, folder = asked or due == "refit", self._models.folder
        self._busy = "refitting" if refit else "reviewing the serving model"
        self._asked.clear()
        try:
            folder.mkdir(exist_ok=True)
            self._models.tidy()
            order = Order(
                store=folder.parent, models=folders, timing=timing, refit=refit, out=folder / "candidate"
            )
            if outcome := run_refit(order, self._stop):
                self._models.adopt(ledger, outcome, outcome.timed(timing, now_s), order.out)
            self._problems.set("refit", None)
        except (CoralQError, StoreError, OSError) as error:
            self._problems.set("refit", f"The refit failed, so {site.model.id} goes on serving: {error}")
        finally:
            self._rest_until, self._busy = time.monotonic() + self._interval_s, ""
            self._models.tidy()


def _why_not(settings: Settings) -> str:
    if not settings.learning.enabled:
        return "learning.enabled is false"
    if settings.state is None:
        return "the daemon keeps no state"
    try:
        require_extra("train", "torch", "onnx", "onnxscript")
    except MissingExtraError:
        return "the `train` extra is not installed"
    return ""
