"""The daemon's learning: with a real child process, and the changes of model in process."""

import os
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest

from coralq_daemon.learning.models import Models
from coralq_daemon.logs import Problems
from coralq_daemon.settings import Settings
from coralq_daemon.store import StoreError, open_store
from coralq_deploy.cluster import wait_for
from coralq_predictor import Model
from coralq_predictor.learning.outcome import Outcome, Trial
from coralq_predictor.learning.schedule import Timing
from coralq_proto import DaemonError, Job
from daemon_fixtures import Daemon, folder  # noqa: F401
from site_fixtures import shipped_model

FIXTURES = Path(__file__).parents[1] / "predictor" / "fixtures"
WON, LOST = Trial(200, 10, 20, 1, 2), Trial(200, 20, 10, 2, 1)
ASKED = Job(user="new", request_s=36_000, processors=1, qos="debug")


def teach_a_habit(client):
    """The QOS decides the runtime, and every user is new, so only a refit can learn it."""
    events, now = [], time.time()
    for number, qos in enumerate(np.random.default_rng(0).choice(["long", "debug"], 2000).tolist()):
        end_s, runtime_s = now - 100 * number, 30_000 if qos == "long" else 3000
        facts = {"request_s": 36_000, "processors": 1, "submit_s": end_s - runtime_s, "qos": qos}
        events.append(("finished", end_s, Job(job_id=str(number), user=f"u{number}", **facts), runtime_s, ""))
    client.report(events)


def begin_refit(daemon):
    """Return the child's id."""
    begun = len(daemon.logged("refit_started"))
    daemon.client.refit()
    wait_for(lambda: len(daemon.logged("refit_started")) > begun, "the refit's start")
    return daemon.logged("refit_started")[-1]["pid"]


def status_after_refit(daemon):
    wait_for(lambda: daemon.client.status().learning != "refitting", "the refit's end", 600)
    return daemon.client.status()


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and " Z " not in stat.read_text()


def test_a_refit_serves_once_it_has_won_and_no_failure_before_that_does_harm(folder, coralq):  # noqa: F811
    with Daemon(folder) as daemon:
        with pytest.raises(DaemonError, match="needs 500 finished jobs"):
            daemon.client.refit()
        teach_a_habit(daemon.client)
        before, refits = daemon.client.estimate(ASKED), folder / "coralq-state" / "refits"

        os.kill(begin_refit(daemon), signal.SIGKILL)
        assert "was killed" in status_after_refit(daemon).problems[0]
        resource.prlimit(
            begin_refit(daemon), resource.RLIMIT_FSIZE, (200_000, 200_000)
        )  # Writes fail midway.
        assert "cannot write it" in status_after_refit(daemon).problems[0]
        assert daemon.client.estimate(ASKED) == before and not list(refits.iterdir())

        orphan = begin_refit(daemon)
        daemon.restart(signal.SIGKILL, learning={"interval": "1s"})
        wait_for(lambda: not is_running(orphan), "the end of the dead daemon's refit")
        wait_for(lambda: daemon.logged("model_promoted"), "a refit that nobody asked for", 600)
        status = status_after_refit(daemon)
        assert [(each.refitted, each.fate) for each in status.models] == [
            (True, "serving"),
            (False, "replaced"),
        ]
        assert status.models[0].trial.mae_s < status.models[0].trial.rival_mae_s and not status.problems
        assert daemon.client.estimate(ASKED).estimate_s == pytest.approx(3000, rel=0.3)
        assert "torch" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()

        assert daemon.restart().client.status().model_id == status.model_id != before.model_id
        assert "replaced" in coralq("status", "--server", daemon.address).stdout

        daemon.restart(learning={"enabled": False})
        assert daemon.client.estimate(ASKED).model_id == before.model_id
        with pytest.raises(DaemonError, match="Learning is off") as refusal:
            daemon.client.refit()
        assert refusal.value.code == grpc.StatusCode.FAILED_PRECONDITION


@contextmanager
def models_in(state):
    with open_store(state) as store:
        problems = Problems()
        models = Models(Settings(state=state), store, problems)
        models.store, models.problems = store, problems
        yield models


def adopt(models, outcome, fixture=None, ledger=None):
    candidate = models.folder / "candidate"
    if fixture:
        shutil.copytree(FIXTURES / fixture, candidate)
    try:
        models.adopt(ledger or models.state()[0], outcome, Timing(), candidate)
    finally:
        models.tidy()


def fates(models):
    return [(each.model_id, each.fate) for each in models.records(models.site.status())]


def test_models_are_rolled_back_one_by_one_also_after_a_restart(tmp_path):
    base, first, second = shipped_model().id, *(Model(FIXTURES / f"model-v{each}").id for each in (1, 2))
    with models_in(tmp_path) as models:
        adopt(models, Outcome(None, WON), "model-v1")
        adopt(models, Outcome(WON, LOST))
        adopt(models, Outcome(WON, WON), "model-v2")
    with models_in(tmp_path) as models:
        assert models.site.model.id == second
        adopt(models, Outcome(LOST))
        assert models.site.model.id == first
        others = [(second, "rolled back"), ("", "rejected"), (base, "replaced")]
        assert fates(models) == [(first, "serving"), *others]
        adopt(models, Outcome(LOST))
        assert models.site.model.id == base and not list(models.folder.iterdir())


def test_a_winner_that_the_store_cannot_record_does_not_serve(tmp_path):
    with models_in(tmp_path) as models:
        models.store.refusal = "The disk is full."
        with pytest.raises(StoreError):
            adopt(models, Outcome(None, WON), "model-v1")
        assert fates(models) == [(models.site.model.id, "serving")] == [(shipped_model().id, "serving")]


def test_a_model_that_is_loaded_during_a_refit_stays(tmp_path):
    with models_in(tmp_path) as models:
        ledger, _ = models.state()
        loaded = models.load(str(FIXTURES / "model-v2"))
        adopt(models, Outcome(None, WON), "model-v1", ledger)
        assert models.site.model.id == loaded


def test_a_refit_whose_folder_is_lost_gives_way_to_the_one_before(tmp_path):
    with models_in(tmp_path) as models:
        adopt(models, Outcome(None, WON), "model-v1")
    shutil.rmtree(models.folder)
    with models_in(tmp_path) as models:
        assert models.site.model.id == shipped_model().id
        assert "until the next refit" in models.problems.current()[0]


def test_the_site_and_a_replay_scope_revise_alike(folder):  # noqa: F811
    now = time.time()
    job = Job(job_id="new", user="ada", request_s=3600, processors=1, submit_s=now)
    ends = [
        (
            "finished",
            now - n,
            Job(job_id=str(n), user="ada", request_s=3600, processors=1, submit_s=now - 500),
            100,
            "",
        )
        for n in range(20)
    ]
    with Daemon(folder) as daemon, daemon.client.replay() as scope:
        daemon.client.report(ends)
        scope.process(ends)
        waiting, running = daemon.client.revise_batch([(job, now + 900, None), (job, now + 900, now)])
        assert (waiting, running) == (scope.revise(job, now + 900), scope.revise(job, now + 900, now))
        assert waiting.estimate_s < 200 < 900 <= running.estimate_s
        assert daemon.client.revise(job).estimate_s < 200
        with pytest.raises(DaemonError, match="start_s must be Unix time"):
            daemon.client.revise(job, now, float("nan"))
