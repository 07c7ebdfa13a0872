"""The shim against real Slurm."""

import time
from pathlib import Path

import pytest

import coralq_slurm as pyslurm
from coralq_deploy.cluster import wait_for
from coralq_slurm import controller
from coralq_slurm.jobs import load_briefly
from slurm_fixtures import private_slurm

HOSTILE = [
    "a|b||c",
    'it\'s "quoted", \\ too',
    "two\nJobId=99 JobName=lines",
    "$(touch pwned) `touch pwned`; touch pwned",
    "x JobState=FAKE TimeLimit=1 Priority=0",
    "--partition=none",
    "unit\x1fseparator\ttab é",
    "123",
]


@pytest.fixture(scope="module", params=["22.05", "24.11"])
def cluster(request):
    partitions = {"main": "MaxTime=UNLIMITED", "short": "MaxTime=60 DefaultTime=10"}
    with (
        private_slurm(request.param, partitions=partitions) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PATH", cluster.environment["PATH"])
        patch.setenv("SQUEUE_USERS", "games")  # A habit of the caller's shell, which must hide no job.
        patch.setenv("SBATCH_PARTITION", "none")
        patch.chdir(cluster.work)
        yield cluster


def submit(command="true", **attributes):
    attributes = {"time_limit": 5, "standard_output": "/dev/null", **attributes}
    return pyslurm.JobSubmitDescription(script=f"#!/bin/sh\n{command}\n", **attributes).submit()


def accounted(job_id, state):
    def load():
        job = pyslurm.db.Jobs.load(pyslurm.db.JobFilter(ids=[job_id])).get(job_id)
        # When slurmdbd hears of a job's end before its start, the row is at first a stub with no partition.
        return job if job and job.state == state and job.partition else None

    return wait_for(load, f"sacct to show job {job_id}")


def test_submit_load_modify_hold_cancel(cluster):
    begin = int(time.time()) + 3600
    job_id = submit(
        name="first", time_limit="1-02:00:00", ntasks=2, cpus_per_task=2, nice=5, begin_time=begin
    )
    job = pyslurm.Job.load(job_id)
    assert (job.id, job.name, job.state, job.user_name) == (job_id, "first", "PENDING", "root")
    assert (job.time_limit, job.cpus, job.ntasks, job.eligible_time) == (1560, 4, 2, begin)
    assert abs(job.submit_time - time.time()) < 60
    assert job.to_dict()["partition"] == "main"
    assert job.get_batch_script() == "#!/bin/sh\ntrue\n"

    job.modify(pyslurm.JobSubmitDescription(time_limit="00:30:00", time_limit_min=7, partitions=["short"]))
    job = pyslurm.Job.load(job_id)
    assert (job.time_limit, job.time_limit_min, job.partition) == (30, 7, "short")

    job.hold()
    assert pyslurm.Job.load(job_id).priority == 0
    job.release()
    assert pyslurm.Job.load(job_id).priority > 0
    job.cancel()
    assert pyslurm.Job.load(job_id).state == "CANCELLED"


def test_a_change_of_partition_always_arrives(cluster):
    job = pyslurm.Job(submit(begin_time=int(time.time()) + 3600))
    for partition in ["short", "main"] * 5:  # Slurm 24.11 can refuse every other attempt.
        job.modify(pyslurm.JobSubmitDescription(partitions=[partition]))
        assert pyslurm.Job.load(job.id).partition == partition
    job.cancel()


def test_a_running_job(cluster):
    script = (
        "trap 'echo \"$1 $GREETING\" > signalled; exit 3' USR1; : > ready; while :; do /bin/sleep 0.1; done"
    )
    job = pyslurm.Job(
        submit(script, script_args=["a b"], environment={"GREETING": "x,y"}, memory_per_node="0.5G")
    )
    wait_for(Path("ready").exists, "the job's trap")
    running = pyslurm.Job.load(job.id)
    assert (running.state, running.allocated_nodes, running.memory_per_node) == ("RUNNING", "n1", 512)
    assert pyslurm.Node.load("n1").allocated_cpus == 1

    job.send_signal("SIGUSR1", steps="batch")
    cluster.wait_for_state(job.id, "FAILED")
    assert Path("signalled").read_text() == "a b x,y\n"
    ended = pyslurm.Job.load(job.id)
    assert (ended.exit_code, ended.exit_code_signal) == (3, 0)
    assert 0 <= ended.run_time <= ended.end_time - ended.start_time

    job.requeue(hold=True)
    cluster.wait_for_state(job.id, "PENDING", "REQUEUE_HOLD")
    assert pyslurm.Job.load(job.id).requeue_count == 1


def test_steps_and_suspend(cluster):
    job = pyslurm.Job(submit("sleep 600", partitions="short"))
    cluster.wait_for_state(job.id, "RUNNING")
    steps = pyslurm.jobstep()
    assert (steps.get()[job.id][-5]["name"], steps.layout(job.id, 7)) == ("batch", {})
    assert steps.layout(job.id, -5) == {"node_list": "n2", "node_cnt": 1, "task_cnt": 1}
    job.suspend()
    assert pyslurm.Job.load(job.id).state == "SUSPENDED"
    job.unsuspend()
    assert pyslurm.Job.load(job.id).state == "RUNNING"
    job.cancel()


def test_users_text_changes_nothing(cluster):
    before = set(pyslurm.Jobs.load())
    texts = {submit(name=text, comment=text, priority=0): text for text in HOSTILE}
    for job_id, text in texts.items():
        pyslurm.Job(job_id).modify(pyslurm.JobSubmitDescription(admin_comment=text))
    for jobs in (pyslurm.Jobs.load(), pyslurm.Jobs(load_briefly())):
        assert set(jobs) == before | set(texts)
        for job_id, text in texts.items():
            job = jobs[job_id]
            assert (job.name, job.comment, job.admin_comment) == (text, text, text)
            assert (job.state, job.time_limit, job.partition) == ("PENDING", 5, "main")
    for job_id in texts:
        if cluster.accounting:
            accounted(job_id, "PENDING")  # A job that ends before slurmdbd hears of it loses its name.
        pyslurm.Job(job_id).cancel()
    if cluster.accounting:
        for job_id, text in texts.items():
            job = accounted(job_id, "CANCELLED")
            text = text.replace('"', "`")  # As slurmdbd stores it.
            assert (job.name, job.time_limit, job.cancelled_by, job.start_time) == (text, 5, "root", None)
            assert list(pyslurm.db.Jobs.load(pyslurm.db.JobFilter(ids=list(texts), names=[text]))) == [job_id]
    assert not Path("pwned").exists()


def test_arrays_heterogeneous_jobs_and_dependencies(cluster):
    array = submit(array="1-9:2%2", priority=0, time_limit="UNLIMITED")
    follower = submit(dependencies={"afterok": [array]})
    pair = cluster.submit("--hold", "-t5", ":", "-t6", "-pshort", user=None)
    jobs, brief = pyslurm.Jobs.load(), pyslurm.Jobs(load_briefly())
    assert jobs[follower].dependencies == {"afterok": [array], "satisfy": "all"}
    for view in (jobs, brief):
        assert (view[array].array_id, view[array].array_task_id, view[array].time_limit) == (
            array,
            None,
            None,
        )
        assert (view[follower].array_id, view[follower].heterogeneous_offset) == (None, None)
        assert (view[pair + 1].heterogeneous_id, view[pair + 1].heterogeneous_offset) == (pair, 1)

    cluster.run("scontrol", "update", f"JobId={array}_3", "Comment=apart")
    for job_id in (array, pair):
        controller.modify_alone(pyslurm.Job.load(job_id), pyslurm.JobSubmitDescription(comment="alone"))
    tasks = [job for job in pyslurm.Jobs.load().values() if job.array_id == array]
    assert {job.array_task_id: job.comment for job in tasks} == {None: "alone", 3: "apart"}
    assert (pyslurm.Job.load(pair).comment, pyslurm.Job.load(pair + 1).comment) == ("alone", None)


def test_without_json_plugins_jobs_come_from_columns(cluster, tmp_path, monkeypatch):
    job_id = submit(name="plain", priority=0)
    refusal = "echo 'squeue: fatal: Unable to find plugin: serializer/json' >&2; exit 1"
    (tmp_path / "squeue").write_text(
        f'#!/bin/sh\ncase "$*" in *--json*) {refusal};; esac\nexec {cluster.folder}/bin/squeue "$@"\n'
    )
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{cluster.environment['PATH']}")
    assert pyslurm.Job.load(job_id).name == "plain"


def test_reload(cluster):
    first = submit(priority=0)
    following, frozen = pyslurm.Jobs.load(), pyslurm.Jobs([first], frozen=True)
    second = submit(priority=0)
    assert second not in following
    assert second in following.reload()
    assert [job.state for job in frozen.reload().values()] == ["PENDING"]


def test_nodes_partitions_and_reservations(cluster):
    cluster.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=bad fan State=FAKE")
    nodes, partitions = pyslurm.Nodes.load(), pyslurm.Partitions.load()
    cluster.run("scontrol", "update", "NodeName=n2", "State=RESUME")
    assert (nodes.total_cpus, nodes["n1"].real_memory, nodes["n2"].partitions) == (16, 1000, ["short"])
    assert "DRAIN" in nodes["n2"].state
    assert nodes["n2"].reason.startswith("bad fan")
    assert (partitions["main"].is_default, partitions["main"].max_time) == (True, None)
    short = pyslurm.Partition.load("short")
    assert (short.max_time, short.default_time, short.total_cpus, short.nodes) == (60, 10, 8, "n2")

    assert pyslurm.Reservations.load() == {}
    options = ("StartTime=now+30days", "Duration=60", "Users=root", "Flags=maint", "Nodes=ALL")
    cluster.run("scontrol", "create", "reservation", "ReservationName=service", *options)
    service = pyslurm.Reservation.load("service")
    assert service.end_time - service.start_time == 3600
    assert controller.host_names(service.nodes) == {"n1", "n2"}


@pytest.mark.parametrize(
    "call",
    [
        lambda: pyslurm.Job.load(99999),
        lambda: pyslurm.Job(99999).send_signal("USR1"),
        lambda: pyslurm.Job(99999).hold(),
        lambda: pyslurm.Job(99999).get_batch_script(),
        lambda: pyslurm.db.Job.load(99999),
        lambda: pyslurm.Node.load("none"),
        lambda: pyslurm.Partition.load("--help"),
        lambda: submit(partitions="none"),
    ],
)
def test_what_does_not_exist_raises(cluster, call):
    with pytest.raises(pyslurm.RPCError):
        call()


def test_killing_a_job_that_slurm_has_forgotten_raises_nothing(cluster):
    assert pyslurm.Job(99999).cancel() is None
    assert pyslurm.Job(99999).send_signal("KILL") is None


def test_options_from_the_script_and_the_environment_reach_the_job(cluster, monkeypatch):
    script = "#!/bin/sh\n#SBATCH -t 20 --hold -J script\n#SBATCH --mem=10 --comment=script\ntrue\n"
    monkeypatch.delenv("SBATCH_PARTITION")
    monkeypatch.setenv("SBATCH_JOB_NAME", "sbatch")
    monkeypatch.setenv("PYSLURM_JOBDESC_NTASKS", "2")
    for overwrite, minutes, memory in ((False, 7, 30), (True, 20, 10)):
        description = pyslurm.JobSubmitDescription(script=script, time_limit=7, memory_per_node=30)
        description.load_environment()
        description.load_sbatch_options(overwrite=overwrite)
        description.comment += ", changed"
        job = pyslurm.Job.load(description.submit())
        assert (job.time_limit, job.ntasks, job.priority, job.memory_per_node) == (minutes, 2, 0, memory)
        assert (job.name, job.comment) == ("sbatch", "script, changed")


def test_the_legacy_listings(cluster):
    job_id = submit(priority=0, partitions="short")
    jobs = pyslurm.job()
    assert jobs.find("job_state", "PENDING") == [
        i for i, j in jobs.get().items() if j["job_state"] == "PENDING"
    ]
    assert job_id in jobs.find("partition", "short") and jobs.find("no such key", None) == []

    node = pyslurm.node().get()["n1"]
    assert (node["cpus"], node["real_memory"], node["partitions"]) == (8, 1000, ["main"])
    assert node["alloc_cpus"] >= 0 and node["alloc_mem"] >= 0 and node["gres"] == []
    assert pyslurm.node().ids() == ["n1", "n2"] and list(pyslurm.node().get_node("n2")) == ["n2"]
    main, short = map(pyslurm.partition().find_id, ["main", "short"])
    assert (main["max_time"], main["default_time"], main["flags"]["Default"]) == ("UNLIMITED", "NONE", 1)
    assert (short["max_time"], short["max_time_str"], short["default_time"]) == (3600, "0-01:00:00", 600)

    options = ("StartTime=now+60days", "Duration=60", "Users=root", "Nodes=n2")
    cluster.run("scontrol", "create", "reservation", "ReservationName=old", *options)
    found = pyslurm.reservation().get()["old"]
    if cluster.accounting:
        stored = pyslurm.slurmdb_reservations()
        stored.set_reservation_condition(found["start_time"] - 10, found["end_time"] + 10)
        (row,) = wait_for(stored.get, "slurmdbd to hear of the reservation").values()
        assert (row["name"], row["time_start"]) == ("old", found["start_time"])
    cluster.run("scontrol", "delete", "ReservationName=old")
    assert (found["end_time"] - found["start_time"], found["node_list"], found["users"]) == (
        3600,
        "n2",
        ["root"],
    )
    assert pyslurm.licenses().get() == pyslurm.topology().get() == {}
    assert pyslurm.epoch2date(1_700_000_000) == "Tue Nov 14 22:13:20 2023"


def test_the_legacy_controller(cluster):
    submit(priority=0)
    settings, statistics = pyslurm.config().get(), pyslurm.statistics().get()
    assert (settings["schedtype"], settings["first_job_id"]) == ("sched/backfill", 1)
    assert settings["version"] == pyslurm.version() and pyslurm.slurm_api_version()[:2] in [(22, 5), (24, 11)]
    assert time.time() - 86400 < settings["boot_time"] <= statistics["req_time"] <= time.time()
    assert statistics["jobs_submitted"] >= 1 and statistics["rpc_user_stats"]["root"]["id"] == 0
    assert statistics["rpc_type_stats"]["REQUEST_SUBMIT_BATCH_JOB"]["count"] >= 1
    (primary,) = pyslurm.get_controllers()
    assert (pyslurm.is_controller(primary), pyslurm.is_controller("n2")) == ("primary", None)
    assert pyslurm.slurm_ping() == 0
    with pytest.raises(ValueError, match="does not answer"):
        pyslurm.slurm_ping(1)


def test_the_legacy_host_list(cluster):
    hosts = pyslurm.hostlist()
    assert hosts.create("a10,a[1-2],a1")
    assert (hosts.count(), hosts.find("a2"), hosts.find("b")) == (4, 2, -1)
    hosts.uniq()
    assert (hosts.get(), hosts.push("b[1-2500]"), hosts.pop()) == ("a[1-2,10]", 2500, "a1")
    assert hosts.get() == "a[2,10],b[1-2500]"
    with pytest.raises(ValueError, match="not a list of hosts"):
        hosts.push("--help")
    hosts.destroy()
    assert hosts.get() is None


def test_the_legacy_interface(cluster):
    legacy = pyslurm.job()
    job_id = legacy.submit_batch_job({"wrap": "true", "job_name": "old", "time_limit": 90, "hold": True})
    (found,) = legacy.find_id(str(job_id))
    assert (found["name"], found["job_state"], found["time_limit_str"]) == ("old", "PENDING", "0-01:30:00")
    assert job_id in legacy.ids()
    assert job_id in legacy.find_user("root")
    assert job_id not in legacy.find_user(65534)
    with pytest.raises(ValueError, match="Invalid job id"):
        legacy.find_id(99999)


@pytest.mark.parametrize("cluster", ["22.05"], indirect=True)
def test_accounting(cluster):
    began = int(time.time()) - 1
    job_id = cluster.submit("-pshort", "-n2", "-Jsleeper", script="sleep 2; exit 4")
    job = accounted(job_id, "FAILED")
    assert (job.user_name, job.partition, job.cpus, job.time_limit, job.exit_code) == (
        "nobody",
        "short",
        2,
        10,
        4,
    )
    assert job.elapsed_time == job.end_time - job.start_time >= 1
    assert pyslurm.db.Job.load(job_id).name == "sleeper"

    def found(**conditions):
        return job_id in pyslurm.db.Jobs.load(pyslurm.db.JobFilter(**conditions))

    assert found(start_time=began, users=["nobody"], partitions=["short"], qos=["normal"])
    assert not found(users=["root"])
    assert not found(partitions=["main"])
    assert not found(accounts=["other"])
    assert not found(start_time=began - 100, end_time=began - 50)
    assert found(cpus=2, nodes=1, timelimit=10) and found(
        cpus=1, max_cpus=2, timelimit=5, max_timelimit="1:00:00"
    )
    assert not any([found(cpus=1), found(nodes=2), found(timelimit=5), found(constraints=["fast"])])
    assert not found(association_ids=[99999])

    jobs = pyslurm.db.Jobs.load(pyslurm.db.JobFilter(ids=[job_id]))
    assert (jobs.cpus, jobs.nodes, jobs.memory) == (2, 1, job.memory)
    period = {"start_time": job.start_time + 1, "end_time": job.end_time + 60}
    for truncate, start in ((False, job.start_time), (True, job.start_time + 1)):
        cut = pyslurm.db.Jobs.load(pyslurm.db.JobFilter(**period, truncate_time=truncate))[job_id]
        assert (cut.start_time, cut.elapsed_time) == (start, job.end_time - start)

    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(began)).encode()
    for old in (pyslurm.slurmdb_jobs().get(starttime=since), pyslurm.slurmdb_jobs().get([job_id], [65534])):
        keys = ("jobname", "state", "state_str", "exitcode", "end", "timelimit")
        assert [old[job_id][key] for key in keys] == ["sleeper", 5, "FAILED", 4 << 8, job.end_time, 10]
    assert pyslurm.qos().get()["normal"]["usage_factor"] == 1
    assert pyslurm.slurmdb_clusters().ids() == [job.cluster]
    events = pyslurm.slurmdb_events()
    events.set_event_condition(began - 86400, began + 60)
    assert {event["cluster"] for event in events.get().values()} == {job.cluster}
