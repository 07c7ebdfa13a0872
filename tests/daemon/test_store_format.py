"""What the store keeps of a job, its formats and their migration, and reading it as a log."""

import gzip
import json
import math
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest

import coralq_proto
from coralq_daemon.store import FILE, Active, Applied, open_store
from coralq_daemon.wire import read_job
from coralq_proto.messages import job_message
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads import CoralQError, Job, read_log
from coralq_workloads.readers.store import read_outcomes
from coralq_workloads.store_format import FORMAT_VERSION, OUTCOME, TABLES, columns_in
from site_fixtures import WIDE, YEAR_S, end, history, send, site_in

FIXTURES = Path(__file__).parent / "fixtures"
NARROW = Job(*WIDE[:8])
KILLED_MIGRATION = """
import itertools, os, sqlite3, sys
from coralq_daemon.store.schema import migrate
connection, changes = sqlite3.connect(sys.argv[1], isolation_level=None), itertools.count(1)
connection.execute("PRAGMA cache_size = 1")  # So that unfinished work reaches the disk.
def trace(statement):
    if statement.startswith(("ALTER", "CREATE", "COMMIT")) and str(next(changes)) == sys.argv[2]:
        os.kill(os.getpid(), 9)
    if statement == sys.argv[2]:
        os.kill(os.getpid(), 9)
connection.set_trace_callback(trace)
migrate(connection)
"""


def from_fixture(folder, version):
    shutil.copy(FIXTURES / f"store-v{version}.sqlite3", folder / FILE)
    return folder / FILE


def layout(path):
    with closing(sqlite3.connect(path)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        indexes = set(connection.execute("SELECT name FROM sqlite_master WHERE type = 'index'"))
        return version, {table: columns_in(connection, table) for table in TABLES}, indexes


def test_a_job_has_the_same_fields_everywhere():
    assert set(pb.Job.DESCRIPTOR.fields_by_name) == set(Job._fields)
    assert [field.name for field in fields(coralq_proto.Job)][8:] == list(Job._fields[8:])
    assert [field.name for field in fields(Active)][2:] == [*OUTCOME, "receipt"]
    assert all(WIDE)
    assert read_job(job_message(WIDE)) == WIDE


def test_new_migrated_and_kept_stores_have_one_layout(tmp_path):
    """If this fails, the columns have changed: raise FORMAT_VERSION, and add a fixture."""
    layouts = []
    for version in range(FORMAT_VERSION + 1):
        (folder := tmp_path / str(version)).mkdir()
        if version:
            from_fixture(folder, version)
        with open_store(folder):
            pass
        layouts.append(layout(folder / FILE))
    assert layouts == [layouts[0]] * len(layouts)


@pytest.mark.parametrize(
    "odd",
    [
        {"nodes": -1, "cpus": 2**32 - 2, "gpus": 2**70, "memory_mib": math.nan, "priority": -math.inf},
        {"nodes": math.nan, "cpus": "many", "gpus": None, "memory_mib": "4G", "priority": 10**400},
        {"comment": math.nan, "qos": None, "constraints": {"a": 1}, "gpu_type": b"\xff"},
    ],
)
def test_an_odd_detail_is_unknown(odd):
    assert read_job(job_message(NARROW._replace(**odd))) == NARROW


def test_details_are_cut_and_converted_and_may_be_absent():
    told = NARROW._replace(comment="\udcff" + "é" * 10**6, nodes=2.0, array_id=7)
    assert read_job(job_message(told)) == NARROW._replace(comment="?" + "é" * 1023, nodes=2, array_id="7")
    assert read_job(pb.Job(request_s=1, processors=1, comment="x" * 10**5)).comment == "x" * 1024
    released = SimpleNamespace(**dict(zip(Job._fields[:8], NARROW, strict=False)))
    assert read_job(job_message(released)) == NARROW


def test_an_ended_job_keeps_its_details_and_what_became_of_it(tmp_path):
    with site_in(tmp_path) as site:
        estimate, model_id = site.estimate(WIDE), site.model.id
        send(site, [("submitted", 1000, WIDE, None, "")])
        site.record_applied(
            [Applied("7_2", 1000, 55, 300), Applied("7_2", 9000, 1, 1), Applied("8", 1000, 1)]
        )
        send(site, [("started", 1040, NARROW, None, "")])
    with site_in(tmp_path) as site:
        send(site, [("finished", 1200, NARROW._replace(qos="low"), 90, "failed"), end(9, "bob", 9000, 20)])
        site.record_applied([Applied("7_2", 1000, site_factor=66, rank_s=20, since_s=1030)])
        assert site.store.ends_among(["7_2"]) == [(WIDE._replace(qos="low"), 1200, 90, "failed")]
    advised, imported = read_outcomes(tmp_path)[list(OUTCOME)].to_numpy().tolist()
    given = [pytest.approx(estimate.estimate_s), pytest.approx(estimate.upper_s)]
    assert advised == [1040, *given, model_id, 66, 300, 55, 20, 1030]
    assert imported == pytest.approx([8980, math.nan, math.nan, "", *[math.nan] * 5], nan_ok=True)


def test_a_store_of_format_2_opens(tmp_path):
    from_fixture(tmp_path, 2)
    with site_in(tmp_path) as site:
        assert site.store.ends_among(["7_2"]) == [(WIDE, 1200, 160, "completed")]
        assert (site.status().finished_jobs, site.status().active_jobs, site.problems()) == (1, 1, "")
    assert read_outcomes(tmp_path).loc[0, ["start_s", "site_factor", "soft_limit_s"]].tolist() == [
        1040,
        55,
        300,
    ]


@pytest.mark.parametrize("killed_at", ["1", "20", "PRAGMA user_version = 2", "COMMIT"])
def test_a_killed_migration_leaves_format_1_whole(tmp_path, killed_at):
    path = from_fixture(tmp_path, 1)
    before, jobs = layout(path), read_log(path).jobs
    killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, path, killed_at])
    assert killed.returncode == -signal.SIGKILL
    assert layout(path) == before
    with site_in(tmp_path) as site:
        assert (site.store.version, site.status().scored_jobs, site.problems()) == (FORMAT_VERSION, 2, "")
    assert read_log(path).jobs.equals(jobs)


@pytest.mark.parametrize("version", [1, 2])
def test_reading_a_store_as_a_log_changes_nothing(tmp_path, version):
    path = from_fixture(tmp_path, version)
    before, log = path.read_bytes(), read_log(tmp_path)
    assert (log.format, len(log), len(log.unfinished)) == ("store", 3 - version, 1)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, before)]
    (tmp_path / "copy.gz").write_bytes(gzip.compress(before))
    assert read_log(tmp_path / "copy.gz").jobs.equals(log.jobs)


def test_a_live_store_reads_as_a_log(tmp_path, coralq):
    tasks = [WIDE._replace(job_id=f"7_{number}") for number in (2, 9, 10)]
    with site_in(tmp_path) as site:
        send(site, [("started", 1040, task, None, "") for task in tasks])
        send(site, [("finished", 1300 - n, task, 200, "timeout") for n, task in enumerate(tasks)])
        send(site, [*history(2), end("odd", "ada", time.time() + YEAR_S, 5)])
        log = read_log(tmp_path, partitions="gpu", size="gpus")
        assert json.loads(coralq("inspect", tmp_path, "--json").stdout)["jobs"] == 83
        coralq("replay", tmp_path / FILE, "--estimator", "request")
    jobs = log.jobs.assign(submit_s=log.jobs["submit_s"] + log.epoch_s)
    assert [Job(*row) for row in jobs[list(Job._fields)].to_numpy()] == [
        t._replace(processors=4) for t in tasks
    ]
    assert jobs[["wait_s", "runtime_s", "state"]].to_numpy().tolist() == [[40, 200, "timeout"]] * 3
    assert "1 job(s) dated in the future" in log.warnings[0]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "Upgrade"),
        ("PRAGMA application_id = 1", "not CoralQ's"),
        ("DELETE FROM ended", "no finished job"),
        ("UPDATE ended SET request_s = 'long'", "damaged"),
    ],
)
def test_a_store_that_is_no_log_says_why(tmp_path, statement, message):
    with closing(sqlite3.connect(from_fixture(tmp_path, 2), isolation_level=None)) as connection:
        connection.execute(statement)
    with pytest.raises(CoralQError, match=message):
        read_log(tmp_path)
