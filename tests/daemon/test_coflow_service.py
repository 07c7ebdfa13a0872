from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
import pytest

from coralq_daemon.coflow_service import CoflowService
from coralq_emulation import ActiveCoflow, Policy, Snapshot, heavy_tailed_trace, load_actor, simulate
from coralq_proto import DaemonError
from coralq_proto.channel import open_channel
from coralq_proto.coflow_client import CoflowClient
from coralq_proto.v1 import coflow_pb2, coflow_pb2_grpc

COFLOW = ActiveCoflow(id=1, width=400, sent_bytes=3e11, duration_s=40)
SNAPSHOT = Snapshot([COFLOW], ports=150)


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


def test_an_empty_request_means_the_paper_s_fabric(address):
    with open_channel(address) as channel:
        answer = coflow_pb2_grpc.CoflowServiceStub(channel).GetThresholds(coflow_pb2.GetThresholdsRequest())
    assert tuple(answer.thresholds_bytes) == load_actor().thresholds(Snapshot([], ports=150))


def test_extreme_values_still_get_finite_thresholds(address):
    extreme = [ActiveCoflow(0, 2**64 - 1, 1e308, 0), ActiveCoflow(2**64 - 1, 1, 0, 1e308)]
    with CoflowClient(address) as client:
        thresholds = client.thresholds(Snapshot(extreme, ports=2**64 - 1, link_bytes_per_s=1, step_s=0.001))
    assert 0 < thresholds[0] < thresholds[-1] < float("inf")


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
    ],
)
def test_a_bad_field_is_an_invalid_argument_and_the_service_lives_on(address, changes, message):
    with CoflowClient(address) as client:
        with pytest.raises(DaemonError, match=message) as refusal:
            client.thresholds(replace(SNAPSHOT, **changes))
        assert refusal.value.code == grpc.StatusCode.INVALID_ARGUMENT
        assert len(client.thresholds(SNAPSHOT)) == 9
