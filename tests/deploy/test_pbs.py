"""The PBS hook and follower with a real daemon. PBS is not packaged, so `pbs` is a stand-in."""

import ast
import json
import signal
import socket
import sys
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest

from coralq_deploy.cluster import wait_for
from coralq_deploy.install import write_files
from coralq_proto import Job
from daemon_fixtures import GARBAGE, Daemon, folder, impostor, says, short_folder  # noqa: F401


class Duration(int):
    """Like `pbs.duration`: seconds, which print as a clock."""

    def __str__(self):
        return f"{self // 3600:02}:{self // 60 % 60:02}:{self % 60:02}"


class Resources(defaultdict):
    """Unset resources read as None, and a soft limit must obey PBS's rules."""

    def __setitem__(self, name, value):
        if name == "soft_walltime" and value is not None:
            assert isinstance(value, Duration)
            assert value <= self["walltime"] and self["min_walltime"] is None
        super().__setitem__(name, value)


@pytest.fixture
def queuejob(monkeypatch):
    """Run the hook as PBS does, and return what it changed: the soft limit and the variables."""
    monkeypatch.delitem(sys.modules, "coralq_hook_memory", raising=False)

    def run(place, queue="workq", variables=None, **resources):
        def accept():
            raise SystemExit("accepted")

        given = {"walltime": Duration(3600), "select": "2:ncpus=3+ncpus=2", **resources}
        job = SimpleNamespace(
            Resource_List=Resources(lambda: None, given),
            Variable_List={} if variables is None else variables,
            queue=queue,
            Job_Name="a\tb\n\udcff",
            Account_Name=None,
            project=None,
        )
        event = SimpleNamespace(job=job, requestor="ada", accept=accept)
        pbs = SimpleNamespace(event=lambda: event, duration=Duration, logmsg=print, LOG_WARNING=0)
        monkeypatch.setitem(sys.modules, "pbs", pbs)
        write_files(place, "pbs", run_folder=place)
        source = (place / "pbs_queuejob.py").read_text().replace("DEADLINE_S = 0.05", "DEADLINE_S = 0.5")
        began = time.monotonic()
        with pytest.raises(SystemExit, match="accepted"):
            exec(compile(ast.parse(source, feature_version=(3, 6)), "hook", "exec"), {"__name__": "__main__"})
        assert time.monotonic() - began < 4
        assert job.Resource_List["walltime"] == given["walltime"]
        return job.Resource_List["soft_walltime"], job.Variable_List

    yield run
    sys.modules.pop("coralq_hook_memory", None)


@pytest.fixture(scope="module")
def daemon():
    with short_folder() as path:
        (path / "accounting").mkdir()
        follow = {"pbs_accounting": "accounting", "interval": "0.2s"}
        with Daemon(
            path, scheduler="pbs", mode="soft-limit", partitions=["workq", "R12"], follow=follow
        ) as daemon:
            daemon.teach("ada", 100, processors=8, queue="workq")
            yield daemon


def test_a_job_gets_the_daemons_upper_estimate_as_its_soft_limit(daemon, queuejob):
    soft_limit, variables = queuejob(daemon.folder)
    answer = daemon.client.estimate(Job(user="ada", request_s=3600, processors=8, queue="workq", name="x"))
    assert answer.upper_s * 0.8 < soft_limit < min(answer.upper_s * 1.2 + 60, 3600)
    assert int(variables["CORALQ_ESTIMATE_S"]) == pytest.approx(answer.estimate_s, rel=0.2)


@pytest.mark.parametrize(
    "job",
    [
        {"soft_walltime": Duration(777)},
        {"min_walltime": Duration(60)},
        {"walltime": None},
        {"walltime": Duration(30)},
        {"queue": "R12"},
        {"queue": "elsewhere"},
    ],
)
def test_which_jobs_get_none(daemon, queuejob, job):
    assert queuejob(daemon.folder, **job)[0] == job.get("soft_walltime")
    assert queuejob(daemon.folder)[0], "skipping a job must not make the hook rest"


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_changes_nothing_and_the_next_job_does_not_ask(queuejob, folder, kind):  # noqa: F811
    with impostor(folder / "hook.sock", GARBAGE[kind]) as requests:
        assert queuejob(folder) == (None, {})
        queuejob(folder)
    assert len(requests) == (2 if kind == "orders" else 1)  # That one is well formed, and says nothing.


def test_the_hook_does_not_rely_on_the_daemon_for_safety(queuejob, folder):  # noqa: F811
    with impostor(folder / "hook.sock", says(b"coralq1\testimate_s=5\tsoft_limit_s=9999\n")) as requests:
        assert queuejob(folder, select=None, nodes="2:ppn=8")[0] is None
    assert b"\tprocessors=16\t" in requests[0]


def test_a_failure_half_way_changes_nothing(daemon, queuejob):
    assert queuejob(daemon.folder, variables=()) == (None, ())


def test_a_dead_or_stopped_daemon_changes_nothing(daemon, queuejob, folder):  # noqa: F811
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        assert queuejob(daemon.folder) == (None, {})
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    del sys.modules["coralq_hook_memory"]
    assert queuejob(folder) == (None, {})


@pytest.mark.parametrize(
    "request_line",
    [b"", b"\xff\n", b"x" * 10_000, b"coralq2\n", b"coralq1\tscheduler=pbs\tuser=a\tlimit_s=-5\n"],
)
def test_a_bad_request_gets_no_advice_and_the_socket_lives_on(daemon, queuejob, request_line):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(daemon.hook_path))
        connection.sendall(request_line)
        assert connection.recv(100) == b"coralq1\n"
    assert queuejob(daemon.folder)[0]


def record(kind, number, runtime_s=None):
    ending = (
        f" start=1100 end={1100 + runtime_s} Exit_status=0" if runtime_s else " start=1100" * (kind == "S")
    )
    return (
        f"01/02/2024 03:04:05;{kind};{number}.head;user=bob jobname=my run queue=workq ctime=1000 "
        f"Resource_List.ncpus=4 Resource_List.walltime=01:00:00{ending}\n"
    )


def test_the_accounting_folder_is_followed_across_days_and_crashes(daemon, queuejob, coralq):
    def append(days_ago, text):
        day = time.strftime("%Y%m%d", time.localtime(time.time() - days_ago * 86400))
        with (daemon.folder / "accounting" / day).open("a") as file:
            file.write(text)

    def expect(finished, active):
        def counts():
            status = daemon.client.status()
            return status.finished_jobs - 40, status.active_jobs

        wait_for(lambda: counts() == (finished, active), f"{finished} finished and {active} active jobs")

    last = record("E", 2, 200)
    append(2, "".join(record("Q", number) for number in (1, 2, 3, "4[]")) + record("S", 1) + "\0 junk\n")
    append(2, record("E", 1, 100) + record("E", "4[]", 5) + record("D", 3) + last[:-30])
    expect(1, 1)
    daemon.stop(signal.SIGKILL)
    append(2, last[-30:])
    append(0, record("E", 1, 100) + record("E", "4[1]", 300))
    daemon.start(mode="priority")
    expect(3, 0)
    answer = daemon.client.estimate(Job(user="bob", request_s=3600, processors=4))
    assert answer.similar_runtimes_s == (300, 200, 100)

    assert "PBS has no site factor" in daemon.client.status().problems[0]
    soft_limit, variables = queuejob(daemon.folder)
    assert soft_limit is None and variables
    checks = json.loads(coralq("doctor", "--config", daemon.file, "--json", expect=1).stdout)["checks"]
    assert [check["status"] for check in checks if check["section"] == "PBS"] == ["ok"]
    daemon.restart(mode="soft-limit")
