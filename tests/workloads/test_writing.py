"""The SWF writer, synthetic logs and durations."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_common.durations import parse_duration
from coralq_workloads import CoralQError, Workload, read_log, synthetic_log, write_swf
from coralq_workloads.swf_format import check_swf_name
from log_samples import assert_jobs, csv_table, jobcomp, json_job, read, sacct, sacct_json, sacct_row

number_or_unknown = st.integers(0, 10**9).map(str) | st.just("")
seconds = st.integers(1, 10**8) | st.floats(0.001, 10**8)
swf_job = st.fixed_dictionaries(
    dict.fromkeys(("user", "name", "account", "queue"), number_or_unknown)
    | dict.fromkeys(("submit_s", "runtime_s", "request_s"), seconds)
    | {
        "job_id": st.integers(0, 10**9).map(str),
        "wait_s": seconds | st.just(np.nan),
        "processors": st.integers(1, 5000),
        "state": st.sampled_from(["completed", "failed", "cancelled", ""]),
    }
)
word = st.text("abcXYZ019_-é", min_size=1, max_size=12)
slurm_job = st.tuples(
    word,
    word,
    st.integers(0, 10**7),
    st.integers(0, 10**6),
    st.integers(1, 10**7),
    st.integers(1, 10**5).map(lambda minutes: 60 * minutes),
    st.integers(1, 10**6),
    st.sampled_from(["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT"]),
    st.text("ab1 |,;=<>'$é漢", max_size=12).map(str.strip),
)


@settings(max_examples=60)
@given(st.lists(swf_job, min_size=1, max_size=8), st.sampled_from(["", ".gz", ".bz2", ".xz"]))
def test_swf_written_then_read_is_the_same(tmp_path, jobs, suffix):
    facts = {
        "credit": "A Donor",
        "epoch_s": 1.7e9,
        "size": "nodes",
        "timezone": "Europe/Oslo",
        "synthetic": True,
    }
    log = replace(Workload.from_table(pd.DataFrame(jobs), 5000), **facts)
    write_swf(log, tmp_path / f"log.swf{suffix}")
    back = read_log(tmp_path / f"log.swf{suffix}")
    pd.testing.assert_frame_equal(back.jobs, log.jobs, check_exact=True)
    assert ({name: getattr(back, name) for name in facts}, back.processors) == (facts, 5000)


@settings(max_examples=40)
@given(st.lists(slurm_job, min_size=1, max_size=6))
def test_any_jobs_read_back_from_each_format(tmp_path, drawn):
    jobs = sorted(((number, *job) for number, job in enumerate(drawn, start=1)), key=lambda job: job[3])
    exports = sacct([sacct_row(job) for job in jobs]), sacct_json([json_job(job) for job in jobs])
    for content in (*exports, jobcomp(jobs), csv_table(jobs)):
        assert_jobs(read(tmp_path, content), jobs)


def test_names_become_numbers_and_partitions_keep_theirs(tmp_path):
    write_swf(read(tmp_path, sacct()), tmp_path / "out.swf")
    assert read_log(tmp_path / "out.swf").jobs["user"].tolist() == ["1", "2", "1", "3"]
    assert read_log(tmp_path / "out.swf", partitions=["gpu"]).jobs["job_id"].tolist() == ["102"]


def test_anonymising_hides_names_and_numbers_alike(tmp_path):
    log = read(tmp_path, sacct().replace("ann", "54321").replace("bob", "54322").replace("cy", "54323"))
    write_swf(log, tmp_path / "out.swf", anonymise=True)
    assert not re.search(r"\b(5432.|10[1-4]|cpu|gpu|lab|relax)\b", (tmp_path / "out.swf").read_text())
    back = read_log(tmp_path / "out.swf").jobs
    assert back["user"].tolist() == ["1", "2", "1", "3"]
    assert back.select_dtypes("number").iloc[:, :5].equals(log.jobs.select_dtypes("number").iloc[:, :5])


def test_a_synthetic_log_is_seeded():
    assert synthetic_log(300, seed=1).jobs.equals(synthetic_log(300, seed=1).jobs)
    assert not synthetic_log(300, seed=1).jobs.equals(synthetic_log(300, seed=2).jobs)


def test_a_synthetic_log_has_the_habits_of_users():
    log = synthetic_log(3000, processors=64, users=10, load=0.7)
    jobs = log.jobs
    assert (len(jobs), log.dropped, log.synthetic, jobs["user"].nunique()) == (3000, {}, True, 10)
    assert (jobs["request_s"] % 600 == 0).all()
    assert jobs["name"].nunique() <= 30
    medians = jobs.groupby("state")["runtime_s"].median()
    assert medians["failed"] < 60 < medians["completed"]
    offered = (jobs["runtime_s"] * jobs["processors"]).sum() / (64 * np.ptp(jobs["submit_s"]))
    assert offered == pytest.approx(0.7, rel=0.1)


@pytest.mark.parametrize("settings", [{"jobs": 0}, {"load": float("nan")}, {"users": 0}, {"seed": -1}])
def test_impossible_synthetic_logs(settings):
    with pytest.raises(CoralQError):
        synthetic_log(**settings)


def test_a_table_without_a_needed_column():
    with pytest.raises(CoralQError, match="lacks the columns request_s"):
        Workload.from_table({"submit_s": [0], "runtime_s": [1], "processors": [1]})


@pytest.mark.parametrize(
    ("text", "expected_s"),
    [("90", 5400), ("48h", 172_800), ("1h30m", 5400), ("1.5 D", 129_600), ("10:30", 630), ("2:00:00", 7200),
     ("1-12", 129_600), ("3-00:30", 261_000), ("1-00:00:01", 86_401)],
)  # fmt: skip
def test_durations(text, expected_s):
    assert parse_duration(text) == expected_s


@pytest.mark.parametrize("text", ["", "soon", "-5", "1:2:3:4", "5 years", "nan"])
def test_what_is_no_duration(text):
    with pytest.raises(CoralQError, match="not a duration"):
        parse_duration(text)


def test_a_gzip_file_holds_neither_a_scratch_name_nor_a_time(tmp_path):
    for name in ("a.swf.gz", "b.SWF.GZ"):
        write_swf(synthetic_log(20), tmp_path / name)
    packed = (tmp_path / "a.swf.gz").read_bytes()
    assert packed == (tmp_path / "b.SWF.GZ").read_bytes()
    assert packed[:8] == b"\x1f\x8b\x08" + bytes(5)


def test_an_inferred_size_stays_inferred(tmp_path):
    write_swf(read(tmp_path, sacct()), tmp_path / "out.swf")
    assert read_log(tmp_path / "out.swf").processors_inferred
    assert not read_log(tmp_path / "out.swf", processors=2000).processors_inferred


@pytest.mark.parametrize("name", ["a.csv", "a.JSON.gz", "a.swf.zst", "a.swf.zip", "a.tar.gz"])
def test_a_name_must_not_promise_another_format(name):
    check_swf_name(Path("jobs.csv.swf"))
    with pytest.raises(CoralQError, match="only SWF"):
        check_swf_name(Path(name))
