"""Which model serves: a base, which is shipped, configured or loaded, or a refit of it that has won."""

import logging
import shutil
import threading
import time
from pathlib import Path

from pydantic import ValidationError

from coralq_common.errors import CoralQError
from coralq_daemon.learning.records import Entry, Ledger, Service
from coralq_daemon.logs import Problems, log
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.store import Store
from coralq_predictor import Model
from coralq_predictor.dcoral import warm_up
from coralq_predictor.learning.outcome import Outcome
from coralq_predictor.learning.schedule import Timing
from coralq_proto.v1 import runtime_pb2 as pb

_KEPT_ENTRIES = 20


class Models:
    """Thread-safe. It makes the `site`, which needs a model from its first instant."""

    def __init__(self, settings: Settings, store: Store, problems: Problems) -> None:
        self._settings, self._problems, self._lock = settings, problems, threading.Lock()
        self._configured = str(settings.model or "")
        self.folder = store.path.absolute().parent / "refits"
        self._base = serving = self._first_base(store)
        self._ledger = self._stored_ledger(store)
        if self._ledger.base_id != serving.id or (self._ledger.refits and not settings.learning.enabled):
            self._ledger = self._afresh(serving, None)
        while self._ledger.refits and serving is self._base:
            try:
                serving = Model(self.folder / self._ledger.refits[-1])
            except CoralQError as error:
                problems.set("refitted model", f"{error} Serving the one before it, until the next refit.")
                self._ledger = self._without_latest()
        warm_up(serving)
        problems.set("model's speed", serving.warning or None)
        self.site = Site(serving, store, settings, problems)

    def load(self, folder: str = "") -> str:
        """Serve the model in `folder`, or the configured one, as the new base, until the setting changes."""
        try:
            if "\0" in folder:
                raise CoralQError("A folder's name cannot hold a null character.")
            model = Model(folder or self._settings.model)
            warm_up(model)
        except CoralQError as error:
            log("model_refused", f"{error} Still serving {self.site.model.id}.", logging.ERROR)
            raise
        with self._lock:
            choice = {"folder": folder, "instead_of": self._configured}
            self._commit(self._afresh(model, self._service()), model, model=choice)
            self._base = model
        self._problems.set("model", None)
        log("model_loaded", f"Serving {model.id} from {model.folder}.", model_id=model.id)
        return model.id

    def state(self) -> tuple[Ledger, list[Path]]:
        """The ledger, and the folders of the base and its refits."""
        with self._lock:
            return self._ledger, [self._base.folder, *(self.folder / each for each in self._ledger.refits)]

    def adopt(self, ledger: Ledger, outcome: Outcome, timing: Timing, candidate: Path) -> None:
        """Act on a review that began at `ledger`. If this fails, what served goes on serving."""
        with self._lock:
            if ledger is not self._ledger:
                return  # Another model was loaded meanwhile.
            winner = self._keep(candidate) if outcome.promoted else None
            new, before = ledger.model_copy(deep=True), self.site.model
            _, *new.refits = outcome.applied([ledger.base_id, *ledger.refits], winner)
            serving_id, new.timing = [ledger.base_id, *new.refits][-1], timing
            if outcome.service:
                _entry(new, before.id).check = outcome.service
            if outcome.candidate:
                fate = "serving" if winner else "rejected"
                facts = {"model_id": winner or "", "fate": fate, "trial": outcome.candidate}
                new.entries.append(Entry.model_validate(facts | {"refitted": True, "time_s": time.time()}))
            serving = before
            if serving_id != before.id:
                _hand_over(new, serving_id, self._service(), outcome.rolled_back)
                serving = Model(self.folder / serving_id) if new.refits else self._base
            self._commit(new, serving)
        _announce(outcome, before.id, serving.id)

    def tidy(self) -> None:
        """Delete what interrupted refits left, and the refits that can no longer serve."""
        with self._lock:
            for path in self.folder.glob("*"):
                if path.name not in self._ledger.refits and path.resolve() != self._base.folder.resolve():
                    shutil.rmtree(path, ignore_errors=True)

    def records(self, live: pb.StatusResponse) -> list[pb.ModelRecord]:
        """Newest first. `live` has the serving model's errors."""
        records = []
        for entry in sorted(self._ledger.entries, key=lambda each: (each.fate != "serving", -each.time_s)):
            record = pb.ModelRecord(**entry.model_dump(include={"model_id", "refitted", "fate", "time_s"}))
            if service := _service_in(live) if entry.fate == "serving" else entry.service:
                record.scored_jobs, record.mae_s = service.jobs, service.mae_s
                record.request_mae_s = service.request_mae_s
            for message, trial in ((record.trial, entry.trial), (record.check, entry.check)):
                if trial:
                    message.jobs, message.mae_s, message.rival_mae_s = (
                        trial.jobs,
                        trial.mae_s,
                        trial.rival_mae_s,
                    )
            records.append(record)
        return records

    def _commit(self, ledger: Ledger, serving: Model, **notes: object) -> None:
        spare = [each for each in ledger.entries if each.model_id not in (ledger.base_id, *ledger.refits)]
        ledger.entries = [each for each in ledger.entries if each not in spare[:-_KEPT_ENTRIES]]
        self.site.save_notes({"learning": ledger.model_dump(mode="json"), **notes})
        if serving is not self.site.model:
            self.site.model = serving
            self._problems.set("refitted model", None)
            self._problems.set("model's speed", serving.warning or None)
        self._ledger = ledger

    def _keep(self, candidate: Path) -> str:
        model_id = Model(candidate).id
        shutil.rmtree(self.folder / model_id, ignore_errors=True)
        candidate.rename(self.folder / model_id)
        return model_id

    def _service(self) -> Service | None:
        return _service_in(self.site.status())

    def _afresh(self, base: Model, service: Service | None) -> Ledger:
        ledger = self._ledger.model_copy(
            deep=True, update={"base_id": base.id, "refits": [], "timing": Timing()}
        )
        _hand_over(ledger, base.id, service)
        return ledger

    def _without_latest(self) -> Ledger:
        ledger = self._ledger.model_copy(deep=True, update={"refits": self._ledger.refits[:-1]})
        ledger.timing = Timing(serving_since_s=time.time())
        _hand_over(ledger, [ledger.base_id, *ledger.refits][-1], None)
        return ledger

    def _first_base(self, store: Store) -> Model:
        loaded = store.note("model")
        if loaded and loaded["folder"] and loaded["instead_of"] == self._configured:
            try:
                return Model(loaded["folder"])
            except CoralQError as error:
                self._problems.set("model", f"{error} Serving the configured model instead.")
        return Model(self._settings.model)

    def _stored_ledger(self, store: Store) -> Ledger:
        """One that a later release wrote is of no use, and refitting makes up for it."""
        try:
            ledger = Ledger.model_validate(store.note("learning"))
            if ledger.format_version <= Ledger.NEWEST_VERSION:
                return ledger
        except ValidationError:
            pass
        return Ledger(format_version=Ledger.NEWEST_VERSION, base_id="")


def _entry(ledger: Ledger, model_id: str) -> Entry:
    for entry in reversed(ledger.entries):
        if entry.model_id == model_id:
            return entry
    ledger.entries.append(Entry(model_id=model_id, refitted=False, fate="serving", time_s=time.time()))
    return ledger.entries[-1]


def _hand_over(ledger: Ledger, serving_id: str, service: Service | None, rolled_back: bool = False) -> None:
    for entry in ledger.entries:
        if entry.fate == "serving" and entry.model_id != serving_id:
            entry.fate, entry.time_s = "rolled back" if rolled_back else "replaced", time.time()
            entry.service = service
    if (entry := _entry(ledger, serving_id)).fate != "serving":
        entry.fate, entry.time_s = "serving", time.time()


def _service_in(status: pb.StatusResponse) -> Service | None:
    if not status.scored_jobs:
        return None
    return Service(jobs=status.scored_jobs, mae_s=status.mae_s, request_mae_s=status.request_mae_s)


def _announce(outcome: Outcome, before_id: str, serving_id: str) -> None:
    if outcome.service and outcome.rolled_back:
        message = f"{before_id} did worse than the model before it: {outcome.service}. Serving {serving_id}."
        log("model_rolled_back", message, logging.WARNING, model_id=serving_id)
    if outcome.candidate:
        event, verb = ("model_promoted", "won") if outcome.promoted else ("refit_rejected", "did not win")
        log(event, f"The refit {verb}: {outcome.candidate}. Serving {serving_id}.", model_id=serving_id)
