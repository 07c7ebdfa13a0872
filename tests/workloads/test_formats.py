"""SWF, JSON, jobcomp, PBS, CSV and Parquet."""

import json

import pandas as pd
import pytest

from coralq_workloads import CoralQError, read_log
from coralq_workloads.readers import text
from log_samples import (
    JOBS,
    T0,
    assert_jobs,
    csv_table,
    jobcomp,
    json_job,
    pbs,
    read,
    sacct_json,
    sacct_row,
    said,
    swf,
    table,
)


def swf_row(number=1, submit=0, wait=0, runtime=10, allocated=2, size=2, request=60, state=1):
    return f"{number} {submit} {wait} {runtime} {allocated} -1 -1 {size} {request} -1 {state}{' -1' * 7}\n"


@pytest.mark.parametrize(
    ("name", "write"), [("sacct-json", sacct_json), ("jobcomp", jobcomp), ("pbs", pbs), ("csv", csv_table)]
)
def test_every_format_gives_the_same_table(tmp_path, name, write):
    log = read(tmp_path, write(), name="misleading.swf")
    assert log.format == name
    assert_jobs(log)


def test_swf_fields_and_header(tmp_path):
    header = "; Acknowledge: A Donor\n; MaxJobs: 99\n; MaxNodes: 338 (batch partition; 512 total)\n"
    rows = swf_row(1, submit="9.5", size=-1, allocated=3).replace(" ", "\t") + swf_row(
        0, "0002", wait=-1, state=5
    )
    log = read(tmp_path, header + rows)
    assert (log.format, log.processors, log.credit) == ("swf", 338, "A Donor")
    assert log.jobs[["job_id", "user", "state", "submit_s", "processors"]].to_numpy().tolist() == [
        ["0", "", "cancelled", 2, 2],
        ["1", "", "completed", 9.5, 3],
    ]
    assert log.jobs["wait_s"].isna().tolist() == [True, False]


def test_each_dropped_job_has_one_reason(tmp_path):
    faults = [
        {"submit": -1},
        {"runtime": 0, "request": -1},
        {"request": -1},
        {"size": -1, "allocated": -1},
        {"size": 9},
    ]
    log = read(tmp_path, "".join(swf_row(**fault) for fault in [{}, *faults]), processors=8)
    assert len(log) == 1
    assert log.dropped == dict.fromkeys(
        ["no_submit_time", "no_runtime", "no_request", "no_size", "too_large"], 1
    )


def test_swf_jobs_with_no_runtime_yet(tmp_path):
    log = read(
        tmp_path,
        swf_row(1, 9, runtime=-1)
        + swf_row(2, runtime=-1)
        + swf_row(3, runtime=0)
        + swf_row(4, runtime=-1, request=-1),
    )
    assert (log.unfinished["job_id"].tolist(), log.dropped) == (["2", "1"], {"no_runtime": 4})


def test_the_pieces_of_a_swapped_job_are_not_jobs(tmp_path):
    log = read(tmp_path, swf_row() + swf_row(runtime=4, state=2) + swf_row(runtime=6, state=3))
    assert (len(log), log.skipped) == (1, {"step": 2})


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
def test_swf_with_another_separator(tmp_path, separator):
    rows = swf_row(submit=1.5) + swf_row(2, 7)
    assert read(tmp_path, rows.replace(" ", separator)).jobs.equals(read(tmp_path, rows).jobs)


def test_swf_sizes(tmp_path):
    assert read(tmp_path, swf_row(allocated=8), size="allocated").jobs["processors"].tolist() == [8]
    with pytest.raises(CoralQError, match="leave out `size="):
        read(tmp_path, swf(), size="gpus")


@pytest.mark.parametrize("version", [22.05, 23.02, 23.11])
def test_json_of_each_slurm(tmp_path, version):
    assert_jobs(read(tmp_path, sacct_json(version=version)))


@pytest.mark.parametrize("block_size", [37, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        sacct_json(indent=None),
        json.dumps([json_job(job) for job in JOBS], indent=1),
        "".join(json.dumps(json_job(job)) + "\n" for job in JOBS),
        sacct_json([json_job(job) for job in JOBS[:3]]) + sacct_json([json_job(job) for job in JOBS[2:]]),
    ],
    ids=["one line", "a list", "a job a line", "two exports"],
)
def test_json_in_other_shapes(tmp_path, monkeypatch, content, block_size):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_size)
    assert_jobs(read(tmp_path, content))


@pytest.mark.parametrize(
    "limit",
    [{"set": False, "infinite": True, "number": 0}, {"set": False, "number": 5}, 4294967295, None, 1e999],
)
def test_json_without_a_limit(tmp_path, limit):
    job = json_job()
    job["time"]["limit"] = limit
    assert read(tmp_path, sacct_json([job])).dropped == {"no_request": 1}


def test_json_states_and_gpus(tmp_path):
    jobs = [json_job(job) for job in JOBS[:3]]
    jobs[0]["tres"]["allocated"].append({"type": "gres", "name": "gpu", "count": 2})
    jobs[1]["state"]["current"] = ["CANCELLED", "REQUEUED"]
    jobs[2]["state"]["current"], jobs[2]["time"]["end"] = ["RUNNING"], 0
    log = read(tmp_path, sacct_json(jobs), size="gpus")
    assert (log.jobs["processors"].tolist(), log.skipped) == ([2], {"unfinished": 1, "requeued": 1})


def test_a_bad_json_job_is_named_by_its_place(tmp_path):
    lines = [json.dumps(json_job(job)) for job in JOBS]
    log = read(tmp_path, '{"jobs": [\n' + ",\n".join([*lines[:2], '{"job_id": 9}', *lines[2:]]) + "]}")
    assert_jobs(log, dropped={"malformed": 1})
    assert "job 3" in said(log)


@pytest.mark.parametrize(
    "content",
    [
        '{"jobs": [{"job_id": 1, "job_state": ["RUNNING"]}]}',
        "JobId=1 JobName=a UserId=ann(1) JobState=RUNNING\n",
    ],
)
def test_a_view_of_the_queue_is_no_history(tmp_path, content):
    with pytest.raises(CoralQError, match=r"(?s)no history.*sacct -a"):
        read(tmp_path, content)


def test_a_jobcomp_name_cannot_set_other_keys(tmp_path):
    jobs = [(*JOBS[0][:-1], "x Partition=evil JobState=FAILED y")]
    assert_jobs(read(tmp_path, jobcomp(jobs)), jobs)


def test_jobcomp_without_a_limit_or_a_submission(tmp_path):
    assert read(tmp_path, jobcomp(JOBS[:1]).replace("Limit=60", "Limit=UNLIMITED")).dropped == {
        "no_request": 1
    }
    old = read(tmp_path, "".join(line.partition(" Account=")[0] + "\n" for line in jobcomp().splitlines()))
    with pytest.raises(CoralQError, match=r"4 no_submit_time.*sacct"):
        old.require_jobs()


def pbs_end(size, job_id="7.server", kind="E", more=""):
    limit = "Resource_List.walltime=01:00:00"
    times = f"ctime={T0} start={T0 + 5} end={T0 + 65}"
    return f"03/14/2024 11:00:00;{kind};{job_id};user=ann {more}{times} {size} {limit}\n"


@pytest.mark.parametrize(
    ("spelling", "sizes"),
    [
        ("Resource_List.ncpus=16 Resource_List.nodect=2 Resource_List.ngpus=3", (16, 2, 3)),
        ("Resource_List.select=2:ncpus=8:ngpus=2+1:ncpus=1:ngpus=1 Resource_List.nodect=3", (17, 3, 5)),
        ("Resource_List.nodes=2:ppn=8:gpus=2", (16, 2, 4)),
        ("exec_host=b391/0-3+b392/0+b392/1 exec_gpus=b391-gpu/0+b391-gpu/1", (6, 2, 2)),
    ],
)
def test_pbs_sizes(tmp_path, spelling, sizes):
    logs = [read(tmp_path, pbs_end(spelling), size=size) for size in ("cpus", "nodes", "gpus")]
    assert tuple(log.jobs["processors"].sum() for log in logs) == sizes


def test_pbs_records_that_end_no_job(tmp_path):
    size = "Resource_List.ncpus=1"
    content = [
        pbs_end(size, kind="R"),
        "03/14/2024 11:00:00;A;8.server;Job deleted; its dependency failed\n",
        "03/14/2024 11:00:00;C;8.server;\n",
        pbs_end(size, "9[].server"),
        "20240314:" + pbs_end(size, "9[389].server", more="account='big lab' jobname=a;b c queue=q "),
    ]
    log = read(tmp_path, "".join(content))
    assert log.jobs[["job_id", "account", "name"]].to_numpy().tolist() == [
        ["9[389].server", "big lab", "a;b c"]
    ]
    assert (log.skipped, log.dropped) == ({"requeued": 1, "other_record": 3}, {})


def test_a_table_with_its_own_headers_and_units(tmp_path):
    theirs = table().assign(request_s=lambda jobs: jobs["request_s"] // 60)
    content = theirs.rename(columns={"request_s": "Limit", "processors": "Width"}).to_csv(index=False)
    with pytest.raises(CoralQError, match=r"'request_s': 'HEADER'.*Limit, Width"):
        read(tmp_path, content)
    assert_jobs(read(tmp_path, content, columns={"request_s": "limit:min", "processors": "Width"}))
    with pytest.raises(CoralQError, match="no column is named 'Size'"):
        read(tmp_path, content, columns={"processors": "Size"})
    with pytest.raises(CoralQError, match="choose from job_id"):
        read(tmp_path, content, columns={"colour": "Width"})


def test_a_table_with_no_known_header(tmp_path):
    content = "came;took;asked;width\n0;10;60;2\n"
    with pytest.raises(CoralQError, match="came, took, asked, width"):
        read(tmp_path, content)
    columns = {"submit_s": "came", "runtime_s": "took", "request_s": "asked", "processors": "width"}
    log = read(tmp_path, content, columns=columns)
    assert log.jobs[["job_id", *columns]].to_numpy().tolist() == [["1", 0, 10, 60, 2]]


def test_requests_in_minutes_are_noticed(tmp_path):
    content = "submit_s,runtime_s,request_s,processors\n" + "0,3000,60,1\n" * 20
    assert "'request_s': 'HEADER:min'" in said(read(tmp_path, content))


def test_quoted_cells_hold_separators_and_line_breaks(tmp_path):
    jobs = [
        (*job[:-1], name) for job, name in zip(JOBS, ["a,b", 'say "1"', "two\n\nlines", "x"], strict=True)
    ]
    assert_jobs(read(tmp_path, csv_table(jobs)), jobs)


def test_a_lumos_table(tmp_path):
    header = ",job,user,state,gpu_num,cpu_num,node_num,submit_time,wait_time,run_time,wall_time,new_status\n"
    content = header + "0,7,8,0,4,32.0,2.0,1600000000.0,5,10.0,60.0,Killed\n"
    log = read(tmp_path, content)
    assert (log.jobs["processors"][0], log.jobs["state"][0], log.size, log.credit) == (
        2,
        "cancelled",
        "nodes",
        "",
    )
    assert [read(tmp_path, content, size=size).jobs["processors"][0] for size in ("cpus", "gpus")] == [32, 4]


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_parquet_with_typed_columns(tmp_path, zone):
    jobs = table()
    submit = pd.to_datetime(jobs.pop("submit_s"), unit="s", utc=True).dt.tz_convert(zone)
    start = submit + pd.to_timedelta(jobs.pop("wait_s"), unit="s")
    typed = jobs.assign(
        submit_time=submit,
        start_time=start,
        end_time=start + pd.to_timedelta(jobs.pop("runtime_s"), unit="s"),
        request_s=pd.to_timedelta(jobs["request_s"], unit="s"),
        user=jobs["user"].astype("category"),
        hosts=[[1, 2]] * len(jobs),
    )
    typed.drop(columns="runtime_s", errors="ignore").to_parquet(tmp_path / "jobs")
    log = read_log(tmp_path / "jobs", timezone="UTC")
    assert log.format == "parquet"
    assert_jobs(log)


def test_parquet_of_a_sacct_export(tmp_path):
    pd.DataFrame([sacct_row(job) for job in JOBS]).to_parquet(tmp_path / "jobs")
    assert_jobs(read_log(tmp_path / "jobs", timezone="UTC"))
