"""CoralQ beside Slurm 22.05 with slurmdbd."""

import json
import signal
import sqlite3
import time
from contextlib import closing
from urllib.parse import unquote

import pytest

from coralq_deploy.cluster import wait_for
from coralq_deploy.install import write_files
from coralq_proto import Job
from coralq_workloads.readers.parsed import SACCT_FIELDS
from daemon_fixtures import GARBAGE, Daemon, folder, impostor, says  # noqa: F401
from slurm_fixtures import private_slurm

PRIORITY = {"mode": "priority", "partitions": ["main"], "admin_comment": True}


@pytest.fixture(scope="module")
def shared(slurm_site):
    partitions = dict.fromkeys(["main", "advised"], "MaxTime=1-0")
    gpus = {"GresTypes": "gpu", "AccountingStorageTRES": "gres/gpu,gres/gpu:a100"}
    with slurm_site("22.05", PRIORITY, partitions=partitions, settings=gpus) as site:
        yield site


@pytest.fixture
def site(shared):
    """In priority mode on `main`, with the hook, and with an empty queue."""
    daemon = shared.daemon
    is_changed = not daemon.settings.items() >= PRIORITY.items()
    if daemon.process.poll() is not None or daemon.client.status().mode != "priority" or is_changed:
        daemon.restart(**PRIORITY)
    shared.set_hook()
    daemon.wait_for_mode("priority")
    yield shared
    shared.empty_the_queue()


def block(slurm, partition="main"):
    job = slurm.submit("-n8", "-t600", "-p", partition, script="sleep 600", user="bin")
    slurm.wait_for_state(job, "RUNNING")
    return job


def learned(daemon, user, request_s):
    return daemon.client.estimate(Job(user=user, request_s=request_s, processors=1)).similar_jobs


def run_short_jobs(slurm, user, minutes, count=6):
    jobs = [slurm.submit(f"-t{minutes}", user=user) for _ in range(count)]
    for job in jobs:
        slurm.wait_for_state(job, "COMPLETED")
    return jobs


def race(site, partition):
    """Queue the same request for a user with long jobs, then for one with short jobs. Who starts first?"""
    slurm, starts = site.slurm, site.slurm.work / f"starts-{time.time()}"
    site.daemon.teach("games", 3000, name="wrap")
    blocker = block(slurm, partition)
    boosted = site.daemon.settings["mode"] == "priority" and partition == "main"
    for user in ("games", "nobody"):
        job = slurm.submit(
            "-t60", "--exclusive", "-p", partition, script=f"umask 0; id -un >> {starts}", user=user
        )
        site.wait_for_mark(job, lambda mark: bool(mark.factor) == boosted)
    slurm.run("scancel", blocker)
    return wait_for(lambda: starts.exists() and starts.read_text().split(), "a start")[0]


def test_a_history_of_short_jobs_moves_a_job_ahead_in_priority_mode_only(site):
    run_short_jobs(site.slurm, "nobody", 60, count=8)
    wait_for(lambda: learned(site.daemon, "nobody", 3600) == 8, "the follower to learn")
    assert race(site, "main") == "nobody"
    assert race(site, "advised") == "games"
    site.set_hook(installed=False)
    assert race(site, "main") == "nobody"
    site.set_hook()
    site.daemon.restart(mode="advisory", partitions=[]).wait_for_mode("advisory")
    assert race(site, "main") == "games"


def test_undo_restores_what_the_site_had_set(site, coralq):
    slurm = site.slurm
    block(slurm)
    hooked = slurm.submit("-t60", "--array=1-3")
    held = slurm.submit("-t60", "--hold")
    assert site.mark(hooked).factor == site.site_factor(hooked) > 0

    site.set_hook(installed=False)
    followed = slurm.submit("-t60", "--hold", "-J", "x\nJobState=FAKE|$(id)")
    site.wait_for_mark(followed)
    slurm.run("scontrol", "update", f"JobId={followed}", "SiteFactor=7", "AdminComment=ours")
    slurm.run("scontrol", "release", followed)
    mark = site.wait_for_mark(followed, lambda mark: mark.factor)
    assert site.site_factor(followed) == 7 + mark.factor
    assert slurm.field(followed, "admin_comment") == f"ours {mark}"

    result = json.loads(
        coralq("undo", "--server", site.daemon.address, "--json", env=slurm.environment).stdout
    )
    assert (result["undone_jobs"], result["failed_jobs"], result["daemon_paused"]) == (3, 0, True)
    site.set_hook()
    late = slurm.submit("-t60")
    slurm.run("scontrol", "release", held)
    time.sleep(3)
    assert [site.site_factor(job) for job in (hooked, held, followed)] == [0, 0, 7]
    assert (site.mark(hooked), site.mark(late), slurm.field(followed, "admin_comment")) == (
        None,
        None,
        "ours",
    )


def test_undo_in_an_inactive_partition_keeps_the_marks_of_the_factors_that_stay(site, coralq):
    slurm, undo = site.slurm, ("undo", "--server", site.daemon.address)
    block(slurm)
    job = slurm.submit("-t60")
    slurm.run("scontrol", "update", "PartitionName=main", "State=INACTIVE")
    try:
        assert "INACTIVE" in coralq(*undo, env=slurm.environment, expect=2).stderr
        assert site.mark(job).factor
    finally:
        slurm.run("scontrol", "update", "PartitionName=main", "State=UP")
    coralq(*undo, env=slurm.environment)
    assert (site.mark(job), site.site_factor(job)) == (None, 0)


def test_the_sites_factor_survives_a_priority_that_an_administrator_set(site, coralq):
    slurm = site.slurm
    block(slurm)
    hooked = slurm.submit("-t60")
    site.set_hook(installed=False)
    followed = slurm.submit("-t60", "--begin=now+1hour")
    slurm.run("scontrol", "update", f"JobId={followed}", "SiteFactor=7", "Priority=500", "StartTime=now")
    slurm.run("scontrol", "update", f"JobId={hooked}", "Priority=500")
    for _ in range(2):  # Two passes see it.
        site.wait_for_mark(slurm.submit("-t60"), lambda mark: mark.factor)
    coralq("undo", "--server", site.daemon.address, env=slurm.environment)
    for job in (followed, hooked):
        slurm.run("scontrol", "hold", job)
        slurm.run("scontrol", "release", job)
    assert (site.site_factor(followed), site.site_factor(hooked)) == (7, 0)


def test_admin_comment_can_be_left_to_jobstats(site, coralq):
    slurm, daemon = site.slurm, site.daemon

    def doctor():
        return coralq("doctor", "--config", daemon.file, env=slurm.environment).stdout

    blocker, earlier = block(slurm), slurm.submit("-t60")
    slurm.run("scontrol", "update", f"JobId={blocker}", "AdminComment=JS1:Short")
    assert "Set admin_comment = false" in doctor()
    daemon.restart(admin_comment=False)
    jobs = [earlier, slurm.submit("-t60"), array := slurm.submit("-t60", "--array=1-3")]
    wait_for(lambda: all(map(site.site_factor, jobs)) and not site.mark(earlier), "the factors")
    assert slurm.run("squeue", "-htPD", "--Format=admin_comment").stdout.split() == ["(null)"] * 2
    assert "admin_comment" not in doctor()

    daemon.stop(signal.SIGKILL)
    slurm.run("scontrol", "update", f"JobId={array}_1", "Comment=split off")
    jobs.append(int(slurm.field(f"{array}_1", "JobID")))
    assert site.site_factor(jobs[-1]) > 0
    coralq("undo", "--config", daemon.file, env=slurm.environment)
    assert list(map(site.site_factor, jobs)) == [0] * 4


def test_undo_without_the_right_to_change_jobs_says_so(site, coralq, tmp_path):
    slurm = site.slurm
    job = slurm.submit("-t60", "--hold")
    as_games = "setpriv --reuid=games --regid=nogroup --clear-groups /usr/bin/scontrol"
    (tmp_path / "scontrol").write_text(
        (slurm.folder / "bin/scontrol").read_text().replace("/usr/bin/scontrol", as_games)
    )
    (tmp_path / "scontrol").chmod(0o755)
    environment = slurm.environment | {"PATH": f"{tmp_path}:{slurm.environment['PATH']}"}
    done = coralq("undo", "--server", f"unix:{tmp_path}/none", env=environment, expect=2)
    assert "as root or SlurmUser" in done.stderr
    assert site.mark(job).factor


def test_it_falls_back_loudly_when_the_cluster_changes_and_recovers(site, coralq):
    slurm, daemon = site.slurm, site.daemon

    def doctor(expect):
        return coralq("doctor", "--config", daemon.file, env=slurm.environment, expect=expect).stdout

    block(slurm)
    job = slurm.submit("-t60")
    assert "OK    hook:" in doctor(0)
    slurm.reconfigure(PriorityMaxAge="1-0")
    try:
        site.wait_for_mark(job, lambda mark: mark.factor is None)
        assert (daemon.client.status().mode, site.site_factor(job)) == ("advisory", 0)
        assert any("PriorityMaxAge" in entry["message"] for entry in daemon.logged("problem"))
        assert "FAIL  priority mode" in doctor(1)
    finally:
        slurm.reconfigure(PriorityMaxAge="7-0")
    site.wait_for_mark(job, lambda mark: mark.factor)


def test_a_priced_factor_follows_siblings_edits_and_the_weights(site, coralq):
    slurm, daemon = site.slurm, site.daemon

    def factor_once(condition):
        factor = site.wait_for_mark(job, lambda mark: condition(mark.factor)).factor
        wait_for(lambda: site.site_factor(job) == site.mark(job).factor, "the factor to be Slurm's")
        return factor

    slurm.reconfigure(PriorityWeightFairshare="100000", PriorityWeightAge="10000")
    try:
        assert (
            "too little to matter" in coralq("doctor", "--config", daemon.file, env=slurm.environment).stdout
        )
        daemon.restart(version=2).wait_for_mode("priority")
        assert "OK    site factor" in coralq("doctor", "--config", daemon.file, env=slurm.environment).stdout
        daemon.teach("lp", 3500, name="wrap")
        block(slurm)
        job = slurm.submit("-t60", user="lp")
        first = factor_once(lambda factor: 120_000 < factor < 180_000)  # Small, but not short.
        daemon.teach("lp", 2, count=200, name="wrap")
        revised = factor_once(lambda factor: factor > first + 10_000)
        slurm.run("scontrol", "update", f"JobId={job}", "NumCPUs=8")
        widened = factor_once(lambda factor: factor < revised - 5000)
        slurm.reconfigure(PriorityWeightFairshare="1000000")
        factor_once(lambda factor: factor > 5 * widened)
    finally:
        slurm.reconfigure(PriorityWeightFairshare="0", PriorityWeightAge="604800")
        daemon.restart(version=1)


def test_soft_limit_mode_is_refused_even_with_the_option_set(site):
    slurm, daemon = site.slurm, site.daemon
    slurm.reconfigure(SchedulerParameters="bf_interval=2,batch_sched_delay=0,time_min_as_soft_limit")
    daemon.restart(mode="soft-limit").wait_for_mode("advisory")
    daemon.teach("nobody", 5)
    block(slurm)
    hooked = slurm.submit("-t60")
    site.set_hook(installed=False)
    followed = slurm.submit("-t60")
    for job in (hooked, followed):
        assert site.wait_for_mark(job).upper_s < 3000
        assert (site.shown(job, "TimeMin"), site.shown(job, "TimeLimit")) == ("N/A", "01:00:00")
    assert "has no soft limits" in daemon.client.status().problems[0]


def test_every_submission_succeeds_whatever_has_become_of_the_daemon(site):
    slurm, daemon = site.slurm, site.daemon
    site.set_hook(deadline_s=0.05)

    def submit_unchanged():
        job = slurm.submit("-t77", "--hold")
        assert (site.shown(job, "TimeLimit"), site.shown(job, "TimeMin")) == ("01:17:00", "N/A")
        assert site.mark(job) is None

    daemon.process.send_signal(signal.SIGSTOP)
    for _ in range(5):
        submit_unchanged()
    daemon.stop(signal.SIGKILL)
    for _ in range(5):
        submit_unchanged()
    for behave in GARBAGE.values():
        with impostor(daemon.hook_path, behave) as requests:
            submit_unchanged()
            wait_for(lambda: requests, "the hook's request")


def test_the_hook_the_queue_and_accounting_describe_a_job_alike(site):
    slurm, daemon = site.slurm, site.daemon
    options = ("-t21", "-c2", "--mem=300", "--gres=gpu:a100:2", "-Cfast", "--comment=a|b", "--array=1")
    asked = {"nodes": 1, "cpus": 2, "memory_mib": 300, "gpus": 2, "gpu_type": "a100", "constraints": "fast"}
    asked |= {"comment": "a|b"}

    def stored(table, job):
        with closing(sqlite3.connect(slurm.folder / "coralq-state/coralq.sqlite3")) as store:
            store.row_factory = sqlite3.Row
            row = store.execute(f"SELECT * FROM {table} WHERE job_id = ?", [f"{job}_1"]).fetchone()
        return dict(row or {})

    blocker, waiting = block(slurm), slurm.submit(*options)
    wait_for(lambda: stored("active", waiting).get("site_factor"), "the job and its factor")
    assert stored("active", waiting).items() >= (asked | {"array_id": str(waiting), "qos": "normal"}).items()
    assert stored("active", waiting)["site_factor"] == site.mark(waiting).factor

    daemon.stop()
    with impostor(daemon.hook_path, says(b"coralq1\n")) as requests:
        unseen = slurm.submit(*options)
    told = dict(field.split("=") for field in requests[0].decode().split()[1:])
    assert {name: unquote(told[name]) for name in asked} == {
        name: str(value) for name, value in asked.items()
    }
    slurm.run("scancel", blocker)
    slurm.wait_for_state(unseen, "COMPLETED")
    daemon.start()
    ended = wait_for(lambda: stored("ended", unseen), "the job's end")
    assert (ended.items() >= asked.items(), ended["priority"] > 0) == (True, True), ended


def test_catching_up_leaves_no_gap_and_counts_nothing_twice(site, coralq):
    slurm, daemon = site.slurm, site.daemon
    run_short_jobs(slurm, "daemon", 33, count=3)
    wait_for(lambda: learned(daemon, "daemon", 33 * 60) == 3, "the first jobs")
    straddler = slurm.submit("-t33", "--hold", user="daemon")
    # Cancelled by a filter, unlike by its id, an array loses its list of tasks.
    for name in ("watched", "unwatched"):
        slurm.submit("-t33", "--hold", "--array=1-3", "-J", name)
    wait_for(lambda: daemon.client.status().active_jobs == 7, "the held jobs")
    slurm.run("scancel", "--name=watched")
    wait_for(lambda: daemon.client.status().active_jobs == 4, "the array to be forgotten")
    daemon.stop(signal.SIGKILL)

    slurm.run("scancel", "--name=unwatched")
    slurm.run("scontrol", "release", straddler)
    slurm.submit("-t33", "--array=1-4", "-J", "a|b", script="sleep 1", user="daemon")
    slurm.submit("-t33", ":", "-t33", "-padvised", script="sleep 1", user="daemon")
    slurm.run("scancel", slurm.submit("-t33", "--hold", user="daemon"))
    sacct = ("sacct", "--noheader", "-X", "--user=daemon", "--state=CD", "-Snow-1hour", "-Enow", "-oJobID")
    wait_for(lambda: len(slurm.run(*sacct).stdout.split()) == 10, "the jobs to be accounted")

    for _ in range(2):
        daemon.restart(signal.SIGKILL)
        wait_for(lambda: learned(daemon, "daemon", 33 * 60) >= 10, "the jobs of the downtime")
        time.sleep(2)
        assert (learned(daemon, "daemon", 33 * 60), daemon.client.status().active_jobs) == (10, 0)

    export = slurm.run("sacct", "-X", "-P", "--user=daemon", "-Snow-1hour", f"--format={SACCT_FIELDS}").stdout
    imported = json.loads(coralq("import", "-", "--server", daemon.address, "--json", input=export).stdout)
    assert imported["jobs"] >= 6  # A log's reader drops the jobs that ran for under a second.
    assert imported["new_jobs"] == 0


def test_ends_that_slurmdbd_hears_of_late_are_not_missed(site):
    slurm, daemon = site.slurm, site.daemon
    slurm.run("kill", "-KILL", (slurm.folder / "slurmdbd.pid").read_text().strip())
    run_short_jobs(slurm, "sys", 44, count=2)
    wait_for(lambda: "accounting follower" in "".join(daemon.client.status().problems), "the complaint")
    assert site.mark(slurm.submit("-t60", "--hold")).factor
    slurm.run("slurmdbd")
    wait_for(lambda: learned(daemon, "sys", 44 * 60) == 2, "the late ends")
    wait_for(lambda: not daemon.client.status().problems, "the recovery")


def test_the_prolog_and_epilog_report_over_grpc_and_never_fail(folder):  # noqa: F811
    write_files(folder, run_folder=folder)
    scripts = {f"{name}Slurmctld": folder / f"{name.lower()}_slurmctld.sh" for name in ("Prolog", "Epilog")}
    with private_slurm(accounting=False, settings=scripts) as slurm:
        write_files(folder, run_folder=folder, slurm_conf=slurm.folder / "slurm.conf")
        with Daemon(folder) as daemon:
            done = slurm.work / "done"
            slurm.submit("-t55", script=f"until [ -e {done} ]; do sleep 0.2; done")
            wait_for(lambda: daemon.client.status().active_jobs == 1, "the start")
            done.touch()
            wait_for(lambda: learned(daemon, "nobody", 55 * 60) == 1, "the end")
        run_short_jobs(slurm, "nobody", 55, count=1)
        assert [slurm.run(script, check=False).returncode for script in scripts.values()] == [0, 0]
