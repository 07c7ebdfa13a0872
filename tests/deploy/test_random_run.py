"""Seeded random use of Slurm 24.11, whose backfill stops early, beside a daemon that is killed at times.

For more and longer runs, set CORALQ_RANDOM_SEEDS (such as "1 2 3") and CORALQ_RANDOM_STEPS.
"""

import json
import os
import random
import signal
import time
from collections import Counter

import pytest

from coralq_daemon.scheduler.records import Records
from coralq_deploy.cluster import wait_for
from coralq_slurm import Jobs

SEEDS = os.environ.get("CORALQ_RANDOM_SEEDS", "0").split()
STEPS = int(os.environ.get("CORALQ_RANDOM_STEPS", 160))
BACKFILL = "bf_interval=1,bf_resolution=10,bf_max_job_test=8,bf_max_job_start=1,time_min_as_soft_limit"
SETTINGS = [("soft-limit", True), ("soft-limit", False), ("priority", False), ("priority", True)]


class Users:
    """What people do, and the limit that each job must then have. An array goes by its own id."""

    def __init__(self, slurm, seed):
        self.slurm, self.random = slurm, random.Random(seed)
        self.limits, self.own_time_min, self.states = {}, {}, {}

    def act(self):
        actions = {self.submit: 8, self.hold: 1, self.release: 3, self.requeue: 2, self.change_limit: 3}
        self.random.choices(list(actions), list(actions.values()))[0]()

    def submit(self):
        draw = self.random
        kind = draw.choice(["plain", "plain", "array", "array", "dependent", "held", "own time_min"])
        minutes = draw.choice([20, 30] if kind in ("array", "own time_min") else [20, 60, 90])
        options = {
            "array": [f"--array=1-{draw.randint(2, 3)}", *draw.choice([[], ["--hold"]])],
            "dependent": [f"--dependency=afterany:{draw.choice([1, *self.limits])}"],
            "held": ["--hold"],
            "own time_min": ["--time-min=15"],
        }.get(kind, [])
        job = self.slurm.submit(f"-t{minutes}", *options, script=f"sleep {draw.randint(1, 4)}")
        self.limits[job], self.own_time_min[job] = minutes, 15 if kind == "own time_min" else None

    def hold(self):
        self._control("uhold", self._pick("PENDING"))

    def release(self):
        self._control("release", self._pick("held"))

    def requeue(self):
        job = self._pick("RUNNING")
        if self._control("requeue", job):
            self._control("update", f"JobId={job}", "StartTime=now")

    def change_limit(self):
        job, minutes = self._pick("PENDING", "RUNNING", arrays=False), self.random.choice([16, 25, 70, 100])
        user = "nobody" if minutes < self.limits.get(job, 0) else None
        if self._control("update", f"JobId={job}", f"TimeLimit={minutes}", user=user):
            self.limits[job] = minutes

    def look(self):
        """Jobs that have ended stay listed, with the limit under which they ran."""
        layout = "--Format=ArrayJobID:|,ArrayTaskID:|,State:|,TimeLimit:|,PriorityLong:|"
        rows = self.slurm.run("squeue", "-h", "--states=all", "--user=nobody", layout).stdout.split()
        self.states = {}
        for job, task, state, limit, priority, _ in (row.split("|") for row in rows):
            *hours, minutes, _ = map(int, limit.split(":"))
            assert 60 * sum(hours) + minutes == self.limits[int(job)], f"job {job}, task {task}, is {state}"
            self.states[int(job), task] = "held" if priority == "0" else state

    def _pick(self, *states, arrays=True):
        place = self.random.random()  # One draw, so that the seed gives the same actions whatever Slurm did.
        jobs = [
            j for (j, task), state in self.states.items() if state in states and (arrays or task == "N/A")
        ]
        return sorted(jobs)[int(place * len(jobs))] if jobs else 0

    def _control(self, *words, user=None):
        is_named = not {0, "JobId=0"} & set(words)
        return is_named and self.slurm.run("scontrol", *words, user=user, check=False).returncode == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_runs_below_its_limit_and_undo_leaves_nothing(slurm_site, coralq, seed):
    slurm_settings = {"SchedulerParameters": BACKFILL}
    with slurm_site("24.11", {"mode": "soft-limit"}, settings=slurm_settings, cpus=16) as site:
        slurm, daemon, users = site.slurm, site.daemon, Users(site.slurm, int(seed))
        daemon.wait_for_mode("soft-limit").teach("nobody", 5, count=200, name="wrap")
        slurm.wait_for_state(slurm.submit("-n4", "-t45", script="sleep 2690", user="bin"), "RUNNING")
        slurm.submit("-n16", "-t5", "--priority=100000000", user=None)  # Now only backfill starts jobs.
        lives = [SETTINGS[0], *users.random.sample(SETTINGS, len(SETTINGS))]
        for number, (mode, admin_comment) in enumerate(lives):
            if number:
                daemon.start(mode=mode, admin_comment=admin_comment)
            steps = STEPS // len(lives)
            killed_at = users.random.randrange(steps * 2 // 3, steps)
            for step in range(steps):
                users.act()
                if step == killed_at:
                    daemon.stop(signal.SIGKILL)
                time.sleep(0.25)
                users.look()
            assert not daemon.logged("limit_restored")

        slurm.run("scontrol", "update", "PartitionName=main", "State=DOWN")
        wait_for(lambda: users.look() or not {"RUNNING", "COMPLETING"} & {*users.states.values()}, "the ends")
        undone = json.loads(coralq("undo", "--config", daemon.file, "--json", env=slurm.environment).stdout)
        users.look()
        jobs = Jobs.parse(slurm.run("squeue", "--json", "--states=all", "--user=nobody").stdout).values()
        waiting, records = (
            [job for job in jobs if job.state == "PENDING"],
            Records(slurm.folder / "coralq-state"),
        )
        for job in waiting:
            expected = (None, None, users.own_time_min[job.array_id or job.id])
            assert (job.admin_comment, records.mark_of(job), job.time_limit_min) == expected, job.id
            # sprio shows a factor only once the job is eligible.
            slurm.run("scontrol", "update", f"JobId={job.id}", "Dependency=", "StartTime=now", check=False)
            slurm.run("scontrol", "release", job.id, check=False)
        assert {site.site_factor(job.id) for job in waiting} == {0}

        ran = [job for job in jobs if job.state == "COMPLETED"]
        tried = Counter(
            with_soft_limit=sum(bool(job.time_limit_min and job.time_limit_min != 15) for job in ran),
            array_tasks=sum(bool(job.array_id) for job in ran),
            requeued=sum(bool(job.requeue_count) for job in jobs),
            undone=undone["undone_jobs"],
        )
        print(f"Seed {seed}: {len(users.limits)} submissions, {len(ran)} jobs ran, {dict(tried)}")
        assert min(tried.values()) > 0, "the run tried too little"
