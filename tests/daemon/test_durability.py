"""Crashes, a full disk, a second daemon and an orderly stop."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from coralq_daemon.store import FILE, StoreError
from coralq_daemon.store.backup import back_up
from coralq_deploy.cluster import wait_for
from coralq_proto import Client, DaemonError, Job
from coralq_workloads import CoralQError
from coralq_workloads import Job as WholeJob
from daemon_fixtures import Daemon, folder  # noqa: F401
from site_fixtures import end, send, site_in
from slurm_fixtures import require

PROBES = [Job(user=f"user{number}", request_s=3600, processors=1, submit_s=1e6) for number in range(5)]


def life(number):
    job = Job(job_id=str(number), user=f"user{number % 5}", request_s=3600, processors=1, submit_s=number)
    runtime_s = 1 + number * 37 % 3000
    return [
        ("submitted", number, job, None, ""),
        ("finished", number + runtime_s, job, runtime_s, "completed"),
    ]


def report_until_it_dies(address, numbers, acknowledged):
    with Client(address, timeout_s=30) as client, suppress(DaemonError):
        for number in numbers:
            for event in life(number):
                client.report([event])
            acknowledged.append(number)
            client.estimate(PROBES[0])


def lost(daemon, acknowledged):
    """An end that the daemon takes as new was lost."""
    chunks = (acknowledged[at : at + 2000] for at in range(0, len(acknowledged), 2000))
    return sum(daemon.client.report([life(number)[1] for number in chunk]) for chunk in chunks)


def under_load(daemon, numbers, acknowledged, action):
    before = len(acknowledged)
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(report_until_it_dies, daemon.address, numbers, acknowledged) for _ in range(4)]
        try:
            wait_for(lambda: len(acknowledged) > before + 10, "some load")
        finally:
            result = action()
    for writer in writers:
        writer.result()
    return result


def test_twenty_kills_under_load_lose_no_acknowledged_event(folder):  # noqa: F811
    numbers, acknowledged, chance = itertools.count(), [], random.Random(0)

    def kill():
        time.sleep(chance.uniform(0, 0.1))
        daemon.stop(signal.SIGKILL)

    with Daemon(folder) as daemon:
        for _ in range(20):
            under_load(daemon, numbers, acknowledged, kill)
            assert lost(daemon.start(), acknowledged) == 0
        daemon.client.report(life(10**5))
        before, status = daemon.client.estimate_batch(PROBES), daemon.client.status()
        assert len(acknowledged) < status.finished_jobs <= len(acknowledged) + 1 + 20 * 4
        daemon.restart(signal.SIGKILL)
        assert daemon.client.estimate_batch(PROBES) == before
        assert daemon.client.status().mae_s == status.mae_s


def test_sigterm_finishes_the_call_in_progress(folder):  # noqa: F811
    with (
        Daemon(folder, scheduler="pbs", follow={"pbs_accounting": "."}) as daemon,
        ThreadPoolExecutor() as pool,
    ):
        with Client(daemon.address, timeout_s=30) as client, client.replay() as scope:
            stopped = pool.submit(daemon.stop)
            wait_for(lambda: daemon.logged("stopping"), "the stop to begin")
            wait_for(lambda: not os.path.exists(daemon.address[5:]), "the socket to close")  # noqa: PTH110
            assert scope.estimate(PROBES[0]).upper_s > 0
        assert stopped.result() == 0
        assert not daemon.hook_path.exists()


def test_a_second_daemon_is_refused(folder, coralq):  # noqa: F811
    with Daemon(folder) as daemon:
        same_state = coralq("serve", "--config", daemon.file, "--listen", f"unix:{folder}/other", expect=2)
        same_socket = coralq("serve", "--listen", daemon.address, expect=2)
        assert "another daemon uses this state" in same_state.stderr
        assert "another daemon listens" in same_socket.stderr
        with Client(daemon.address) as client:
            assert client.report(life(1)) == 1


@pytest.fixture
def small_disk(tmp_path):
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], capture_output=True
    )
    require("a small disk needs root, to mount it" if mounted.returncode else None)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk, but_bytes=0):
    with (disk / "ballast").open("ab", buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(4096))
        ballast.truncate(ballast.tell() - but_bytes)


@pytest.mark.parametrize("free_bytes", [0, 40_000])
def test_on_a_full_disk_format_1_is_served_and_migrates_once_there_is_room(small_disk, free_bytes):
    shutil.copy(Path(__file__).parent / "fixtures/store-v1.sqlite3", small_disk / FILE)
    fill(small_disk, free_bytes)
    events = [end("new", "ada", 1900, 30)]
    with site_in(small_disk) as site:
        assert site.store.version == 1
        assert site.estimate(WholeJob("", "ada", 2000, 600, 4)).similar_runtimes_s == (120, 90)
        with pytest.raises(StoreError, match="Nothing was recorded"):
            send(site, events)
        (small_disk / "ballast").unlink()
        assert (send(site, events).new_ends, site.store.version, site.problems()) == (1, 2, "")
    fill(small_disk, 8192)
    with pytest.raises(CoralQError, match="copy: cannot write it"):
        back_up(small_disk, small_disk / "copy")
    assert not list(small_disk.glob("*copy*"))


def test_with_a_full_disk_it_estimates_and_refuses_events(folder, small_disk, coralq):  # noqa: F811
    def check_refusal():
        with pytest.raises(DaemonError, match=r"RESOURCE_EXHAUSTED.*Nothing was recorded"):
            daemon.client.report(events)
        assert daemon.client.estimate_batch(PROBES) == before

    events = [event for number in range(10, 500) for event in life(number)]
    with Daemon(folder, state=small_disk / "state") as daemon:
        daemon.client.report(life(1) + life(2))
        before = daemon.client.estimate_batch(PROBES)
        fill(small_disk)
        check_refusal()
        assert "PROBLEM" in coralq("status", "--server", daemon.address).stdout

        daemon.stop()
        for leftover in (small_disk / "state").glob("*-shm"):
            leftover.unlink()
        fill(small_disk)
        daemon.start()
        check_refusal()

        (small_disk / "ballast").unlink()
        assert daemon.client.report(events) == 490
        assert not daemon.client.status().problems
