"""The shim without a cluster: saved output, and commands that misbehave."""

import json

import pytest

import coralq_slurm as pyslurm
from coralq_slurm import values


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Put a shell script on PATH under a Slurm command's name."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    return install


def test_the_25_11_samples(data, command):
    folder = data / "samples/slurm-25.11"
    command("squeue", f"/bin/cat {folder / 'squeue.json'}")
    queue = pyslurm.Jobs.load()
    assert len(queue) == 9
    job = queue[11]
    assert (job.name, job.state, job.user_name, job.partition) == ("C_resv", "RUNNING", "nobody", "p6")
    assert (job.time_limit, job.time_limit_min, job.cpus, job.submit_time) == (60, 1, 1, 1798166557)
    assert (job.array_id, job.heterogeneous_id, job.deadline) == (None, None, None)
    assert (queue[14].state, queue[14].time_limit_min, queue[14].run_time) == ("PENDING", None, 0)

    (shown,) = pyslurm.Jobs.parse((folder / "scontrol-show-job.json").read_text()).values()
    text = (folder / "scontrol-show-job-oneliner.txt").read_text()
    lines = pyslurm.Jobs.parse(text)
    assert len(lines) == len(text.strip().splitlines())
    for name in ("name", "user_id", "partition", "time_limit", "time_limit_min", "cpus", "comment"):
        assert getattr(shown, name) == getattr(lines[22], name) == getattr(queue[22], name), name
    assert (lines[2].state, lines[2].run_time, lines[2].exit_code) == ("COMPLETED", 170, 0)


@pytest.mark.parametrize(
    ("limit", "state", "expected"),
    [
        (90, "RUNNING", (90, "RUNNING")),
        (None, "PENDING", (None, "PENDING")),
        (4294967295, "PENDING", (None, "PENDING")),
        ({"set": True, "infinite": False, "number": 90}, "RUNNING", (90, "RUNNING")),
        ({"set": False, "infinite": True, "number": 0}, ["CANCELLED", "COMPLETING"], (None, "COMPLETING")),
    ],
)
def test_each_generation_of_json(limit, state, expected):
    job = pyslurm.Jobs.parse(json.dumps({"jobs": [{"job_id": 7, "job_state": state, "time_limit": limit}]}))[
        7
    ]
    assert (job.time_limit, job.state) == expected


def test_saved_text_that_imitates_a_field_is_refused():
    line = (
        "JobId=7 JobName={} UserId=ada(5) GroupId=lab(6) JobState=PENDING TimeLimit=1-00:00:00 WorkDir=/a b"
    )
    job = pyslurm.Jobs.parse(line.format("two words"))[7]
    assert (job.name, job.user_id, job.time_limit, job.working_directory) == ("two words", 5, 1440, "/a b")
    for name in ("x JobState=FAKE", "x\nJobId=8 JobName=y"):
        with pytest.raises(pyslurm.RPCError, match="imitates"):
            pyslurm.Jobs.parse(line.format(name))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (None, "not found"),
        ("exec /bin/sleep 5", "no answer in 0.3 s"),
        ("echo 'Unable to contact slurm controller' >&2; exit 1", "Unable to contact"),
        ("echo '{\"jobs\": [{'", "not Slurm's JSON"),
        ('echo \'{"jobs": [], "errors": ["no controller"]}\'', "no controller"),
    ],
)
def test_a_failing_command_raises_rpc_error(command, monkeypatch, body, message):
    monkeypatch.setenv("CORALQ_SLURM_TIMEOUT_S", "0.3" if "no answer" in message else "30")
    if body:
        command("squeue", body)
    with pytest.raises(pyslurm.RPCError, match=message):
        pyslurm.Jobs.load()


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("2:00:00", 120), ("3-00:00", 4320), ("1-2", 1560), ("UNLIMITED", None)],
)
def test_time_strings(text, minutes):
    assert values.minutes(text) == minutes


@pytest.mark.parametrize(
    "attributes",
    [{"time_limit": "soon"}, {"memory_per_node": "lots"}, {"script": "no/such/file"}, {"admin_comment": "x"}],
)
def test_a_bad_description_is_refused_before_sbatch_runs(command, attributes):
    with pytest.raises(ValueError):
        pyslurm.JobSubmitDescription(**{"script": "#!/bin/sh\n", **attributes}).submit()


def test_an_attribute_that_is_not_covered_is_refused():
    with pytest.raises(AttributeError, match="cpu_frequency"):
        pyslurm.JobSubmitDescription(cpu_frequency="high")


@pytest.mark.parametrize("seconds", ["1m", "0", "nan", "1e99"])
def test_a_bad_time_out_is_named(monkeypatch, seconds):
    monkeypatch.setenv("CORALQ_SLURM_TIMEOUT_S", seconds)
    with pytest.raises(pyslurm.RPCError, match="CORALQ_SLURM_TIMEOUT_S is"):
        pyslurm.Jobs.load()


SCRIPT = """#!/bin/sh
# A remark.

#SBATCH --time 20 -n2   # --qos=remark
#SBATCH --job-name="a #1=b" -p one,two
#SBATCH --exclusive --no-requeue -O
#SBATCH -c=3 --mem-per-cpu = 1G --hint=nomultithread -H
#SBATCH --kill-on-invalid-dep=yes --time=30 --nice
##SBATCH --account=off
true
#SBATCH --wckey=late
"""


def test_sbatch_lines_fill_the_attributes(tmp_path):
    (tmp_path / "run.sh").write_bytes(SCRIPT.encode() + b"echo \xff")
    description = pyslurm.JobSubmitDescription(script=tmp_path / "run.sh", ntasks=5)
    description.load_sbatch_options()
    expected = {
        **{"time_limit": "30", "ntasks": 5, "name": "a #1=b", "partitions": "one,two", "priority": 0},
        **{"resource_sharing": "no", "is_requeueable": False, "overcommit": True, "cpus_per_task": "3"},
        **{"memory_per_cpu": "1G", "kill_on_invalid_dependency": True},
        **dict.fromkeys(["qos", "account", "wckey", "nice"]),
    }
    assert {name: getattr(description, name) for name in expected} == expected
    description.load_sbatch_options(overwrite=True)
    assert description.ntasks == "2"


def test_variables_fill_the_attributes(monkeypatch):
    for name, value in {"NAME": "true", "NTASKS": "4", "IS_REQUEUEABLE": "False"}.items():
        monkeypatch.setenv(f"PYSLURM_JOBDESC_{name}", value)
    description = pyslurm.JobSubmitDescription(ntasks=5)
    description.load_environment()
    assert (description.name, description.ntasks, description.is_requeueable) == ("true", 5, False)
    monkeypatch.setenv("PYSLURM_JOBDESC_CPU_FREQUENCY", "high")
    with pytest.warns(UserWarning, match="PYSLURM_JOBDESC_CPU_FREQUENCY is ignored"):
        description.load_environment(overwrite=True)
    assert description.ntasks == "4"


def test_legacy_licences_and_switches(command):
    command("scontrol", "echo 'SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-2] Switches=s[0-1]'")
    top = pyslurm.topology().get()["top"]
    assert (top["level"], top["nodes"], top["switches"]) == (1, "n[1-2]", "s[0-1]")
    command("scontrol", "echo 'LicenseName=ansys Total=10 Used=3 Free=7 Reserved=0 Remote=no'")
    assert pyslurm.licenses().get() == {"ansys": {"total": 10, "in_use": 3, "available": 7, "remote": 0}}
