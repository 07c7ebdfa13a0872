import json

from coralq_workloads import read_log, synthetic_log
from log_samples import JOBS, T0, sacct


def test_a_converted_log_holds_the_same_jobs(coralq, tmp_path):
    out = tmp_path / "site.swf.gz"
    done = coralq("convert", "-", "--out", out, "--anonymise", "--timezone", "UTC", "--json", input=sacct())
    assert json.loads(done.stdout)["jobs"] == 4
    log = read_log(out)
    assert (log.format, log.epoch_s, log.processors) == ("swf", T0, 1032)
    assert log.jobs.select_dtypes("number").iloc[:, :5].to_numpy().tolist() == [
        list(job[3:8]) for job in JOBS
    ]
    assert log.jobs["job_id"].tolist() == ["1", "2", "3", "4"]


def test_the_log_itself_is_never_replaced(coralq, tmp_path):
    (log := tmp_path / "jobs.txt").write_text(sacct())
    assert "being read" in coralq("convert", tmp_path, "-o", log, expect=2).stderr
    assert log.read_text() == sacct()


def test_swf_is_not_written_under_another_formats_name(coralq, tmp_path):
    assert "only SWF" in coralq("convert", "-", "-o", tmp_path / "jobs.csv", input=sacct(), expect=2).stderr
    assert "only SWF" in coralq("generate", tmp_path / "jobs.csv", expect=2).stderr


def test_a_generated_log_stays_labelled_as_synthetic(coralq, tmp_path):
    coralq("generate", tmp_path / "made.swf", "--jobs", 50, "--seed", 3)
    log = read_log(tmp_path / "made.swf")
    assert log.synthetic
    assert log.jobs["runtime_s"].equals(synthetic_log(50, seed=3).jobs["runtime_s"])


def test_a_name_that_ends_in_parquet_keeps_the_names(coralq, tmp_path):
    (log := tmp_path / "jobs.txt").write_text(sacct())
    coralq("convert", log, "--out", out := tmp_path / "jobs.parquet")
    assert read_log(out).jobs["user"].tolist() == [job[1] for job in JOBS]
