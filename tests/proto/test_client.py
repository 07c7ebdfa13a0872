"""The light client, without a daemon."""

import os
import subprocess
import sys

import pytest

from coralq_proto import Client, DaemonError, Job, channel
from coralq_proto.channel import default_address, split_address
from coralq_proto.messages import add_events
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


def test_the_services_own_user_looks_where_root_does(monkeypatch, tmp_path):
    if os.geteuid() == 0:
        os.chown(tmp_path, 1234, -1)
    owner = tmp_path.stat().st_uid
    monkeypatch.delenv("CORALQ_SERVER", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/mine")
    monkeypatch.setattr(channel, "_SYSTEM_FOLDER", tmp_path)
    for user_id, folder in ((0, tmp_path), (owner, tmp_path), (owner + 1, "/mine/coralq")):
        monkeypatch.setattr(os, "geteuid", lambda user_id=user_id: user_id)
        assert default_address() == f"unix:{folder}/coralq.sock"


@pytest.mark.parametrize("address", ["unix:", "head", ":70", "head:70000", "head:²"])
def test_what_is_not_an_address_is_refused(address):
    with pytest.raises(DaemonError, match="not an address"):
        Client(address)


def test_unset_times_stay_unset_on_the_wire():
    request = pb.ReportRequest()
    add_events(request.events, [("finished", None, Job(job_id="7"), None, "timeout")])
    assert request.events == [
        pb.Event(kind=pb.Event.FINISHED, job=pb.Job(job_id="7"), state=pb.Event.TIMEOUT)
    ]


def test_every_call_fails_clearly_without_a_daemon(tmp_path):
    with Client(f"unix:{tmp_path}/none") as client:
        for call in (client.status, client.replay, client.pause, lambda: client.submitted(Job(job_id="7"))):
            with pytest.raises(DaemonError, match="No daemon answers"):
                call()
        for processors in (2**40, 1.5):
            with pytest.raises(DaemonError, match="cannot be sent"):
                client.estimate(Job(request_s=60, processors=processors))
