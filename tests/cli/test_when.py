import json
import subprocess
import sys

import pandas as pd
import pytest

from coralq_backfill_sim import replay
from coralq_cli.sbatch_flags import flags_of_script, ignored, job_fields
from coralq_common.errors import CoralQError
from coralq_workloads import synthetic_log
from daemon_fixtures import Daemon, folder  # noqa: F401


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"time": "1:30"}, {"request_s": 120, "cpus": 1, "nodes": 1}),
        (
            {"ntasks": "8", "cpus-per-task": "2", "mem-per-cpu": "1g"},
            {"cpus": 16, "nodes": 0, "memory_mib": 16384},
        ),
        ({"nodes": "2-4", "ntasks-per-node": "3", "mem": "500"}, {"cpus": 6, "nodes": 2, "memory_mib": 1000}),
        ({"nodes": "2", "gres": "scratch:5,gpu:a100:4"}, {"gpus": 8, "gpu_type": "a100"}),
        ({"gres": "gpu"}, {"gpus": 1, "gpu_type": ""}),
        ({"gpus": "2", "cpus-per-gpu": "6", "mem-per-gpu": "2G"}, {"cpus": 12, "memory_mib": 4096}),
        ({"ntasks": "3", "gpus-per-task": "v100:1"}, {"gpus": 3, "gpu_type": "v100"}),
    ],
)
def test_sbatchs_flags_become_totals(flags, expected):
    assert job_fields(flags).items() >= expected.items()


@pytest.mark.parametrize("flags", [{"nodes": "0"}, {"ntasks": "two"}, {"mem": "4 gigs"}, {"gpus": "-1"}])
def test_a_bad_flag_is_named(flags):
    with pytest.raises(CoralQError, match=f"--{next(iter(flags))}"):
        job_fields(flags)


def test_a_script_is_read_as_saved_on_windows(tmp_path):
    text = "#!/bin/sh\n#SBATCH -t 2:00:00 -p gpu # Note\n#SBATCH --exclusive\nsrun x\n#SBATCH -n 9\n"
    (tmp_path / "a.sh").write_text(text, "utf-8-sig", newline="\r\n")
    flags = flags_of_script(tmp_path / "a.sh")
    assert job_fields(flags).items() >= {"request_s": 7200, "queue": "gpu", "name": "a.sh", "cpus": 1}.items()
    assert ignored(flags) == ["--exclusive"]


def test_with_no_daemon_it_says_so_and_has_loaded_nothing_heavy(tmp_path):
    command = ["-X", "importtime", "-m", "coralq_cli", "when", "-t", "5", "--server", f"unix:{tmp_path}/none"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 2 and "No daemon answers" in done.stderr
    loaded = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "grpc" in loaded and not loaded & {"numpy", "numba", "pandas", "xgboost"}


def test_with_no_forecast_it_says_why(coralq, folder):  # noqa: F811
    with Daemon(folder) as daemon:
        for arguments in ([], ["-t", "5"]):
            complaint = coralq("when", *arguments, "--server", daemon.address, expect=2).stderr
            assert "no forecast" in complaint and 'scheduler = "slurm"' in complaint


def test_evaluate_scores_waits_and_writes_the_forecasts(coralq, tmp_path):
    log = synthetic_log(300, processors=32)
    columns = ["job_id", "user", "submit_s", "wait_s", "runtime_s", "request_s", "processors"]
    log.jobs.assign(wait_s=replay(log, "easy").wait_s)[columns].to_csv(tmp_path / "log.csv", index=False)
    done = coralq("evaluate", tmp_path / "log.csv", "--waits", "--forecasts", tmp_path / "out.csv", "--json")
    table, waits = pd.read_csv(tmp_path / "out.csv"), json.loads(done.stdout)["waits"]
    assert table["job_id"].tolist() == list(map(int, log.jobs["job_id"][150:]))
    assert waits["forecast"]["upper_coverage"] == (table["wait_s"] <= table["upper_s"]).mean()
    assert "--waits" in coralq("evaluate", tmp_path / "log.csv", "--forecasts", "x.csv", expect=2).stderr
