"""coralq.lua in plain Lua, with a table for the job."""

import shutil
import socket
import subprocess

import pytest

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
UNCHANGED = ["0", "60", "4294967294", "10", "ours"]


@pytest.fixture(params=["lua5.1", "lua5.4"])
def submit_two(request, folder):  # noqa: F811
    require(None if shutil.which(request.param) else f"{request.param} is not installed")
    write_files(folder, run_folder=folder)

    def run():
        output = subprocess.check_output([request.param, "-", folder], input=SCRIPT, text=True, timeout=4)
        return [line.split("\t") for line in output.splitlines()]

    return run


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
