"""Ordinary files that are easy to misread: runs and pieces of one job, suspensions, and near misses."""

import json
import re

import pytest

from coralq_workloads import CoralQError, read_log
from coralq_workloads.readers import text
from log_samples import JOBS, T0, assert_jobs, clock, fixed_width, pbs, read, sacct, sacct_row, said, stamp

ROWS = [sacct_row(job) for job in JOBS]


def run(submit, start, end, state, **changes):
    times = {"Submit": stamp(T0 + submit), "Start": stamp(T0 + start), "End": stamp(T0 + end)}
    return sacct_row(**times, Elapsed=clock(end - start), State=state, **changes)


def without(rows, name):
    return [{key: value for key, value in row.items() if key != name} for row in rows]


def timeline(log):
    return log.jobs[["submit_s", "wait_s", "runtime_s"]].to_numpy().tolist()


@pytest.mark.parametrize("state", ["NODE_FAIL", "PREEMPTED", "REQUEUED"])
def test_a_job_that_ran_again_keeps_its_first_arrival(tmp_path, state):
    rows = [run(300, 400, 1000, "COMPLETED"), run(0, 10, 100, state), run(101, 200, 300, state)]
    log = read(tmp_path, sacct(rows))
    assert (timeline(log), log.skipped) == ([[0, 400, 600]], {"requeued": 2})


@pytest.mark.parametrize(("later_s", "user"), [(200, "bob"), (90 * 86_400, "ann")])
def test_a_failed_run_stays_a_job_when_only_its_id_comes_again(tmp_path, later_s, user):
    rows = [run(0, 10, 100, "NODE_FAIL"), run(later_s, later_s, later_s + 5, "PREEMPTED", User=user)]
    assert read(tmp_path, sacct(rows)).jobs["state"].tolist() == ["failed", "cancelled"]


@pytest.mark.parametrize("state", ["RUNNING", "COMPLETED"])
@pytest.mark.parametrize("whole_too", [True, False])
def test_the_pieces_that_sacct_cuts_are_joined(tmp_path, state, whole_too):
    pieces = [
        run(0, 3, 3, "PENDING"),
        run(0, 5, 99, state),
        run(0, 100, 400, state),
        run(0, 400, 605, "COMPLETED"),
    ]
    for day, piece in enumerate(reversed(pieces + ROWS[:1] * whole_too)):
        (tmp_path / str(day)).write_text(sacct([piece]))
    log = read_log(tmp_path, timezone="UTC")
    assert_jobs(log, JOBS[:1])
    assert log.skipped == {"duplicate": 3 + whole_too}


def test_a_job_that_waits_in_one_export_and_runs_in_the_next(tmp_path):
    log = read(
        tmp_path, sacct([run(0, 3, 3, "PENDING"), run(0, 5, 99, "RUNNING"), run(0, 99, 200, "RUNNING")])
    )
    assert log.unfinished["wait_s"].tolist() == [5]


@pytest.mark.parametrize("missing", ["Elapsed", "Account"])
def test_a_suspension_is_no_runtime_and_no_wrong_zone(tmp_path, missing):
    sunday = {"Submit": "2024-03-17T10:00:00", "Start": "2024-03-17T10:00:05", "End": "2024-03-17T11:10:05"}
    log = read(tmp_path, sacct(without([sacct_row(**sunday, Suspended="01:00:00")], missing)))
    assert (timeline(log), "timezone" in said(log)) == ([[0, 5, 600]], False)


def test_clocks_do_not_change_on_a_thursday(tmp_path):
    assert "timezone" not in said(read(tmp_path, sacct([sacct_row(End=stamp(T0 + 4205))])))


@pytest.mark.parametrize(
    ("used", "recorded", "runtime_s"),
    [("00:01:40", False, 100), ("00:09:50", True, 590), ("00:09:50", False, 600), ("00:00:00", True, 600)],
)
def test_a_suspension_under_pbs(tmp_path, used, recorded, runtime_s):
    content = "03/14/2024 10:01:00;z;101;requestor=root\n" * recorded
    content += pbs(JOBS[:1]).replace(" end=", f" resources_used.walltime={used} end=")
    assert timeline(read(tmp_path, content)) == [[0, 5, runtime_s]]


def test_a_crays_size(tmp_path):
    asked = "exec_host=login/0 Resource_List.nodect=1 Resource_List.mppwidth=50 Resource_List.mppnppn=24"
    content = pbs(JOBS[:1]).replace(" end=", f" {asked} end=")
    sizes = [
        read(tmp_path, content, size=size).jobs["processors"][0] for size in ("cpus", "allocated", "nodes")
    ]
    assert sizes == [50, 50, 3]


@pytest.mark.parametrize("separator", ["\t", "|", " "])
def test_rows_with_another_separator_than_their_header(tmp_path, separator):
    jobs = [job for job in JOBS if " " not in job[-1]]
    content = "".join(fixed_width().splitlines(keepends=True)[:2])
    content += sacct([sacct_row(job) for job in jobs], separator, header=False)
    assert_jobs(read(tmp_path, content), jobs)
    assert read(tmp_path, content + f"7{separator}ann\n").dropped == {"malformed": 1}


@pytest.mark.parametrize("block_size", [150, 1 << 20])
@pytest.mark.parametrize("rest", ["second half", "2nd\n\nthird|part"])
def test_a_line_break_in_the_last_column(tmp_path, monkeypatch, rest, block_size):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_size)
    log = read(tmp_path, sacct([row | {"JobName": f"{row['JobName']}\n{rest}"} for row in ROWS]))
    assert_jobs(log)
    assert "the rest of a JobName" in said(log)


@pytest.mark.parametrize("write", [sacct, fixed_width])
def test_a_default_request_stands_in_for_the_column(tmp_path, write):
    content = write(without([ROWS[0], sacct_row(JobID="101.batch", User="")], "Timelimit"))
    assert_jobs(read(tmp_path, content, default_request_s=3600), JOBS[:1])
    with pytest.raises(CoralQError, match=r"lacks Timelimit.*default_request_s"):
        read(tmp_path, content)


def test_minutes_are_noticed_in_a_short_table(tmp_path):
    assert ":min" in said(read(tmp_path, "submit_s,runtime_s,request_s,processors\n0,3000,60,1\n"))


@pytest.mark.parametrize("width", [10, 18, 25])
def test_a_table_of_numbers_is_no_swf(tmp_path, width):
    content = ",".join(f"c{at}" for at in range(width)) + "\n" + ",".join(["7"] * width) + "\n"
    with pytest.raises(CoralQError, match=r"no column for submit_s.*columns="):
        read(tmp_path, content)
    columns = {"submit_s": "c0", "runtime_s": "c1", "request_s": "c2", "processors": "c3"}
    assert read(tmp_path, content, columns=columns).format == "csv"


def test_a_table_of_numbers_may_have_its_header_as_a_comment(tmp_path):
    header = "#submit_s,runtime_s,request_s,processors,a,b,c,d,e,suspended"
    assert timeline(read(tmp_path, f"{header}\n0,60,90,4,1,1,1,1,1,0\n"))[0][2] == 60


def test_an_empty_cell_in_swf_moves_no_other(tmp_path):
    jobs = read(tmp_path, "1;0;5;60;4;;;4;90;;1;7;1;;;;;;\n").jobs
    assert jobs[["runtime_s", "request_s", "user"]].to_numpy().tolist() == [[60, 90, "7"]]


def test_a_suspension_in_a_table(tmp_path):
    content = "submit,start,end,suspended,request,cores\n0,5,1005,400,3600,1\n"
    assert timeline(read(tmp_path, content)) == [[0, 5, 600]]


@pytest.mark.parametrize("name", ["größe", "計算ジョブの名前", "données été"])
@pytest.mark.parametrize("write", [sacct, fixed_width])
def test_a_name_that_ends_inside_a_character_costs_no_job(tmp_path, write, name):
    cut = (name * 3).encode()[:9] + b"\xe3"
    content = write([ROWS[0] | {"JobName": "x" * 10}, *ROWS[1:]]).encode().replace(b"x" * 10, cut)
    assert timeline(read(tmp_path, content)) == timeline(read(tmp_path, write()))


def test_a_word_in_swf_is_quoted(tmp_path):
    with pytest.raises(CoralQError, match="'ann' is no number"):
        read(tmp_path, "1;0;5;60;4;-1;-1;4;90;-1;1;ann;lab;-1;cpu;-1;-1;-1\n")


@pytest.mark.parametrize(
    "time",
    ["2024-03-14 10:00:00 CET", "14 Mar 10:00", "Ystday 10:00", "10:00:00", "3 Jun 2023", "20240314100000"],
)
def test_times_that_slurm_was_told_to_spell_otherwise(tmp_path, time):
    with pytest.raises(CoralQError, match="Unset SLURM_TIME_FORMAT"):
        read(tmp_path, re.sub(r"\d{4}-\d\d-\d\dT[\d:]+", time, sacct()))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("LSF", '"JOB_FINISH" "10.1" 1710410400 7 1001 0 4\n'),
        (
            "Grid Engine",
            "# Version: 8.1\nall.q:n1:lab:ann:fit:7:sge:0:1710410400:1710410405:1710411005:0:0:600\n",
        ),
        ("Grid Engine", "=====\nqname        all.q\nhostname     n1\n"),
        ("Flux", json.dumps({"jobs": [{"id": 7, "t_submit": 1.5}]})),
        ("qstat", json.dumps({"pbs_version": "23.06", "Jobs": {"7.s": {"job_state": "F"}}})),
        ("LSF", "Summary of time:\nJOBID  USER  JOB_NAME  PEND  RUN\n7  ann  fit  1  600\n"),
        ("qstat", "Job id  Name  User  Time Use S Queue\n------  ----  ----  -------- - -----\n"),
        ("qstat", "Job Id: 7.server\n    Job_Name = fit\n"),
    ],
)
def test_another_schedulers_file_is_named(tmp_path, name, content):
    with pytest.raises(CoralQError, match=rf"this is .*{name}.*CSV or Parquet table") as refusal:
        read(tmp_path, content)
    assert "sacct" not in str(refusal.value)
