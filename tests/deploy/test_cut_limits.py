"""The ways in which Slurm 24.11 turns `time_min` into a job's limit, and the load on its controller."""

import json
import signal
import time
from contextlib import contextmanager

import pytest

from coralq_deploy.cluster import SCHEDULER_PARAMETERS, wait_for

SOFT_LIMITS = f"{SCHEDULER_PARAMETERS},time_min_as_soft_limit"
SETTINGS = {"mode": "soft-limit", "quantile": 0.75}
DUMPS = ("JOB_INFO", "JOB_USER_INFO", "PRIORITY_FACTORS")


@pytest.fixture(scope="module")
def shared(slurm_site):
    slurm = {"SchedulerParameters": SOFT_LIMITS, "ScronParameters": "enable"}
    with slurm_site("24.11", SETTINGS, settings=slurm) as site:
        site.daemon.teach("nobody", 5, count=200, name="wrap")
        site.usual = dict(site.daemon.settings)
        yield site


@pytest.fixture
def site(shared):
    daemon = shared.daemon
    status = daemon.client.status() if daemon.process.poll() is None else None
    if not status or status.mode != "soft-limit" or status.problems or daemon.settings != shared.usual:
        daemon.settings = dict(shared.usual)
        daemon.restart()
    shared.set_hook()
    daemon.wait_for_mode("soft-limit")
    yield shared
    shared.empty_the_queue()


def limits(slurm, job):
    return slurm.run("squeue", "--noheader", "--array", f"--jobs={job}", "--format=%l").stdout.split()


def release_behind_498_jobs(site, array):
    """Backfill tests 500 jobs by default, so the second task is the last that it starts in its cycle."""
    slurm = site.slurm
    site.set_hook(installed=False)
    blocker = slurm.submit("-n4", "-t45", script="sleep 2690", user="bin")
    slurm.wait_for_state(blocker, "RUNNING")
    wide = "sbatch -Q -n8 -t5 -J wide --priority=1000000 -o /dev/null --wrap true"
    slurm.run("sh", "-c", f"for _ in $(seq 498); do {wide}; done", timeout_s=300)
    slurm.run("scontrol", "release", array)
    return blocker


@contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_array_tasks_keep_their_limit_when_backfill_stops_between_two_of_them(site):
    slurm = site.slurm
    site.daemon.teach("nobody", 5, request_s=2400, name="wrap")
    # Its tasks fit the gap even at their own limit, so they are backfilled with a soft limit or without.
    array = slurm.submit("--hold", "-t40", "--array=1-4", script="sleep 600")
    site.wait_for_mark(array, lambda mark: mark.time_min or mark.skipped)
    with stopped(site.daemon):  # The tasks must be safe without the last defence.
        release_behind_498_jobs(site, array)
        wait_for(lambda: slurm.field(array, "State").split() == ["RUNNING"] * 4, "the tasks", 120)
        found = limits(slurm, array)
        slurm.run("scancel", "--name=wide")
    assert found == ["40:00"] * 4


def test_a_daemon_that_starts_mends_the_arrays_of_the_first_release(site, coralq):
    slurm, daemon = site.slurm, site.daemon
    daemon.stop()
    cut, spared = (slurm.submit("--hold", "-t60", "--array=1-4", script="sleep 600") for _ in range(2))
    for array in (cut, spared):
        mark = "AdminComment=coralq[estimate_s=300 upper_s=600 limit_min=60 time_min=10]"
        slurm.run("scontrol", "update", f"JobId={array}", "TimeMin=10", mark)
    release_behind_498_jobs(site, cut)
    wait_for(lambda: slurm.field(cut, "State").split() == ["RUNNING"] * 4, "the tasks", 120)
    slurm.run("scancel", "--name=wide")
    assert sorted(limits(slurm, cut)) == ["10:00", "10:00", "1:00:00", "1:00:00"]
    assert (
        "has cut the limit"
        in coralq("doctor", "--config", daemon.file, env=slurm.environment, expect=1).stdout
    )

    daemon.start()
    site.wait_for_mark(spared, lambda mark: mark.skipped == "array")
    assert (site.shown(spared, "TimeMin"), limits(slurm, cut)) == ("N/A", ["1:00:00"] * 4)
    assert {site.mark(f"{cut}_{task}").limit_min for task in range(1, 5)} == {60}
    (problem,) = daemon.client.status().problems
    assert f"Restored: jobs {cut}_" in problem


def test_a_running_job_keeps_its_record_through_undo_and_a_requeue(site, coralq):
    slurm, daemon = site.slurm, site.daemon

    def run(command, *options, expect=0):
        return coralq(command, "--config", daemon.file, *options, env=slurm.environment, expect=expect).stdout

    site.leave_a_gap("main")
    job = slurm.submit("-t60", script="sleep 600")
    slurm.wait_for_state(job, "RUNNING")
    assert json.loads(run("undo", "--json"))["running_jobs_with_soft_limits"] == 1
    assert site.mark(job).time_min < 45
    assert f"running: job {job}" in run("doctor")
    daemon.stop()
    slurm.reconfigure(SchedulerParameters=SCHEDULER_PARAMETERS)
    try:
        assert f"After a requeue, Slurm would cut the limit of running job {job}" in run("doctor", expect=1)
        slurm.run("scontrol", "requeue", job)
        slurm.wait_for_state(job, "PENDING")
        slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")
        slurm.wait_for_state(job, "RUNNING")
        assert limits(slurm, job) != ["1:00:00"]
        assert json.loads(run("undo", "--json"))["restored_limits"] == 1
        assert limits(slurm, job) == ["1:00:00"]
        slurm.run("scontrol", "requeuehold", job)
        slurm.wait_for_state(job, "REQUEUE_HOLD", "PENDING")
        run("undo")
        assert (site.mark(job), site.shown(job, "TimeMin")) == (None, "N/A")
    finally:
        slurm.reconfigure(SchedulerParameters=SOFT_LIMITS)


def test_jobs_that_refuse_updates_are_no_problem_of_the_sites(site, coralq):
    slurm, daemon = site.slurm, site.daemon
    (slurm.work / "table").write_text("#SCRON -t 60\n0 0 1 1 * true\n")
    slurm.run("scrontab", "table", user="nobody")
    cron = int(slurm.run("squeue", "--noheader", "--format=%i").stdout)
    job = slurm.submit("--hold", "-t60")
    site.wait_for_mark(job, lambda mark: mark.time_min)
    wait_for(lambda: daemon.logged("updates_refused"), "the refusal")
    assert site.mark(cron) is None
    coralq("doctor", "--config", daemon.file, env=slurm.environment)
    slurm.run("scontrol", "update", "PartitionName=main", "State=INACTIVE")
    try:
        daemon.stop()
    finally:
        slurm.run("scontrol", "update", "PartitionName=main", "State=UP")
    assert (site.shown(job, "TimeMin"), site.mark(job).time_min) == ("N/A", None)
    assert not daemon.logged("soft_limits_left")


def test_without_comments_a_user_can_still_lower_their_limit(site):
    slurm = site.slurm
    site.daemon.restart(admin_comment=False).teach("games", 1200, name="wrap")
    job = slurm.submit("--hold", "-t60", user="games")
    wait_for(
        lambda: site.shown(job, "TimeMin") > "00:05:00" and site.shown(job, "TimeMin") != "N/A", "a limit"
    )
    lower = ("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    wait_for(lambda: slurm.run(*lower, user="games", check=False).returncode == 0, "the update")
    assert (limits(slurm, job), slurm.field(job, "admin_comment")) == (["5:00"], "(null)")


@pytest.mark.parametrize("mode", ["soft-limit", "priority"])
def test_the_controller_gets_no_more_than_the_budget(site, coralq, mode):
    slurm, daemon, interval_s, most_updates = site.slurm, site.daemon, 3, 8
    daemon.restart(mode=mode, follow={"interval": f"{interval_s}s", "updates_per_pass": most_updates})
    site.set_hook(installed=mode == "soft-limit")  # In priority mode it would do the follower's work.
    site.leave_a_gap("main")

    @contextmanager
    def within_the_budget():
        began, before = time.monotonic(), (site.calls(*DUMPS), site.calls("UPDATE_JOB"))
        yield
        dumps, updates = site.calls(*DUMPS) - before[0], site.calls("UPDATE_JOB") - before[1]
        intervals = (time.monotonic() - began) // interval_s + 1
        assert 0 < dumps <= 4 * intervals
        assert most_updates < updates <= most_updates * intervals

    with within_the_budget():
        for job in [slurm.submit("-n8", "-t60") for _ in range(12)]:
            site.wait_for_mark(job, lambda mark: mark.time_min or mark.factor)
    daemon.stop(signal.SIGKILL)
    with within_the_budget():
        coralq("undo", "--config", daemon.file, env=slurm.environment)
    assert "coralq" not in slurm.run("squeue", "-htPD", "--Format=admin_comment").stdout
