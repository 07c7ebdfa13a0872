"""The light client, without a daemon."""

import subprocess
import sys

import pytest

from coralq_proto import Client, DaemonError, Job
from coralq_proto.channel import default_address, split_address
from coralq_proto.messages import event_message
from coralq_proto.v1 import runtime_pb2 as pb


def test_it_needs_no_heavy_package():
    script = "import sys, coralq_proto; print(*{'numpy', 'pandas', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_addresses(monkeypatch):
    spellings = ["unix:a.sock", "unix:///run/a", "[::1]:70", "head:0"]
    assert list(map(split_address, spellings)) == [
        ("a.sock", None),
        ("/run/a", None),
        ("[::1]", 70),
        ("head", 0),
    ]
    monkeypatch.setenv("CORALQ_SERVER", "unix:mine")
    assert default_address() == "unix:mine"


@pytest.mark.parametrize("address", ["unix:", "head", ":70", "head:70000", "head:²"])
def test_what_is_not_an_address_is_refused(address):
    with pytest.raises(DaemonError, match="not an address"):
        Client(address)


def test_unset_times_stay_unset_on_the_wire():
    event = event_message(("finished", None, Job(job_id="7"), None, "timeout"))
    assert event == pb.Event(kind=pb.Event.FINISHED, job=pb.Job(job_id="7"), state=pb.Event.TIMEOUT)


def test_every_call_fails_clearly_without_a_daemon(tmp_path):
    with Client(f"unix:{tmp_path}/none") as client:
        for call in (client.status, client.replay, client.pause, lambda: client.submitted(Job(job_id="7"))):
            with pytest.raises(DaemonError, match="No daemon answers"):
                call()
        with pytest.raises(DaemonError, match="cannot be sent"):
            client.estimate(Job(request_s=60, processors=2**40))
