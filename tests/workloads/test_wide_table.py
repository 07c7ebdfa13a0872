"""What jobs asked for and got, and the jobs that did not finish."""

from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest

from coralq_workloads import CoralQError, Job, Workload, read_log, write_parquet, write_swf
from coralq_workloads.readers.parsed import SACCT_FIELDS
from coralq_workloads.table import DETAILS
from coralq_workloads.timeline import job_records
from log_samples import JOBS, T0, jobcomp, json_job, pbs, read, sacct, sacct_json, sacct_row, stamp, table

WIDE = {
    "JobID": "100_7",
    "QOS": "high",
    "Reservation": "course",
    "Comment": "a|b\nc",
    "Constraints": "amd|ssd",
    "Eligible": stamp(T0),
    "ReqCPUS": "2",
    "ReqNodes": "1",
    "NNodes": "2",
    "ReqTRES": "cpu=2,gres/gpu:A100=3,gres/gpu=3,mem=1.50G,node=1",
    "AllocTRES": "cpu=4,gres/gpu=8,mem=9G,node=2",
    "NodeList": "n[1-2]",
    "Priority": "4294901718",
}
READ = {
    "nodes": 1,
    "cpus": 2,
    "memory_mib": 1536,
    "gpus": 3,
    "gpu_type": "A100",
    "constraints": "amd|ssd",
    "qos": "high",
    "reservation": "course",
    "comment": "a|b\nc",
    "array_id": "100",
    "priority": 4294901718,
    "allocated_cpus": 4,
    "allocated_nodes": 2,
    "node_list": "n[1-2]",
    "nice": 0,
    "preempted": 0,
}


def advised(*changes):
    return sacct(
        [{name: sacct_row(**WIDE | each)[name] for name in SACCT_FIELDS.split(",")} for each in changes]
    )


def known(workload):
    return {name: value for name, value in workload.jobs.iloc[0][list(DETAILS)].items() if value}


def test_the_advised_export_fills_every_column(tmp_path):
    log = read(tmp_path, advised({"JobName": "x|y"}))
    assert log.jobs.iloc[0][list(DETAILS)].to_dict() == READ
    (job,) = job_records(log)
    assert job == Job(
        "100_7", "ann", 0, 3600, 2, "x|y", "lab", "cpu", *(READ[name] for name in Job._fields[8:])
    )


@pytest.mark.parametrize("blank", [True, False])
def test_an_export_that_hides_what_the_scheduler_decided(tmp_path, blank):
    hidden = ("Start", "End", "Priority", "NodeList")
    row = sacct_row(**WIDE | {"Comment": "", "Eligible": stamp(T0 + 3)} | dict.fromkeys(hidden, ""))
    log = read(tmp_path, sacct([{name: row[name] for name in row if blank or name not in hidden}]))
    assert log.jobs.iloc[0][["submit_s", "runtime_s", "priority", "gpus"]].tolist() == [3, 600, 0, 3]
    assert log.jobs["wait_s"].isna().all()


@pytest.mark.parametrize(
    ("cells", "column", "value"),
    [
        ({"ReqMem": "2Gc"}, "memory_mib", 8192),
        ({"ReqMem": "500Mn", "NNodes": "3"}, "memory_mib", 1500),
        ({"ReqMem": "2147486648Mn"}, "memory_mib", 12_000),
        ({"ReqMem": "1T", "NNodes": "3"}, "memory_mib", 1 << 20),
        ({"ReqMem": "0?", "AllocTRES": "cpu=4,mem=512K"}, "memory_mib", 0.5),
        ({"ReqGRES": "gpu:k80:2", "NNodes": "3"}, "gpus", 6),
        ({"ReqTRES": "cpu=4,mem=1G", "AllocTRES": "gres/gpu=4"}, "gpus", 0),
        ({"ReqTRES": "cpu=4,node=1", "AllocTRES": "gres/gpu=4"}, "gpus", 4),
        ({"ReqTRES": "gres/gpu=1", "AllocTRES": "gres/gpu:v100=1"}, "gpu_type", ""),
        ({"AllocTRES": "gres/gpu:v100=1"}, "gpu_type", "v100"),
        ({"ReqNodes": "many", "NNodes": "3"}, "nodes", 3),
        ({"Nice": "-5"}, "nice", -5),
        ({"State": "PREEMPTED"}, "preempted", 1),
    ],
)
def test_requests_in_every_spelling(tmp_path, cells, column, value):
    assert read(tmp_path, sacct([sacct_row(**cells)])).jobs[column].tolist() == [value]


def test_json(tmp_path):
    job = json_job() | {"qos": "high", "comment": {"job": "why"}, "reservation": {"name": 0}, "nodes": "n1"}
    job |= {"array": {"job_id": 99, "task_id": 2}, "required": {"CPUs": 2, "memory_per_cpu": 100}}
    job["tres"]["requested"] = [{"type": "gres", "name": "gpu:h100", "count": 1}]
    assert known(read(tmp_path, sacct_json([job]))) == {
        "cpus": 2, "memory_mib": 200, "gpus": 1, "gpu_type": "h100", "qos": "high", "comment": "why",
        "array_id": "99", "allocated_cpus": 4, "node_list": "n1",
    }  # fmt: skip


def test_jobcomp(tmp_path):
    content = jobcomp(JOBS[:1]).replace("Account=", "Tres=cpu=4,mem=2G QOS=low ReservationName= Account=")
    assert known(read(tmp_path, content)) == {
        "nodes": 1, "cpus": 4, "memory_mib": 2048, "qos": "low", "allocated_cpus": 4, "allocated_nodes": 1,
        "node_list": "n1",
    }  # fmt: skip


def test_pbs(tmp_path):
    more = (
        "exec_host=a/0*4+b/0*4 Resource_List.mem=2gb Resource_List.select=2:ngpus=1:gpu_type=t4 resvname=R7"
    )
    content = pbs(JOBS[:1]).replace(";101;", ";101[3].s;").replace(" end=", f" {more} end=")
    assert known(read(tmp_path, content)) == {
        "nodes": 2, "cpus": 4, "memory_mib": 2048, "gpus": 2, "gpu_type": "t4", "reservation": "R7",
        "array_id": "101", "allocated_cpus": 8, "allocated_nodes": 2, "node_list": "a,b",
    }  # fmt: skip


def test_a_table_names_its_own_columns(tmp_path):
    content = table().assign(mem=2, qos="low").to_csv(index=False)
    assert known(read(tmp_path, content, columns={"memory_mib": "mem:GiB"})) == {
        "memory_mib": 2048,
        "qos": "low",
    }


def test_a_workload_built_by_hand_gets_the_other_columns():
    log = Workload(table())
    assert (known(log), job_records(log)[0][8:]) == ({}, Job("", "", 0, 0, 0)[8:])
    log.jobs.loc[0, "gpus"] = 2
    assert known(log) == {"gpus": 2}


WAITING = {"Start": "None", "Elapsed": "00:00:00", "NodeList": "None assigned", "Comment": ""}
MIXED = advised(
    {"JobID": "1"},
    {"JobID": "2", "State": "RUNNING", "End": "Unknown"},
    {"JobID": "3", "State": "PENDING"} | WAITING | {"Start": stamp(T0 + 99)},
    {"JobID": "4", "State": "CANCELLED by 7"} | WAITING,
    {"JobID": "5", "State": "CANCELLED by 7", "Eligible": "Unknown"} | WAITING,
)


def test_jobs_that_run_wait_or_gave_up(tmp_path):
    log = read(tmp_path, MIXED)
    assert log.unfinished[["job_id", "wait_s"]].fillna(-1).to_numpy().tolist() == [["2", 5], ["3", -1]]
    columns = ["job_id", "submit_s", "wait_s", "runtime_s", "allocated_cpus", "node_list"]
    assert log.unstarted[columns].to_numpy().tolist() == [["4", 0, 605, 0, 0, ""], ["5", 605, 0, 0, 0, ""]]
    assert (log.dropped, log.unstarted.dtypes.equals(log.jobs.dtypes)) == ({"no_runtime": 2}, True)


def test_swf_keeps_memory(tmp_path):
    write_swf(read(tmp_path, MIXED), tmp_path / "out.swf")
    assert known(read_log(tmp_path / "out.swf")) == {"memory_mib": 1536}


def test_parquet_keeps_everything(tmp_path):
    log = replace(read(tmp_path, MIXED, size="nodes"), synthetic=True)
    write_parquet(log, path := tmp_path / "out.parquet")
    back = read_log(path)
    for part in ("jobs", "unfinished", "unstarted"):
        ours = getattr(log, part)
        pd.testing.assert_frame_equal(getattr(back, part), ours.assign(submit_s=ours["submit_s"] + T0))
    assert (back.size, back.processors, back.timezone, back.synthetic) == ("nodes", 2, "UTC", True)
    assert read_log(path, size="gpus").processors == 3
    pq.write_table(pq.read_table(path).replace_schema_metadata({"coralq": '{"version": 2}'}), path)
    with pytest.raises(CoralQError, match="a newer CoralQ wrote it"):
        read_log(path)


def test_the_first_version_of_the_parquet_metadata(tmp_path):
    table().to_parquet(path := tmp_path / "out.parquet")
    facts = '{"version": 1, "processors": 4000, "size": "nodes", "credit": "A Donor"}'
    pq.write_table(pq.read_table(path).replace_schema_metadata({"coralq": facts}), path)
    log = read_log(path)
    assert (len(log), log.processors, log.size, log.credit) == (4, 4000, "nodes", "A Donor")


def test_anonymised_parquet_names_nothing(tmp_path):
    write_parquet(read(tmp_path, MIXED), path := tmp_path / "out.parquet", anonymise=True)
    texts = pd.read_parquet(path).select_dtypes("str").drop(columns=["state", "gpu_type"])
    assert set(texts.to_numpy().ravel()) <= {"", *"12345"}
