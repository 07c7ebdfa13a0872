"""The gRPC contract and the client commands, against a real daemon."""

import hashlib
import json
import math
import os
import shutil
import signal
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import onnx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from prometheus_client.parser import text_string_to_metric_families

from coralq_daemon.systemd import announce_ready
from coralq_deploy.cluster import wait_for
from coralq_predictor import Dcoral
from coralq_predictor.model import SHIPPED
from coralq_proto import Client, DaemonError, Job
from coralq_proto.channel import open_channel
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceStub
from coralq_workloads import read_log, synthetic_log, write_swf
from coralq_workloads.timeline import recorded_events
from daemon_fixtures import Daemon, folder, short_folder  # noqa: F401
from site_fixtures import WIDE, send, site_in

JOB = Job(user="ada", request_s=3600, processors=1, submit_s=2e9)
GOOD = {"job_id": "1", "request_s": 60, "processors": 1}
BAD_JOBS = [
    *({"request_s": value} for value in (0, -1, math.nan, math.inf, 1e300)),
    *({"submit_s": value} for value in (-1, math.nan, math.inf)),
    *({"processors": value} for value in (0, -4)),
    *({text: "x" * 5000} for text in ("job_id", "user", "name", "account", "queue")),
]
BAD_EVENTS = [
    {"kind": 0},
    {"kind": 99},
    {"job": GOOD | {"job_id": ""}},
    {"job": {"job_id": "never heard of"}},
    *({"time_s": value} for value in (-1, math.nan, math.inf)),
    *({"runtime_s": value} for value in (None, -1, math.nan, math.inf)),
    *({"job": GOOD | fields} for fields in BAD_JOBS),
]


@pytest.fixture(scope="module")
def daemon():
    limits = {"batch": 500, "message_bytes": 200_000, "replays": 2, "replay_events": 2000}
    with short_folder() as path, Daemon(path, limits=limits, metrics_listen="127.0.0.1:0") as daemon:
        daemon.teach("ada", 100)
        yield daemon


@pytest.fixture
def channel(daemon):
    with open_channel(daemon.address) as channel:
        yield channel


@contextmanager
def refused(code, words=""):
    with pytest.raises((DaemonError, grpc.RpcError)) as caught:
        yield
    error = caught.value
    assert (error.code if isinstance(error, DaemonError) else error.code()).name == code
    assert words in str(error)


def scrape(daemon):
    host, port = daemon.serving["metrics"].split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        text = connection.makefile().read().partition("\n\n")[2]
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def another_model(path):
    """The shipped network under another checksum."""
    shutil.copytree(SHIPPED, path)
    network, card = onnx.load(path / "model.onnx"), json.loads((path / "card.json").read_text())
    network.doc_string = path.name
    onnx.save(network, path / "model.onnx")
    card["network_sha256"] = hashlib.sha256((path / "model.onnx").read_bytes()).hexdigest()
    (path / "card.json").write_text(json.dumps(card))
    return f"dcoral-{card['network_sha256'][:12]}"


def test_each_bad_field_is_refused_by_name_and_changes_nothing(daemon, channel):
    stub, before = RuntimeServiceStub(channel), daemon.client.status()
    for fields in BAD_JOBS:
        job, name = GOOD | fields, next(iter(fields))
        with refused("INVALID_ARGUMENT", name):
            stub.Estimate(pb.EstimateRequest(job=job))
        with refused("INVALID_ARGUMENT", name):
            stub.EstimateBatch(pb.EstimateBatchRequest(jobs=[GOOD, job]))
    good = {"kind": pb.Event.FINISHED, "job": GOOD, "runtime_s": 5}
    for fields in BAD_EVENTS:
        events = [good | {"job": GOOD | {"job_id": "other"}}, good | fields]
        with refused("INVALID_ARGUMENT"):
            stub.Report(pb.ReportRequest(events=events))
        with refused("INVALID_ARGUMENT"):
            list(stub.Replay(iter([pb.ReplayRequest(events=events)])))
    for quantile in (0, 1, math.nan):
        with refused("INVALID_ARGUMENT", "quantile"):
            daemon.client.replay(quantile=quantile)
    with pytest.raises(grpc.RpcError):
        channel.unary_unary("/coralq.v1.RuntimeService/Estimate")(b"\xff not a message")
    assert daemon.client.status().finished_jobs == before.finished_jobs


def test_answers_never_exceed_the_request(daemon):
    jobs = [
        Job(user=user, request_s=request_s, processors=processors)
        for user in ("ada", "", "new'; DROP TABLE ended; --\0")
        for request_s in (1e-9, 0.5, 1, 59, 3600, 1e7, 2**31 - 2)
        for processors in (1, 2**31 - 1)
    ]
    for job, answer in zip(jobs, daemon.client.estimate_batch(jobs), strict=True):
        assert 0 < answer.estimate_s <= answer.upper_s <= job.request_s
        assert 0 < answer.rank_s <= job.request_s
        assert sum(answer.class_probabilities) == pytest.approx(1, abs=1e-3)


def test_health_and_reflection(channel):
    services = {"coralq.v1.RuntimeService", "coralq.v1.CoflowService"}
    assert services < set(ProtoReflectionDescriptorDatabase(channel).get_services())
    for service in ("", *services):
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert answer.status == answer.SERVING


def test_a_replay_neither_reads_nor_alters_the_site(daemon):
    events = next(recorded_events(synthetic_log(200)))
    events = [event._replace(job=event.job._replace(user="ada")) for event in events]

    def site():
        files = {file.name: file.read_bytes() for file in daemon.folder.glob("coralq-state/*[3l]")}
        return daemon.client.estimate(JOB), daemon.client.status().finished_jobs, files

    before = site()
    with daemon.client.replay() as scope, daemon.client.replay() as other:
        assert scope.estimate(JOB).similar_jobs == 0 < before[0].similar_jobs
        remote = [answer.upper_s for answer in scope.process(events)]
        assert other.estimate(events[0].job).similar_jobs == 0
    assert remote == pytest.approx([answer.upper_s for answer in Dcoral().process(events)], rel=1e-4)
    assert site() == before


def test_limits(daemon):
    client, end = daemon.client, ("finished", 5, Job(**GOOD), 1, "")
    with refused("RESOURCE_EXHAUSTED", "500"):
        client.estimate_batch([JOB] * 501)
    with refused("RESOURCE_EXHAUSTED", "500"):
        client.report([end] * 501)
    with refused("RESOURCE_EXHAUSTED"):
        client.estimate_batch([Job(**GOOD, name="x" * 4000)] * 100)
    with client.replay() as scope, client.replay():
        with refused("RESOURCE_EXHAUSTED", "replays"):
            client.replay()
        with refused("RESOURCE_EXHAUSTED", "2,000"):
            scope.process([end] * 2001)
    assert client.status().open_replays == 0


def test_a_full_daemon_refuses_calls_until_idle_replays_are_dropped(folder):  # noqa: F811
    with Daemon(folder, limits={"concurrent_calls": 2, "replay_idle": "3s"}) as daemon, ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(daemon.client.replay())
        with refused("RESOURCE_EXHAUSTED", "Concurrent"):
            daemon.client.estimate(JOB)
        time.sleep(6)
        assert daemon.client.status().open_replays == 0


def test_a_model_loads_without_a_restart_and_a_bad_one_does_not(folder, coralq):  # noqa: F811
    first, second = another_model(folder / "first"), another_model(folder / "second")
    shutil.copytree(folder / "first", folder / "site")
    with Daemon(folder, model="site") as daemon:
        daemon.teach("ada", 100)
        with daemon.client.replay() as scope:
            coralq("load-model", folder / "second", "--server", daemon.address)
            assert scope.estimate(JOB).model_id == first
        answer = daemon.client.estimate(JOB)
        assert (answer.model_id, answer.similar_jobs) == (second, 40)
        assert daemon.restart(signal.SIGKILL).client.estimate(JOB) == answer

        (folder / "site/model.onnx").write_bytes(b"damaged")
        assert "damaged" in coralq("load-model", folder / "site", "--server", daemon.address, expect=2).stderr
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: len(daemon.logged("model_refused")) == 2, "the second refusal")
        assert daemon.client.estimate(JOB) == answer

        shutil.copy(folder / "first/model.onnx", folder / "site")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.client.status().model_id == first, "the configured model")


def test_status_gives_each_model_its_own_uptime_and_errors(folder):  # noqa: F811
    def tell(kind, job_id):
        job = Job(job_id=job_id, user="ada", request_s=600, processors=1, submit_s=100)
        daemon.client.report([(kind, 400, job, 300, "")])

    another_model(folder / "new")
    with Daemon(folder) as daemon:
        for kind, job_id in [("submitted", "1"), ("finished", "1"), ("submitted", "2")]:
            tell(kind, job_id)
        old = daemon.client.status()
        daemon.client.load_model(str(folder / "new"))
        tell("finished", "2")  # The old model estimated it.
        new = daemon.client.status()
        assert (old.scored_jobs, new.scored_jobs, new.HasField("mae_s")) == (1, 0, False)
        assert new.model_uptime_s < new.uptime_s - old.uptime_s + 0.001
        for kind in ("submitted", "finished"):
            tell(kind, "3")
        assert daemon.restart().client.status().scored_jobs == 1
        daemon.client.load_model()
        assert daemon.client.status().scored_jobs == 2


@pytest.mark.parametrize("name", ["model.onnx", "card.json"])
def test_a_huge_model_file_is_refused_unread(daemon, folder, name):  # noqa: F811
    def bytes_read():
        return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])

    another_model(folder / "huge")
    os.truncate(folder / "huge" / name, 2**30)
    before = bytes_read()
    with refused("INVALID_ARGUMENT", name):
        daemon.client.load_model(str(folder / "huge"))
    assert bytes_read() - before < 2**24


def test_details_reach_the_store_from_an_import(daemon, coralq, tmp_path):
    with site_in(tmp_path) as site:
        send(site, [("finished", 1200, WIDE, 160, "completed")])
    coralq("import", tmp_path, "--server", daemon.address)
    jobs = read_log(daemon.folder / "coralq-state").jobs
    imported = jobs.loc[jobs["job_id"] == WIDE.job_id, list(WIDE._fields[3:])]
    assert imported.to_numpy().tolist() == [list(WIDE[3:])]
    flags = ["--user", "ada", "--time", "10", "--processors", "8", "--gpus", 2**70, "--comment", "\udcff"]
    assert "1 job of this request" in coralq("estimate", *flags, "--server", daemon.address).stdout


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_at_its_socket(folder, monkeypatch, abstract):  # noqa: F811
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" * abstract + f"{folder}/notify")
        systemd.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" * abstract + f"{folder}/notify")
        if abstract:
            announce_ready()
        else:
            Daemon(folder).start().stop()
        assert systemd.recv(100) == b"READY=1"


def test_metrics(daemon):
    before = scrape(daemon)
    job = Job(job_id="scored", user="bob", request_s=600, processors=1, submit_s=100)
    estimate_s = daemon.client.estimate(job).estimate_s
    daemon.client.report([("submitted", 100, job, None, ""), ("finished", 700, job, 600, "timeout")])
    with refused("INVALID_ARGUMENT"):
        daemon.client.estimate(Job())
    after = scrape(daemon)
    for key in [("coralq_call_seconds_count", "Estimate"), ("coralq_refusals_total", "INVALID_ARGUMENT")]:
        assert after[key] == before.get(key, 0) + 1
    assert ("coralq_mae_seconds",) not in before
    assert after["coralq_mae_seconds",] == pytest.approx(600 - estimate_s)
    assert (after["coralq_request_mae_seconds",], after["coralq_fallbacks_total", "mode"]) == (0, 0)
    assert after["coralq_underestimated_ratio",] == (estimate_s < 600)
    assert all(
        {"time", "level", "event", "message"} <= json.loads(line).keys() for line in daemon.log().splitlines()
    )


def test_import_estimate_and_status(daemon, coralq, tmp_path):
    def run(*arguments):
        return json.loads(coralq(*arguments, "--server", daemon.address, "--json").stdout)

    before, log = run("status"), synthetic_log(1200)
    write_swf(log, tmp_path / "site.swf")
    assert [run("import", tmp_path / "site.swf")["new_jobs"] for _ in range(2)] == [1200, 0]
    after = run("status")
    assert (after["finished_jobs"] - before["finished_jobs"], after["problems"]) == (1200, [])
    assert (after["scored_jobs"], after["active_jobs"]) == (before["scored_jobs"], before["active_jobs"])
    answer = run("estimate", "--user", "ada", "--time", "1:00:00")
    assert answer["similar_runtimes_s"][0] == 100
    assert answer["estimate_s"] <= answer["upper_s"] < 3600
    assert "finished" in coralq("status", "--server", daemon.address).stdout


def test_an_absent_or_stopped_daemon_gives_one_clear_error(daemon, coralq):
    assert "No daemon" in coralq("status", "--server", f"unix:{daemon.folder}/none", expect=2).stderr
    with Client(daemon.address, timeout_s=1) as client, client.replay() as scope:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            with refused("DEADLINE_EXCEEDED"):
                scope.estimate(JOB)
            done = coralq("estimate", "--server", daemon.address, "--user", "a", "--time", "5", expect=2)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    assert "did not answer" in done.stderr
