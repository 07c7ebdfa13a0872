"""Soft limits on Slurm 24.11."""

import signal
import time

import pytest

from coralq_deploy.cluster import SCHEDULER_PARAMETERS, wait_for
from coralq_proto import Job


@pytest.fixture(scope="module")
def site(slurm_site):
    covered = ["main", "kinds", "serviced", "cut"]
    daemon = {"mode": "soft-limit", "partitions": covered, "quantile": 0.75}
    slurm = {"SchedulerParameters": f"{SCHEDULER_PARAMETERS},time_min_as_soft_limit"}
    partitions = dict.fromkeys([*covered, "control"], "MaxTime=2:00:00")
    with slurm_site("24.11", daemon, settings=slurm, partitions=partitions) as site:
        site.daemon.wait_for_mode("soft-limit").teach("nobody", 5, count=200, name="wrap")
        yield site


@pytest.fixture(scope="module")
def twins(site):
    """The same job of an hour in a partition without soft limits, and in one with them.

    It runs for 95 s, because Slurm kills a job up to 30 s after its limit. Other tests fill that time.
    """
    jobs = []
    for partition in ("control", "main"):
        site.leave_a_gap(partition)
        jobs.append(site.slurm.submit("-t60", "-p", partition, script="sleep 95"))
    return jobs


def waiting(site, *options):
    return site.slurm.submit("--begin=now+1hour", *options)


def test_a_job_is_backfilled_only_because_of_its_estimate(site, twins):
    control, job = twins
    site.slurm.wait_for_state(job, "RUNNING")
    assert site.mark(job).time_min == 1
    assert (site.shown(job, "Scheduler"), site.shown(job, "TimeLimit")) == ("Backfill", "01:00:00")
    assert (site.slurm.field(control, "State"), site.shown(control, "TimeMin")) == ("PENDING", "N/A")


def test_jobs_that_a_soft_limit_could_harm_get_none(site):
    kinds = {
        "own-time-min": ["-t60", "--time-min=30"],
        "no-limit": [],
        "above-max-time": ["-t121"],
        "prefer": ["-t60", "--prefer=fast"],
        "deadline": ["-t60", "--deadline=now+3hours"],
        "array": ["-t60", "--array=1-9:2"],
        "heterogeneous": ["-t60", ":", "-t60", "-pserviced"],
    }
    jobs = {reason: waiting(site, "-pkinds", *options) for reason, options in kinds.items()}
    jobs["heterogeneous"] = f"{jobs['heterogeneous']}+1"
    for reason, job in jobs.items():
        assert site.wait_for_mark(job, lambda mark: mark.skipped).skipped == reason
        assert site.shown(job, "TimeMin") == ("00:30:00" if reason == "own-time-min" else "N/A")
    job = waiting(site, "-pkinds", "-t120")
    site.wait_for_mark(job, lambda mark: mark.time_min)
    wait_for(lambda: site.shown(job, "TimeMin") != "N/A", "the soft limit")


def test_a_new_reservation_withdraws_the_soft_limits_that_could_reach_it(site):
    near, elsewhere = waiting(site, "-t60", "-pserviced"), waiting(site, "-t60", "-pkinds")
    site.wait_for_mark(near, lambda mark: mark.time_min)
    options = ("StartTime=now+90minutes", "Duration=60", "Users=root", "Flags=maint", "Nodes=n3")
    site.slurm.run("scontrol", "create", "reservation", *options)
    site.wait_for_mark(near, lambda mark: mark.skipped == "reservation")
    assert site.shown(near, "TimeMin") == "N/A"
    assert site.wait_for_mark(elsewhere, lambda mark: mark.time_min)


def test_a_user_can_still_lower_their_limit(site):
    site.daemon.teach("games", 1200, name="wrap")
    job = site.slurm.submit("--hold", "-t60", "-pkinds", user="games")
    assert site.wait_for_mark(job, lambda mark: mark.time_min).time_min > 5
    site.slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=5", user="games")
    site.wait_for_mark(job, lambda mark: mark.limit_min == 5)
    assert site.shown(job, "TimeLimit") == "00:05:00"


def test_without_accounting_it_learns_from_the_queue(site):
    site.slurm.submit("-t7", "-pkinds", script="exit 1", user="man")
    job = Job(user="man", request_s=420, processors=1)
    assert wait_for(lambda: site.daemon.client.estimate(job).similar_jobs, "the job's end") == 1


def test_the_job_outlives_its_estimate_and_completes(site, twins):
    control, job = twins
    site.slurm.wait_for_state(job, "COMPLETED", "TIMEOUT", "FAILED", timeout_s=180)
    assert (site.slurm.field(job, "State"), site.shown(job, "TimeMin")) == ("COMPLETED", "00:01:00")
    assert site.shown(job, "RunTime") >= "00:01:35"
    assert site.slurm.field(control, "State") == "PENDING"


def test_soft_limits_leave_with_the_daemon(site, coralq):
    site.daemon.teach("nobody", 5, name="wrap")
    job = waiting(site, "-t60", "-pkinds")
    for how in (signal.SIGTERM, signal.SIGKILL):
        site.wait_for_mark(job, lambda mark: mark.time_min)
        site.daemon.stop(how)
        if how == signal.SIGKILL:  # As the systemd unit does.
            coralq("undo", "--only-soft-limits", "--server", site.daemon.address, env=site.slurm.environment)
        assert site.shown(job, "TimeMin") == "N/A"
        site.daemon.start()


def test_when_the_site_drops_the_option_soft_limits_go_and_a_cut_limit_comes_back(site, coralq):
    slurm, daemon = site.slurm, site.daemon
    daemon.teach("lp", 5, count=200, name="wrap")
    site.leave_a_gap("cut")
    starting = slurm.submit("--hold", "-t60", "-pcut", script="sleep 600", user="lp")
    pending = waiting(site, "-t60", "-pkinds")
    for job in (starting, pending):
        site.wait_for_mark(job, lambda mark: mark.time_min)

    # The worst case: a job starts between the change and the daemon's next look.
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        slurm.reconfigure(SchedulerParameters=SCHEDULER_PARAMETERS)
        slurm.run("scontrol", "release", starting)
        slurm.wait_for_state(starting, "RUNNING")
        assert slurm.field(starting, "TimeLimit") != "1:00:00"
        doctor = coralq("doctor", "--config", daemon.file, env=slurm.environment, expect=1)
        assert "coralq undo" in doctor.stdout
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: slurm.field(starting, "TimeLimit") == "1:00:00", "the limit to come back")
    wait_for(lambda: site.shown(pending, "TimeMin") == "N/A", "the withdrawal")
    assert "time_min_as_soft_limit" in daemon.client.status().problems[0]
    late = waiting(site, "-t60", "-pkinds")
    time.sleep(2)
    assert site.shown(late, "TimeMin") == "N/A"
