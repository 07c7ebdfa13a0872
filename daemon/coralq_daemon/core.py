"""What the daemon's services, sockets and background tasks share."""

import logging
import time
from importlib.metadata import version

from coralq_common.errors import CoralQError
from coralq_daemon.coflow_service import CoflowService
from coralq_daemon.logs import Problems, log
from coralq_daemon.replays import Replays
from coralq_daemon.scheduler.control import Control
from coralq_daemon.scheduler.losses import Losses
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.store import Store
from coralq_predictor import Model
from coralq_predictor.dcoral import warm_up
from coralq_proto.v1 import runtime_pb2 as pb


class Core:
    def __init__(self, settings: Settings, store: Store, problems: Problems | None = None) -> None:
        self.settings, self.problems = settings, problems or Problems()
        self.replays = Replays(settings.limits)
        self.control = Control(settings, self.problems)
        self.coflows = CoflowService(settings.coflow_policy)
        self._version, self._since = version("coralq"), time.monotonic()
        self._configured_model = str(settings.model or "")
        model = self._first_model(store)
        warm_up(model)
        self.site = Site(model, store, settings, self.problems)
        self.losses = Losses(self.site)

    def load_model(self, folder: str = "") -> str:
        """Serve the model in `folder`, or the configured one. The choice lasts until the setting changes."""
        try:
            if "\0" in folder:
                raise CoralQError("A folder's name cannot hold a null character.")
            model = Model(folder or self.settings.model)
            warm_up(model)
        except CoralQError as error:
            log("model_refused", f"{error} Still serving {self.site.model.id}.", logging.ERROR)
            raise
        self.site.save_note("model", {"folder": folder, "instead_of": self._configured_model})
        self.site.model = model
        self.problems.set("model", None)
        log("model_loaded", f"Serving {model.id} from {model.folder}.", model_id=model.id)
        return model.id

    def status(self) -> pb.StatusResponse:
        status, control = self.site.status(), self.control
        status.version, status.uptime_s = self._version, time.monotonic() - self._since
        status.open_replays, status.durable = len(self.replays), self.settings.state is not None
        status.scheduler, status.configured_mode = self.settings.scheduler, self.settings.mode
        status.mode = "paused" if control.paused else control.policy.mode
        status.problems.extend(self.problems.current())
        if control.followed_at is not None:
            status.followed_ago_s = time.monotonic() - control.followed_at
        return status

    def _first_model(self, store: Store) -> Model:
        loaded = store.note("model")
        if loaded and loaded["folder"] and loaded["instead_of"] == self._configured_model:
            try:
                return Model(loaded["folder"])
            except CoralQError as error:
                self.problems.set("model", f"{error} Serving the configured model instead.")
        return Model(self.settings.model)
