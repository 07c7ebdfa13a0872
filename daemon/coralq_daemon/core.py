"""What the daemon's services, sockets and background tasks share."""

import time
from importlib.metadata import version

from coralq_daemon.coflow_service import CoflowService
from coralq_daemon.forecast.forecasts import Forecasts
from coralq_daemon.learning.learner import Learner
from coralq_daemon.learning.models import Models
from coralq_daemon.limits.hints import Hints
from coralq_daemon.logs import Problems
from coralq_daemon.replays import Replays
from coralq_daemon.scheduler.control import Control
from coralq_daemon.scheduler.losses import Losses
from coralq_daemon.settings import Settings
from coralq_daemon.store import Store
from coralq_proto.v1 import runtime_pb2 as pb


class Core:
    def __init__(self, settings: Settings, store: Store, problems: Problems | None = None) -> None:
        self.settings, self.problems = settings, problems or Problems()
        self.replays = Replays(settings.limits)
        self.control = Control(settings, self.problems)
        self.coflows = CoflowService(settings.coflow_policy)
        self._version, self._since = version("coralq"), time.monotonic()
        self.models = Models(settings, store, self.problems)
        self.site, self.learner = self.models.site, Learner(self.models, settings, self.problems)
        self.losses = Losses(self.site)
        self.store_path = store.path
        self.hints = Hints(settings.hint_every, self.site, store.path) if settings.hint_every else None
        self.forecasts = Forecasts(settings, self.site, store.path)

    def load_model(self, folder: str = "") -> str:
        return self.models.load(folder)

    def status(self) -> pb.StatusResponse:
        status, control = self.site.status(), self.control
        status.version, status.uptime_s = self._version, time.monotonic() - self._since
        status.open_replays, status.durable = len(self.replays), self.settings.state is not None
        status.scheduler, status.configured_mode = self.settings.scheduler, self.settings.mode
        status.mode = "paused" if control.paused else control.policy.mode
        status.learning = self.learner.activity
        status.models.extend(self.models.records(status))
        status.problems.extend(self.problems.current())
        if control.followed_at is not None:
            status.followed_ago_s = time.monotonic() - control.followed_at
        self.forecasts.describe(status)
        return status
