"""Several files, filters, and the machine's size."""

import gzip
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from coralq_workloads import CoralQError, read_log
from log_samples import (
    JOBS,
    T0,
    assert_jobs,
    csv_table,
    jobcomp,
    pbs,
    read,
    sacct,
    sacct_json,
    sacct_row,
    said,
    swf,
)


def files(folder, *contents):
    paths = [folder / f"part{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    return paths


def test_overlapping_exports_count_each_job_once(tmp_path):
    running = sacct_row(JOBS[1], State="RUNNING", End="Unknown", Elapsed="00:00:09")
    january = sacct([sacct_row(JOBS[0]), running, sacct_row(JOBS[2])])
    log = read_log(files(tmp_path, sacct([sacct_row(job) for job in JOBS[1:]]), january), timezone="UTC")
    assert_jobs(log)
    assert log.skipped == {"duplicate": 2}


def test_exports_in_different_formats_merge(tmp_path):
    log = read_log(files(tmp_path, sacct(), sacct_json(), jobcomp(), csv_table()), timezone="UTC")
    assert_jobs(log)
    assert (log.format, log.skipped) == ("sacct+sacct-json+jobcomp+csv", {"duplicate": 12})


def test_a_reused_id_is_another_job(tmp_path):
    jobs = [JOBS[0], (101, *JOBS[3][1:])]
    assert_jobs(read(tmp_path, sacct([sacct_row(job) for job in jobs])), jobs)


def test_equal_rows_without_ids_merge_only_across_files(tmp_path):
    header, row = "submit_s,runtime_s,request_s,processors\n", "5,10,60,1\n"
    assert len(read_log(files(tmp_path, header + row * 2, header + row * 3))) == 3


def test_swf_files_keep_their_own_start(tmp_path):
    later = swf([(104, "cy", "cpu", 400, *JOBS[3][4:])]).replace(str(T0), str(T0 + 86_000))
    log = read_log(files(tmp_path, later, swf(JOBS[:3])))
    assert (log.jobs["submit_s"] + log.epoch_s - T0).tolist() == [job[3] for job in JOBS]


def test_a_log_without_dates_does_not_merge_with_a_dated_one(tmp_path):
    with pytest.raises(CoralQError, match="part1: it has no dates"):
        read_log(files(tmp_path, sacct(), swf().partition("\n")[2]))


def test_a_folder_of_days(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "20240314.gz").write_bytes(gzip.compress(pbs(JOBS[:3]).encode()))
    (tmp_path / "20240315").write_text(pbs(JOBS[3:]))
    (tmp_path / "20240316").touch()
    (tmp_path / "README").write_text("Rotated daily.\n")
    (tmp_path / ".20240315.swp").write_bytes(b"\1" * 99)
    log = read_log(tmp_path)
    assert_jobs(log)
    assert "README: this is not a job log" in said(log)
    assert "swp" not in said(log)
    assert len(read_log(sorted(tmp_path.glob("2024*")))) == 1  # As a shell expands it, with the empty day.


def test_missing_and_empty_places(tmp_path):
    with pytest.raises(CoralQError, match="no job log in it"):
        read_log(tmp_path)
    with pytest.raises(CoralQError, match="absent: cannot read it"):
        read_log(tmp_path / "absent")


def test_dates(tmp_path):
    log = read(tmp_path, sacct(), since="2024-03-14T10:01:01", until="2024-03-15T10:00")
    assert_jobs(log, JOBS[1:3], {"outside_dates": 2})


def test_an_swf_logs_dates_are_in_its_own_zone(tmp_path):
    log = read(tmp_path, "; TimeZoneString: Asia/Tokyo\n" + swf(), timezone=None, since="2024-03-14T19:02")
    assert log.jobs["job_id"].tolist() == ["103", "104"]


def test_times_are_in_this_machines_zone_by_default(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        epoch_s = read(tmp_path, sacct(), timezone=None).epoch_s
    time.tzset()
    assert epoch_s == T0 - 9 * 3600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "2030-01-01"}, "runs from 2024-03-14 to 2024-03-15"),
        ({"since": "3/4/24"}, "write it like 2024-01-31"),
        ({"since": "2024-03-15", "until": "2024-03-14"}, "is not before"),
        ({"partitions": ["big"]}, r"It has: cpu \(3\), gpu \(1\)"),
        ({"timezone": "Mars/Olympus"}, "write it like Europe/Oslo"),
        ({"size": "racks"}, "choose from cpus, allocated, nodes, gpus"),
        ({"processors": 0}, "cannot have 0"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(CoralQError, match=message):
        read(tmp_path, sacct(), **options)


def test_a_partition_is_a_machine_of_its_own(tmp_path):
    log = read(tmp_path, sacct(), partitions=["cpu"])
    assert_jobs(log, [JOBS[0], *JOBS[2:]], {"other_partition": 1})
    assert log.processors == 8


def test_swf_partitions_by_name_or_number(tmp_path):
    content = "; Partition: 1 small\n; Partition: 2 big\n" + swf().replace("1 -1 -1 -1\n", "1 1 -1 -1\n", 1)
    for wanted in ("small", "1"):
        log = read(tmp_path, content, partitions=[wanted])
        assert (len(log), log.processors, log.processors_inferred) == (1, 4, True)


def test_the_size_is_the_peak_in_use(tmp_path):
    rows = [sacct_row(job) for job in JOBS]
    rows[3]["Timelimit"] = "UNLIMITED"  # It is of no use for a replay, but it did take processors.
    log = read(tmp_path, sacct(rows))
    assert (log.processors, log.processors_inferred) == (1032, True)
    assert "1,032 processors, the peak in use" in said(log)
    given = read(tmp_path, sacct(rows), processors=16)
    assert (given.processors, given.processors_inferred, given.warnings) == (16, False, ())


def test_a_job_that_starts_as_another_ends_takes_its_place(tmp_path):
    assert (
        read(
            tmp_path, "submit_s,wait_s,runtime_s,request_s,processors\n0,0,10,60,4\n0,10,10,60,3\n"
        ).processors
        == 4
    )


@pytest.mark.parametrize("wait", [-1, 0])
def test_without_recorded_waits_the_size_stays_unknown(tmp_path, wait):
    rows = swf([(*job[:4], wait, *job[5:]) for job in JOBS]).replace("MaxProcs", "Note")
    assert read(tmp_path, rows).processors is None


def test_many_batches_across_years_of_clock_changes(tmp_path, monkeypatch):
    """Times, duplicates and the peak each have a shortcut, which a plain count must agree with."""
    monkeypatch.setattr("coralq_workloads.readers.text.BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr("coralq_workloads.readers.rows.BATCH_ROWS", 20)
    random, zone = np.random.default_rng(0), ZoneInfo("Europe/Oslo")
    days = np.concatenate([np.arange(300), random.integers(3000, size=100)])
    submit_s = T0 + 86_400 * days + random.integers(3600, size=400)
    runtime_s, size = random.integers(1, 10**6, 400), random.integers(1, 99, 400)
    rows = []
    for number in [*range(400), *range(0, 400, 7)]:
        at = f"{datetime.fromtimestamp(submit_s[number], zone):%Y-%m-%dT%H:%M:%S}"
        job = (number, "ann", "cpu", 0, 0, runtime_s[number], 3600, size[number], "COMPLETED", "")
        rows.append(sacct_row(job, Submit=at, Start=at, End="Unknown"))
    log = read(tmp_path, sacct(rows), timezone=zone.key)
    assert (log.jobs["submit_s"] + log.epoch_s).tolist() == sorted(submit_s)
    assert log.skipped == {"duplicate": 58}
    assert log.processors == max(
        size[(submit_s <= at) & (at < submit_s + runtime_s)].sum() for at in submit_s
    )


def test_a_default_request_of_zero_is_refused(tmp_path):
    with pytest.raises(CoralQError, match="default_request_s="):
        read(tmp_path, sacct(), default_request_s=0)
