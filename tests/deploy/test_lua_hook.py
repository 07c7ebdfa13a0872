"""coralq.lua in plain Lua, with a table for the job."""

import shutil
import socket
import subprocess

import pytest

from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_daemon.scheduler.slurm_jobs import describe
from coralq_deploy.install import write_files
from daemon_fixtures import GARBAGE, folder, impostor, says  # noqa: F401
from slurm_fixtures import require

SCRIPT = """
slurm = { SUCCESS = 0, log_info = function() end }
dofile(arg[1] .. "/job_submit.lua")
pcall(function() CORALQ = dofile(arg[1] .. "/coralq.lua"); CORALQ.deadline_s = 0.5 end)
for _ = 1, 2 do
    local job = { user_id = 5, user_name = "ada", name = "a\\tb=c\\n%", min_cpus = 4, time_limit = 60,
                  time_min = 4294967294, site_factor = 10, admin_comment = "ours" }
    local result = slurm_job_submit(job, {}, 5)
    print(result, job.time_limit, string.format("%.0f", job.time_min), job.site_factor, job.admin_comment)
end
"""
ONE_CALL = """
slurm = { log_info = function() end }
local coralq, NO_VALUE = dofile(arg[1] .. "/coralq.lua"), 4294967294
coralq.deadline_s = 2
local job, record = %s, %s
job.time_limit, job.time_min = job.time_limit or NO_VALUE, job.time_min or NO_VALUE
if record then coralq.modify(job, record) else coralq.submit(job) end
print(job.time_min == 0)
"""
UNCHANGED = ["0", "60", "4294967294", "10", "ours"]


@pytest.fixture(params=["lua5.1", "lua5.4"])
def lua(request, folder):  # noqa: F811
    require(None if shutil.which(request.param) else f"{request.param} is not installed")
    write_files(folder, run_folder=folder)

    def run(script):
        output = subprocess.check_output([request.param, "-", folder], input=script, text=True, timeout=4)
        return [line.split("\t") for line in output.splitlines()]

    return run


@pytest.fixture
def submit_two(lua):
    return lambda: lua(SCRIPT)


@pytest.mark.parametrize(
    ("tres", "gpus", "kind"),
    [
        ("gres:gpu:2", 2, ""),
        ("gres/gpu", 1, ""),
        ("gres/gpu=3", 3, ""),
        ("gres/gpu:a100", 1, "a100"),
        ("gres/gpu:2080ti:4", 4, "2080ti"),
        ("gres/nic:1,gres/gpu:1g.5gb=2", 2, "1g.5gb"),
        ("gres/gpumem:8", 0, ""),
    ],
)
def test_the_hook_and_the_follower_count_gpus_alike(lua, folder, tres, gpus, kind):  # noqa: F811
    with impostor(folder / "hook.sock", says(b"coralq1\n")) as requests:
        lua(
            ONE_CALL
            % (f'{{ min_nodes = 2, min_cpus = 6, min_mem_per_cpu = 10, tres_per_node = "{tres}" }}', "nil")
        )
    told = dict(field.split("=") for field in requests[0].decode().split()[1:])
    assert (told["gpus"], told.get("gpu_type", ""), told["memory_mib"]) == (str(2 * gpus), kind, "60")
    described = describe(QueuedJob(1, num_nodes=2, tres_per_node=tres), 60)
    assert (described.gpus, described.gpu_type) == (2 * gpus, kind)


@pytest.mark.parametrize(
    ("change", "limit", "comment", "is_dropped"),
    [
        ("time_limit = 3", 60, "coralq[time_min=5]", True),
        ('partition = "short"', 60, "coralq[time_min=5]", True),
        ('partition = "short"', 5, "coralq[time_min=5]", False),
        ('name = "x"', 60, "coralq[time_min=5]", False),
        ("time_limit = 3", 60, "coralq[skipped=own-time-min]", False),
        ("time_limit = 3", 60, "no daemon answers", False),
    ],
)
def test_a_change_of_limit_or_place_drops_only_coralqs_time_min(lua, change, limit, comment, is_dropped):
    record = f'{{ job_id = 7, time_limit = {limit}, time_min = 5, admin_comment = "{comment}" }}'
    assert lua(ONE_CALL % (f"{{ {change} }}", record)) == [[str(is_dropped).lower()]]


def test_it_adds_to_what_the_site_has_set(submit_two, folder):  # noqa: F811
    with impostor(folder / "hook.sock", says(b"coralq1\tfactor=5\tnew=1\tmark=coralq[a=1]\n")) as requests:
        assert submit_two() == [[*UNCHANGED[:3], "15", "ours coralq[a=1]"]] * 2
    fields = set(requests[0].decode().rstrip("\n").split("\t"))
    assert {"user=ada", "name=a%09b%3Dc%0A%25", "processors=4", "limit_min=60", "site_factor=10"} < fields


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_changes_nothing_and_the_next_job_does_not_ask(submit_two, folder, kind):  # noqa: F811
    with impostor(folder / "hook.sock", GARBAGE[kind]) as requests:
        assert submit_two() == [UNCHANGED] * 2
    assert len(requests) == 1


def test_no_daemon_a_full_backlog_or_no_module_changes_nothing(submit_two, folder):  # noqa: F811
    assert submit_two() == [UNCHANGED] * 2
    with socket.socket(socket.AF_UNIX) as deaf, socket.socket(socket.AF_UNIX) as queued:
        deaf.bind(str(folder / "hook.sock"))
        deaf.listen(0)
        queued.connect(str(folder / "hook.sock"))
        assert submit_two() == [UNCHANGED] * 2
    (folder / "coralq.lua").write_text("not Lua")
    assert submit_two() == [UNCHANGED] * 2


@pytest.mark.parametrize(("minutes", "lines"), [("90", 1), ("90%20or%20call%20me", 0)])
def test_a_hint_is_shown_only_if_it_is_all_numbers(lua, folder, minutes, lines):  # noqa: F811
    script = (ONE_CALL % ("{ time_limit = 600 }", "nil")).replace(
        "slurm = {", "slurm = { log_user = function(...) print(string.format(...)) end,"
    )
    reply = f"coralq1\thint_min={minutes}\thint_runs=40\thint_ran_min=12\n"
    with impostor(folder / "hook.sock", says(reply.encode())):
        *shown, _ = lua(script)
    assert ["--time=90 " in line and "at most 12 min" in line for (line,) in shown] == [True] * lines
