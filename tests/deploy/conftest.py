import re
from contextlib import contextmanager

import pytest

from coralq_daemon.scheduler.marks import Mark
from coralq_deploy.cluster import wait_for
from coralq_deploy.install import write_files
from daemon_fixtures import Daemon
from slurm_fixtures import private_slurm


class Site:
    """A private Slurm with CoralQ's hook, and a daemon that follows it."""

    def __init__(self, slurm, daemon):
        self.slurm, self.daemon = slurm, daemon

    def set_hook(self, installed=True, **options):
        """The default deadline is generous, so that a busy test machine does not look like a hung daemon."""
        options = {"deadline_s": 2, "retry_after_s": 0, **options}
        self.slurm.script_to_rewrite().unlink()
        write_files(self.slurm.folder, run_folder=self.slurm.folder)
        module = self.slurm.folder / "coralq.lua"
        lines = "".join(f"coralq.{name} = {value}\n" for name, value in options.items())
        module.write_text(
            module.read_text().replace("return coralq\n", f"{lines}return coralq\n") * installed
        )
        self.slurm.reconfigure()

    def leave_a_gap(self, partition):
        """Half the node is free for 45 minutes, until a job that needs all of it starts."""
        blocker = self.slurm.submit(
            "-n4", "-t45", "--time-min=45", "-p", partition, script="sleep 2690", user="bin"
        )
        self.slurm.wait_for_state(blocker, "RUNNING")
        self.slurm.submit("-n8", "-t5", "--time-min=5", "-p", partition, user="bin")

    def mark(self, job):
        return Mark.read(self.slurm.field(job, "admin_comment"))

    def wait_for_mark(self, job, condition=bool):
        return wait_for(lambda: (mark := self.mark(job)) and condition(mark) and mark, f"job {job}'s mark")

    def site_factor(self, job):
        def shown():
            return re.search(rf"^{job} (\d+)", self.slurm.run("sprio", "--format=%i %S").stdout, re.MULTILINE)

        return int(wait_for(shown, f"sprio to show job {job}")[1])

    def calls(self, *kinds):
        """How many calls of these kinds the controller has had, by its own count."""
        counts = dict(re.findall(r"REQUEST_(\w+) .* count:(\d+)", self.slurm.run("sdiag").stdout))
        return sum(int(counts.get(kind, 0)) for kind in kinds)

    def empty_the_queue(self):
        for partition in self.slurm.run("sinfo", "--noheader", "--format=%R").stdout.split():
            self.slurm.run("scancel", "--cron" if self.slurm.version != "22.05" else "-Q", "-p", partition)
        wait_for(lambda: not self.slurm.run("squeue", "--noheader").stdout, "an empty queue")

    def shown(self, job, key):
        """A field of `scontrol show job`, for jobs with plain names."""
        words = self.slurm.run("scontrol", "show", "job", job).stdout.split()
        return next(word.partition("=")[2] for word in words if word.startswith(f"{key}="))


@pytest.fixture(scope="session")
def slurm_site():
    @contextmanager
    def start(version, daemon_settings, **options):
        with private_slurm(version, hooks=True, **options) as slurm:
            follow = {"interval": "1s", "catch_up": "1h"}
            with Daemon(
                slurm.folder, slurm.environment, scheduler="slurm", follow=follow, **daemon_settings
            ) as daemon:
                site = Site(slurm, daemon)
                site.set_hook()
                yield site

    return start
