from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import grpc
import pytest

from coralq_daemon.coflow_service import CoflowService
from coralq_emulation import (
    ActiveCoflow,
    FinishedCoflow,
    Policy,
    Snapshot,
    heavy_tailed_trace,
    load_actor,
    load_priority,
    simulate,
)
from coralq_proto import DaemonError
from coralq_proto.channel import open_channel
from coralq_proto.coflow_client import CoflowClient
from coralq_proto.v1 import coflow_pb2, coflow_pb2_grpc

COFLOW = ActiveCoflow(id=1, width=400, sent_bytes=3e11, duration_s=40)
SNAPSHOT = Snapshot([COFLOW], ports=150)
HISTORY = [FinishedCoflow(i, 2**n, 10.0**n, 1) for i, n in enumerate((0, 5, 9, 30) * 10)]


@pytest.fixture(scope="module")
def address():
    server = grpc.server(ThreadPoolExecutor(2))
    CoflowService().add_to(server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


def test_a_run_through_the_service_equals_one_in_process(address):
    trace = heavy_tailed_trace(2, ports=40, coflows=100)
    with CoflowClient(address) as client:
        remote = simulate(trace, Policy("mdrl", client))
        assert client.trained_on() == load_actor().card.trained_on
    local = simulate(trace, Policy("mdrl", load_actor()))
    assert remote.threshold_changes == local.threshold_changes
    assert remote.cct_s.tolist() == local.cct_s.tolist()


def test_an_order_through_the_service_equals_one_in_process(address):
    trace = heavy_tailed_trace(2, ports=10, coflows=40)
    with CoflowClient(address) as client:
        remote = simulate(trace, Policy("learned", client, "order"))
        assert client.order(Snapshot([], ports=1)) == ((), float("inf"))
    assert remote.cct_s == pytest.approx(simulate(trace, Policy("learned", load_priority())).cct_s, rel=1e-6)


def test_a_caller_that_knows_only_the_first_fields_gets_thresholds_and_an_order(address):
    coflows = [SimpleNamespace(id=n, width=400, sent_bytes=10.0**n, duration_s=5) for n in (11, 7)]
    snapshot = SimpleNamespace(coflows=coflows, ports=150, link_bytes_per_s=1e8, step_s=10)
    with CoflowClient(address) as client:
        assert len(client.thresholds(snapshot)) == 9
        assert client.order(snapshot).ids == (7, 11)


def test_the_service_keeps_no_history(address):
    with CoflowClient(address) as client:
        before = client.thresholds(SNAPSHOT)
        assert client.thresholds(replace(SNAPSHOT, history=HISTORY)) != before == client.thresholds(SNAPSHOT)


def test_an_empty_request_means_the_paper_s_fabric(address):
    with open_channel(address) as channel:
        answer = coflow_pb2_grpc.CoflowServiceStub(channel).GetThresholds(coflow_pb2.GetThresholdsRequest())
    assert tuple(answer.thresholds_bytes) == load_actor().thresholds(Snapshot([], ports=150))


def test_extreme_values_still_get_finite_thresholds(address):
    extreme = [ActiveCoflow(0, 2**64 - 1, 1e308, 0), ActiveCoflow(2**64 - 1, 1, 0, 1e308)]
    with CoflowClient(address) as client:
        for history in ([], HISTORY, HISTORY[:1] * 300):
            snapshot = Snapshot(extreme, 2**64 - 1, link_bytes_per_s=1, step_s=0.001, history=history)
            thresholds = client.thresholds(snapshot)
            assert 0 < thresholds[0] < thresholds[-1] < float("inf")
            large = [ActiveCoflow(0, 2**64 - 1, 1e30, 0), ActiveCoflow(2**64 - 1, 1, 0, 1e30)]
            order = client.order(replace(snapshot, coflows=large))
            assert order.ids == (2**64 - 1, 0) and order.hold_s > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ports": 0}, "ports"),
        ({"link_bytes_per_s": float("nan")}, "link rate"),
        ({"step_s": 0}, "step"),
        ({"coflows": [COFLOW, COFLOW]}, r"coflows\[1\]\.id"),
        ({"coflows": [replace(COFLOW, width=0)]}, r"coflows\[0\]\.width"),
        ({"coflows": [replace(COFLOW, sent_bytes=float("nan"))]}, "sent_bytes"),
        ({"coflows": [replace(COFLOW, sent_bytes=-1)]}, "sent_bytes"),
        ({"coflows": [replace(COFLOW, duration_s=float("inf"))]}, "duration_s"),
        ({"coflows": [replace(COFLOW, finished_flows=400)]}, "finished_flows"),
        ({"coflows": [replace(COFLOW, finished_bytes=-1)]}, "finished_bytes"),
        ({"history": [*HISTORY, FinishedCoflow(1, 1, 0, 1)]}, r"history\[40\]"),
    ],
)
def test_a_bad_field_is_an_invalid_argument_and_the_service_lives_on(address, changes, message):
    with CoflowClient(address) as client:
        for call in (client.thresholds, client.order):
            with pytest.raises(DaemonError, match=message) as refusal:
                call(replace(SNAPSHOT, **changes))
            assert refusal.value.code == grpc.StatusCode.INVALID_ARGUMENT
        assert len(client.thresholds(SNAPSHOT)) == 9
