"""`coralq deploy`, and the one-command cluster."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from coralq_deploy.cluster import why_unavailable
from slurm_fixtures import require

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("scheduler", ["slurm", "pbs"])
def test_every_blank_is_filled_and_the_unit_is_hardened(coralq, tmp_path, scheduler):
    written = json.loads(coralq("deploy", tmp_path, "--scheduler", scheduler, "--json").stdout)["written"]
    for file in written:
        assert not re.search("@[A-Z_]+@", Path(file).read_text())
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = tmp_path / "coralq.service"
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "coralq" in verified.stderr) == (0, False), verified.stderr
    exposure = ["systemd-analyze", "security", "--offline=true", "--threshold=30", unit]
    assert subprocess.run(exposure, capture_output=True).returncode == 0


def test_kept_settings_for_another_scheduler_are_pointed_out(coralq, tmp_path):
    (tmp_path / "coralq.toml").write_text('scheduler = "pbs"')
    assert 'lacks scheduler = "slurm"' in coralq("deploy", tmp_path).stderr


def test_a_sites_own_files_are_kept(coralq, tmp_path):
    own = ["coralq.toml", "job_submit.lua"]
    for name in [*own, "coralq.lua"]:
        (tmp_path / name).write_text("mine")
    assert "coralq.toml: this is not TOML" in coralq("deploy", tmp_path).stderr
    assert sorted(file.name for file in tmp_path.iterdir() if file.read_text() == "mine") == own
    assert "without spaces" in coralq("deploy", tmp_path / 'a"b', expect=2).stderr


def test_the_schedulers_user_can_read_the_files_whatever_the_umask(coralq, tmp_path):
    coralq("deploy", tmp_path / "etc/coralq", umask=0o077)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o644, 0o755}
    assert coralq("deploy", tmp_path / "etc/coralq").stderr == ""


def test_doctor_for_a_user_who_may_not_see_the_state(tmp_path):
    (tmp_path / "site.toml").write_text(f'state = "closed/state"\nlisten = "unix:{tmp_path}/none"')
    (tmp_path / "closed").mkdir(mode=0)
    plain_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [*plain_user, sys.executable, "-m", "coralq_cli", "doctor", "--config", tmp_path / "site.toml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "FAIL  daemon" in done.stdout) == (1, "", True)


def test_doctor_without_slurm_or_a_daemon(coralq, tmp_path):
    (tmp_path / "site.toml").write_text(f'scheduler = "slurm"\nlisten = "unix:{tmp_path}/none"')
    done = coralq(
        "doctor", "--config", tmp_path / "site.toml", "--json", expect=1, env={"PATH": str(tmp_path)}
    )
    failures = [check for check in json.loads(done.stdout)["checks"] if check["status"] == "fail"]
    assert [check["name"] for check in failures] == ["daemon", "commands"]


def test_one_command_gives_a_cluster_with_coralq():
    require(why_unavailable())
    script = "sbatch -H -t5 --wrap true && sleep 4 && squeue -h -O admin_comment:80 && coralq status && pwd"
    command = [sys.executable, ROOT / "deploy/private_slurm.py", "bash", "-c", script]
    output = subprocess.check_output(command, text=True, timeout=300)
    assert "coralq[estimate_s=" in output
    assert "Mode: advisory" in output
    assert not Path(output.splitlines()[-1]).exists()


def test_the_folder_may_be_named_through_one_that_is_missing(coralq, tmp_path):
    coralq("deploy", tmp_path / "new/../etc")
    assert (tmp_path / "etc/coralq.toml").is_file()
