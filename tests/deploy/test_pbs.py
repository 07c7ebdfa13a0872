"""The PBS hook and follower with a real daemon. PBS is not packaged, so the server is a stand-in."""

import json
import re
import signal
import socket
import sys
import time
from unittest.mock import Mock

import pytest

from coralq_cli.commands.undo_pbs import is_pbs
from coralq_daemon.scheduler import pbs_jobs
from coralq_daemon.scheduler.pbs_follower import PbsFollower
from coralq_daemon.settings import Settings
from coralq_deploy.cluster import wait_for
from coralq_deploy.install import write_files
from coralq_proto import Job
from daemon_fixtures import GARBAGE, Daemon, folder, impostor, says, short_folder  # noqa: F401
from pbs_stand_in import Queue, Rejected, Server

TEN_MINUTES = says(b"coralq1\testimate_s=500\tsoft_limit_s=600\n")
SETS = "import pbs; pbs.event().job.Resource_List[{!r}] = pbs.duration({})".format


@pytest.fixture(autouse=True)
def fresh_interpreter():
    yield
    sys.modules.pop("coralq_hook_memory", None)


def hooked(place, server=None):
    """Install the hook with the qmgr line at its top."""
    write_files(place, "pbs", run_folder=place)
    source = (place / "pbs_queuejob.py").read_text().replace("DEADLINE_S = 0.05", "DEADLINE_S = 2")
    events, order = re.search(r"create hook coralq event='(.*)',order=(\d+)", source).groups()
    server = server or Server(Queue("workq"), Queue("R12"), Queue("elsewhere"))
    server.add_hook("coralq", source, int(order), events)
    return server


def queuejob(place, **request):
    """Submit a job, and return what the hook may change: the soft limit and the variables."""
    began = time.monotonic()
    job = hooked(place).qsub(**request)
    assert time.monotonic() - began < 4.5
    assert job.Resource_List["walltime"] == request.get("walltime", 3600)
    return job.Resource_List["soft_walltime"], job.variables


@pytest.fixture
def advised(folder):  # noqa: F811
    """A folder where something always advises ten minutes."""
    with impostor(folder / "hook.sock", TEN_MINUTES):
        yield folder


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


def test_a_job_gets_the_daemons_upper_estimate_as_its_soft_limit(daemon):
    soft_limit, variables = queuejob(daemon.folder)
    answer = daemon.client.estimate(Job(user="ada", request_s=3600, processors=8, queue="workq", name="x"))
    assert answer.upper_s * 0.8 < soft_limit < min(answer.upper_s * 1.2 + 60, 3600)
    assert int(variables["CORALQ_ESTIMATE_S"]) == pytest.approx(answer.estimate_s, rel=0.2)


@pytest.mark.parametrize(
    "job",
    [
        {"soft_walltime": 777},
        {"min_walltime": 60},
        {"walltime": None},
        {"walltime": 30},
        {"queue": "R12"},
        {"queue": "elsewhere"},
    ],
)
def test_which_jobs_get_none(daemon, job):
    assert queuejob(daemon.folder, **job)[0] == job.get("soft_walltime")
    assert queuejob(daemon.folder)[0], "skipping a job must not make the hook rest"


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_changes_nothing_and_the_next_job_does_not_ask(folder, kind):  # noqa: F811
    with impostor(folder / "hook.sock", GARBAGE[kind]) as requests:
        assert queuejob(folder) == (None, {})
        queuejob(folder)
    assert len(requests) == (2 if kind == "orders" else 1)  # That one is well formed, and says nothing.


def test_the_hook_does_not_rely_on_the_daemon_for_safety(folder):  # noqa: F811
    with impostor(folder / "hook.sock", says(b"coralq1\testimate_s=5\tsoft_limit_s=9999\n")) as requests:
        assert queuejob(folder, select=None, nodes="2:ppn=8")[0] is None
    assert b"\tprocessors=16\t" in requests[0]


def test_the_hook_sends_the_whole_job(folder):  # noqa: F811
    with impostor(folder / "hook.sock", TEN_MINUTES) as requests:
        queuejob(folder, select="2:ncpus=8:ngpus=2:mem=4gb+mem=512MB")
        queuejob(folder, select=None, ncpus=3, ngpus=1, mem="1mw", queue="R12")
    keys = ("queue", "reservation", "nodes", "cpus", "gpus", "memory_mib")
    sent = [dict(part.split("=") for part in request.decode().split()[1:]) for request in requests]
    assert [[fields.get(key) for key in keys] for fields in sent] == [
        ["workq", None, "3", "17", "4", "8704.0"],
        ["R12", "R12", "1", "3", "1", "8.0"],
    ]


def test_one_odd_job_is_logged_and_left_alone_and_the_next_is_advised(advised):
    server = hooked(advised)
    assert server.qsub(variables=b"NAME=caf\xe9").Resource_List["soft_walltime"] is None
    assert server.qsub(select="1:ncpus=many").variables == {}
    assert server.qsub().Resource_List["soft_walltime"] == 600
    assert "a job of ada has a variable that is not UTF-8" in server.log[0] and len(server.log) == 2


@pytest.mark.parametrize(
    ("server", "expected", "otherwise_rejected"),
    [
        (Server(Queue("q", minimum={"soft_walltime": 900})), 900, True),
        (Server(Queue("q", minimum={"soft_walltime": 7200})), None, True),
        (Server(Queue("q", maximum={"soft_walltime": 300})), 300, True),
        (Server(Queue("q", default={"soft_walltime": 1234})), 1234, False),
        (Server(Queue("q"), default={"soft_walltime": 1234}), 1234, False),
        (Server(Queue("q", default={"min_walltime": 60})), None, True),
        (Server(Queue("in", routes="q"), Queue("q", minimum={"soft_walltime": 900})), 900, True),
        (Server(Queue("in", routes="q,in"), Queue("q")), 600, False),
        (Server(Queue("in", routes="q@other")), None, False),
    ],
    ids=[
        "minimum",
        "high-minimum",
        "maximum",
        "default",
        "server-default",
        "shrink",
        "routed",
        "circle",
        "remote",
    ],
)
def test_a_queues_limits_and_defaults_hold(advised, server, expected, otherwise_rejected):
    server.add_hook("coralq", SETS("soft_walltime", 600))
    if otherwise_rejected:
        with pytest.raises(Rejected):
            server.qsub()
    else:
        assert server.qsub().Resource_List["soft_walltime"] == 600
    assert hooked(advised, server).qsub().Resource_List["soft_walltime"] == expected


def test_a_sites_hook_may_lower_the_walltime(advised):
    server = hooked(advised)
    server.add_hook("site", SETS("walltime", 300), order=500)
    assert server.qsub().Resource_List["walltime"] == 300
    server.hooks["coralq"].order = 1
    with pytest.raises(Rejected):
        server.qsub()


@pytest.mark.parametrize(
    ("change", "left"), [({"walltime": 300}, None), ({"min_walltime": 60}, None), ({"walltime": 900}, 900)]
)
def test_users_may_alter_their_jobs_even_with_no_daemon(folder, change, left):  # noqa: F811
    server = hooked(folder, Server(Queue("q", minimum={"soft_walltime": 900})))
    with impostor(folder / "hook.sock", TEN_MINUTES):
        job, other = server.qsub(), server.qsub()
    server.qsub()  # Now the hook rests.
    server.qalter(job, **change)
    assert job.Resource_List.items() >= change.items() and job.Resource_List["soft_walltime"] == left
    server.hooks["coralq"].events = "queuejob"
    if left is None:
        with pytest.raises(Rejected):
            server.qalter(other, **change)


@pytest.mark.parametrize(
    ("soft_limit", "variables", "ours"),
    [
        (600, {"CORALQ_ESTIMATE_S": "500", "CORALQ_SOFT_WALLTIME_S": "600"}, True),
        (660, {"CORALQ_ESTIMATE_S": "500", "CORALQ_SOFT_WALLTIME_S": "600"}, False),  # A manager's.
        (600, {"CORALQ_ESTIMATE_S": "500", "CORALQ_SOFT_WALLTIME_S": "0"}, False),
        (600, {"CORALQ_ESTIMATE_S": "500"}, True),  # From release 0.1.0.
        (601, {"CORALQ_ESTIMATE_S": "500"}, False),
        (600, {"CORALQ_ESTIMATE_S": "700"}, False),
        (600, {"CORALQ_ESTIMATE_S": "soon"}, False),
        (600, {}, False),
    ],
)
def test_the_hook_and_undo_agree_on_whose_a_soft_limit_is(folder, soft_limit, variables, ours):  # noqa: F811
    server = hooked(folder)
    job = server.qsub(soft_walltime=soft_limit, variables=variables)
    assert pbs_jobs.is_ours(soft_limit, variables) == ours
    if ours:
        server.qalter(job, walltime=60)
    else:
        with pytest.raises(Rejected):
            server.qalter(job, walltime=60)


def test_undo_takes_off_our_soft_limits_and_no_others(advised, monkeypatch):
    monkeypatch.setattr(pbs_jobs, "_JOBS_PER_CALL", 4)
    server = hooked(advised)
    for state in "QRFTH":
        server.qsub().job_state = state
    server.qsub(variables={"PS1": "\\w"})
    server.qsub(soft_walltime=600)
    with server.commands(advised / "bin"):
        undone = pbs_jobs.undo()
    assert undone.jobs == ["0.head", "1.head", "4.head"]
    assert "invalid for state" in undone.failures.pop("3.head")
    assert "cannot be read" in undone.failures.pop("5.head") and not undone.failures
    left = [job.Resource_List["soft_walltime"] for job in server.jobs.values()]
    assert left == [None, None, 600, 600, None, 600, 600]


def test_the_undo_command(advised, coralq):
    server, undo = hooked(advised), ("undo", "--server", f"unix:{advised}/none")
    job, moving = server.qsub(), server.qsub()
    moving.job_state = "T"
    with server.commands(advised / "bin"):
        done = coralq(*undo, "--json", expect=2)
    assert json.loads(done.stdout) == {"undone_jobs": 1, "failed_jobs": 1, "daemon_paused": False}
    assert "Job 1.head: qalter" in done.stderr and job.Resource_List["soft_walltime"] is None

    moving.job_state = "Q"
    with server.commands(advised / "bin"):
        assert "off 1 job." in coralq(*undo).stdout
        (advised / "bin/qstat").unlink()
        (advised / "bin/qselect").write_text("#!/bin/sh\necho 0.head")
        assert "qstat could not be run" in coralq(*undo, expect=2).stderr
        assert not is_pbs("slurm")
    assert moving.Resource_List["soft_walltime"] is None and is_pbs("pbs")


def test_while_another_hook_runs_later_the_mode_is_advisory(daemon, coralq):
    def hook_checks(expect):
        checks = json.loads(coralq("doctor", "--config", daemon.file, "--json", expect=expect).stdout)[
            "checks"
        ]
        return [
            (check["status"], check["detail"], check["cure"]) for check in checks if check["name"] == "hook"
        ]

    (daemon.folder / "accounting" / "20000101").touch()
    server, hooks = hooked(daemon.folder), daemon.folder / "hooks"
    server.add_hook("coralq", server.hooks["coralq"].source)  # As release 0.1.0 had it installed.
    server.add_hook("site", SETS("walltime", 50), order=2)
    server.add_hook("prologue", "", order=1000, events="execjob_begin")
    server.save_hooks(hooks)
    (hooks / "off.HK").write_text("hook_name=off\nenabled=false\nevent=queuejob\norder=1000\n")
    (hooks / "off.PY").touch()
    daemon.wait_for_mode("advisory")
    assert server.qsub().Resource_List["walltime"] == 50
    alter, order = hook_checks(expect=1)
    assert alter[0] == order[0] == "fail" and "event+=modifyjob" in alter[2]
    assert order[1].startswith("Hook site may run after") and order[1].endswith(
        '"set hook coralq order=1000"'
    )

    hooked(daemon.folder, server).save_hooks(hooks)
    daemon.wait_for_mode("soft-limit")
    assert server.qsub().Resource_List["walltime"] == 50
    assert [status for status, *_ in hook_checks(expect=0)] == ["ok"]


def test_a_dead_or_stopped_daemon_changes_nothing(daemon, folder):  # noqa: F811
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
def test_a_bad_request_gets_no_advice_and_the_socket_lives_on(daemon, request_line):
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


def test_the_follower_reports_the_whole_job_and_comes_back_from_the_future(tmp_path):
    asked = "Resource_List.nodect=2 Resource_List.mem=2gb Resource_List.ngpus=3 resvname=course"
    end = record("E", "4[1]", 300).replace("\n", f" {asked} resources_used.walltime=00:03:20\n")
    (tmp_path / time.strftime("%Y%m%d")).write_text(record("z", "4[1]") + end)
    core = Mock(settings=Settings(scheduler="pbs", follow={"pbs_accounting": tmp_path}))
    core.site.note.return_value = ("29990101", 50)
    PbsFollower(core).one_pass()
    (event,) = core.site.report.call_args.args[0]
    job = event.job
    assert (job.nodes, job.cpus, job.memory_mib, job.gpus, job.reservation) == (2, 4, 2048, 3, "course")
    assert (job.array_id, event.runtime_s) == ("4", 200)


def test_the_accounting_folder_is_followed_across_days_and_crashes(daemon, coralq):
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
    append(-700, "")  # From a moment when the clock was ahead.
    append(0, record("E", 1, 100))
    daemon.start(mode="priority")
    expect(2, 0)
    append(0, record("E", "4[1]", 300))
    expect(3, 0)
    answer = daemon.client.estimate(Job(user="bob", request_s=3600, processors=4))
    assert answer.similar_runtimes_s == (300, 200, 100)

    assert "PBS has no site factor" in daemon.client.status().problems[0]
    soft_limit, variables = queuejob(daemon.folder)
    assert soft_limit is None and variables
    checks = json.loads(coralq("doctor", "--config", daemon.file, "--json", expect=1).stdout)["checks"]
    assert [check["status"] for check in checks if check["name"] == "accounting"] == ["ok"]
    daemon.restart(mode="soft-limit")
