"""`coralq when` beside a real Slurm, with a job held by each kind of cause."""

import json

import pytest

from coralq_backfill_sim.site.model import Site
from coralq_backfill_sim.slurm.forward import LiveQueue
from coralq_deploy import fast_cluster
from coralq_deploy.cluster import wait_for
from coralq_proto import DaemonError, StartClient
from coralq_workloads import synthetic_log
from slurm_fixtures import require

PATIENCE_S = 600  # The forecasts are made at the lowest priority.


@pytest.fixture(scope="module")
def site():
    require(fast_cluster.why_unavailable())
    log = synthetic_log(3)
    LiveQueue(log, Site(), 0).starts_s(log.clipped_runtime_s)  # Compile here, and not at that priority.
    cluster = fast_cluster.FastCluster(
        {"c": "CPUs=4", "r": "CPUs=4", "g": "CPUs=8 Gres=gpu:1"},
        {"cpu": "Nodes=c Default=YES DefaultTime=20", "spare": "Nodes=r", "gpu": "Nodes=g"},
        {"heavy": "account=lab", "light": "account=lab"},
        accounting=[
            "add account lab",
            "add qos one MaxJobsPerUser=1",
            "modify account lab set qos=normal,one defaultqos=normal",
        ],
        settings={
            "SelectTypeParameters": "CR_Core",
            "PriorityWeightFairshare": "10000",
            "PriorityCalcPeriod": "1",
        },
        speed=10,
    )
    with cluster:

        def submit(*options, user="heavy", until="PENDING"):
            job = cluster.submit("--time=600", *options, user=user, run_s=30_000)
            shown = ("squeue", "--noheader", f"--jobs={job}", "--format=%T %r")
            wait_for(
                lambda: (
                    (text := cluster.run(*shown).stdout).startswith(until)
                    and (until == "RUNNING" or "None" not in text)
                ),
                "Slurm",
                120,
            )
            return str(job)

        first = submit("-c4", until="RUNNING")
        submit("-pgpu", "--gres=gpu:1", "--qos=one", until="RUNNING")
        reserve = ("ReservationName=works", "StartTime=now+5hours", "Duration=60", "Nodes=r", "Users=root")
        cluster.run("scontrol", "create", "reservation", *reserve)
        usage = ("sshare", "--all", "--noheader", "--users=heavy", "--accounts=lab", "--format=RawUsage")
        wait_for(lambda: int(cluster.run(*usage).stdout.split()[-1]), "the heavy user's usage", 120)
        jobs = {
            "fair share": submit("-c4"),
            "light": submit("-c4", user="light"),
            "QOS": submit("-pgpu", "--qos=one"),
            "reservation": submit("-pspare"),
            "dependency": submit(f"--dependency=afterok:{first}"),
            "GPUs": submit("-pgpu", "--gres=gpu:1"),
        }
        address = cluster.serve('follow.interval = "20s"', 'follow.catch_up = "1h"', forecasts=True)
        with StartClient(address) as client:
            yield cluster, client, jobs


def listed(client, condition=bool):
    def ask():
        try:
            found = {job.job_id: job for job in client.starts(user="heavy").jobs}
        except DaemonError as error:
            assert "There is no forecast" in str(error) and "bug" not in str(error)
            return None
        return found if condition(found) else None

    return wait_for(ask, "a forecast", PATIENCE_S)


@pytest.mark.parametrize(
    ("held_by", "cause", "words"),
    [
        ("QOS", "limit", "QOS one has a limit of 1 running job for each user"),
        ("reservation", "reservation", "reaches into the reservation works"),
        ("dependency", "dependency", "waits for job 1 to succeed"),
        ("GPUs", "resources", "waits for GPUs: it needs 1 GPU, with none free"),
        ("fair share", "priority", "1 job of other users is ahead of it in cpu, mostly by fair share"),
    ],
)
def test_the_reason_is_right(site, held_by, cause, words):
    _, client, jobs = site
    job = listed(client)[jobs[held_by]]
    assert job.cause == cause and words in job.reason, job
    assert 0 < job.forecast_s <= job.upper_s


def test_the_command_lists_explains_and_tries(site, coralq):
    _, client, jobs = site
    listed(client)
    server = ("--server", client.address)
    assert coralq("when", "--user", "heavy", *server).stdout.count("should start") == 5
    one = json.loads(coralq("when", jobs["reservation"], "--json", *server).stdout)
    assert one["upper_s"] >= one["forecast_s"] > 3 * 3600 and "works" in one["reason"]
    assert "not among your waiting jobs" in coralq("when", "999", *server, expect=2).stderr
    tried = coralq("when", "-u", "light", "-p", "spare", "-t", "6:00:00", *server).stdout
    assert "reservation works" in tried and "at once" in next(
        row for row in tried.split("\n") if "--time 90" in row
    )
    assert json.loads(coralq("when", "-u", "light", "-c2", "--json", *server).stdout)["request_s"] == 1200
    assert "no partition 'cpus'" in coralq("when", "-p", "cpus", *server, expect=2).stderr


def test_a_killed_child_is_replaced_and_status_scores_the_starts(site, coralq):
    cluster, client, jobs = site
    listed(client)
    entries = [
        json.loads(line)
        for line in (cluster.folder / "coralq.log").read_text().splitlines()
        if line[0] == "{"
    ]
    (child,) = (entry["pid"] for entry in entries if entry["event"] == "forecaster_started")
    wait_for((cluster.folder / "coralq-state" / "forecasts.npz").exists, "the track record", PATIENCE_S)
    cluster.run("sh", "-c", f"kill -KILL {child}")
    cluster.run("scontrol", "delete", "ReservationName=works")
    listed(client, lambda found: jobs["reservation"] not in found)
    status = json.loads(coralq("status", "--json", "--server", client.address).stdout)
    assert status["scored_forecasts"] >= 1 and status["forecast_log_error"] > 1 and not status["problems"]
