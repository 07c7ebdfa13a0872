"""The unit under a real systemd, as a SlurmUser who is not root, beside Slurm 24.11. It follows the guide."""

import pwd
import sys
from types import SimpleNamespace

from coralq_daemon.scheduler.marks import Mark
from coralq_deploy.cluster import SCHEDULER_PARAMETERS, wait_for
from coralq_proto import Client
from daemon_fixtures import Daemon
from slurm_fixtures import private_slurm
from systemd_fixtures import Systemd

CORALQ = (sys.executable, "-m", "coralq_cli")


def test_the_unit_serves_as_slurmuser_and_no_soft_limit_outlives_the_daemon():
    settings = {"SlurmUser": "slurm", "SchedulerParameters": f"{SCHEDULER_PARAMETERS},time_min_as_soft_limit"}
    with private_slurm("24.11", settings=settings) as slurm, Systemd(slurm).booted() as systemd:

        def has_soft_limit():
            return "TimeMin=N/A" not in slurm.run("scontrol", "show", "job", job).stdout

        def configure(*edits):
            systemd.run(
                "sed", "--in-place", *(f"--expression={edit}" for edit in edits), "/etc/coralq/coralq.toml"
            )

        systemd.run(*CORALQ, "deploy", "/etc/coralq", "--login-address", "127.0.0.1:0")
        configure('s/^mode = .*/mode = "soft-limit"/', 's/^#interval = .*/interval = "1s"/')
        systemd.run("systemctl", "enable", "--now", "/etc/coralq/coralq.service")
        facts = systemd.run("cat", f"/proc/{systemd.show('MainPID')}/status")
        user_id = pwd.getpwnam("slurm").pw_uid
        assert all(fact in facts for fact in (f"Uid:\t{user_id}\t", "Seccomp:\t2", f"CapBnd:\t{'0' * 16}"))

        # No wait is needed: the unit is started only once the daemon serves.
        with Client(f"unix:{systemd.run_folder}/coralq/coralq.sock", timeout_s=30) as client:
            Daemon.teach(SimpleNamespace(client=client), "nobody", 5, count=200, name="wrap")
        job = slurm.submit("--hold", "-t60")
        wait_for(has_soft_limit, "the soft limit")
        assert "serves" in systemd.run(*CORALQ, "doctor")
        systemd.run("systemctl", "reload", "coralq")
        wait_for(lambda: "model_loaded" in systemd.logs(), "the reload")

        # The first crash leaves the mark in the comment, and the second in the state folder.
        configure("s/^#admin_comment.*/admin_comment = false/")
        for restarts in (1, 2):
            wait_for(has_soft_limit, "the soft limit", 180)
            systemd.run("kill", "-KILL", systemd.show("MainPID"))
            wait_for(lambda: systemd.show("SubState") == "auto-restart", "the crash to be handled", 180)
            assert not has_soft_limit()
            wait_for(lambda: systemd.show("SubState") == "running", "the restart", 180)
            assert systemd.show("NRestarts") == str(restarts)

        wait_for(has_soft_limit, "the soft limit")
        assert Mark.read(slurm.field(job, "admin_comment")) is None
        systemd.run("systemctl", "stop", "coralq")
        assert (has_soft_limit(), systemd.show("Result")) == (False, "success"), systemd.logs()
        systemd.run("systemctl", "disable", "coralq")
        systemd.run(*CORALQ, "undo")
        owners = systemd.run("find", "/var/lib/coralq", "-printf", "%u\n")
        assert set(owners.split()) == {"slurm"}
