"""What every command that takes a log does with it, and the schedules that `replay` writes."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_backfill_sim import replay
from coralq_backfill_sim.schedule import place
from coralq_workloads import synthetic_log
from log_samples import JOBS, pbs, sacct, sacct_row, swf


def test_inspect_takes_a_folder_a_file_and_a_pipe(coralq, tmp_path):
    (tmp_path / "days").mkdir()
    (tmp_path / "days" / "20240314").write_text(pbs(JOBS[:2]))
    (tmp_path / "more").write_text(pbs(JOBS[1:3]))
    (tmp_path / "piped").write_bytes(gzip.compress(pbs(JOBS[3:]).encode()))
    with (tmp_path / "piped").open("rb") as pipe:
        done = coralq(
            "inspect", "days", "more", "-", "--partition", "cpu", "--json", stdin=pipe, cwd=tmp_path
        )
    facts = json.loads(done.stdout)
    assert (facts["format"], facts["jobs"], facts["dropped"]) == ("pbs", 3, {"other_partition": 1})
    assert (facts["runtime_sum_s"], facts["request_sum_s"]) == (600 + 7 + 3605, 3600 + 1800 + 3600)
    assert (facts["skipped"]["duplicate"], facts["processors"], facts["processors_inferred"]) == (1, 8, True)
    assert "peak in use" in done.stderr


def test_inspect_in_words(coralq):
    rows = [
        sacct_row(Partition="\x07bell"),
        sacct_row(JOBS[1], Timelimit="UNLIMITED"),
        sacct_row(JOBS[2], State="R"),
    ]
    shown = coralq("inspect", "-", input=sacct(rows)).stdout
    for words in ("Usable jobs: 1,", "2024-03-14T10:00:00", "1 no_request", "1 unfinished", r"\x07bell"):
        assert words in shown


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (swf()[:-20], "truncated"),
        (swf([(*job[:6], -1, *job[7:]) for job in JOBS]), "records the requests"),
        (swf([(*job[:4], -1, *job[5:]) for job in JOBS]).replace("MaxProcs", "Note"), "--processors"),
    ],
    ids=["empty", "truncated", "no requests", "unknown size"],
)
def test_a_log_that_cannot_be_replayed(coralq, content, message):
    done = coralq("replay", "-", "--policy", "easy", "--json", input=content, expect=2)
    assert (done.stdout, message in done.stderr) == ("", True)


def test_a_formula_stays_text_in_the_schedule(coralq, tmp_path):
    log = sacct([sacct_row(JobName="=cmd()", User="@ann"), sacct_row(JOBS[1], JobName="<script>")])
    coralq("replay", "-", "--policy", "easy", "--schedule", tmp_path / "out.csv", input=log)
    written = pd.read_csv(tmp_path / "out.csv")
    assert written[["user", "name"]].to_numpy().tolist() == [["'@ann", "'=cmd()"], ["bob", "<script>"]]


def test_evalys_gets_one_file_for_each_run(coralq, tmp_path):
    runs = ("--policy", "easy", "--policy", "fcfs", "--schedule-format", "evalys", "--processors", 1028)
    done = coralq("replay", "-", *runs, "--schedule", "s.csv", "--json", input=sacct(), cwd=tmp_path)
    assert json.loads(done.stdout)["written"] == ["s-easy-request.csv", "s-fcfs-request.csv"]
    jobs = pd.read_csv(tmp_path / "s-easy-request.csv")
    assert jobs["allocated_resources"].tolist() == ["0-3", "4-1027", "0-1", "0-7"]
    assert jobs["starting_time"].tolist() == [0, 61, 600, 61 + 90_061]
    assert (jobs["finish_time"] - jobs["submission_time"]).tolist() == jobs["turnaround_time"].tolist()


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_placed_jobs_never_share_a_processor(seed):
    schedule = replay(synthetic_log(150, processors=24, load=0.9, seed=seed))
    busy_until = np.zeros(24)
    placed = list(place(schedule, np.arange(150)))
    assert sorted(row for row, _ in placed) == list(range(150))
    for row, ranges in placed:
        held = [processor for low, end in ranges for processor in range(low, end)]
        assert len(set(held)) == schedule.workload.jobs["processors"][row]
        assert (busy_until[held] <= schedule.start_s[row]).all()
        busy_until[held] = schedule.end_s[row]
