import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralq_workloads.pbs_records import parse_record, parse_walltime

PROPERTIES = "is_job user account name queue submit_s start_s end_s request_s runtime_s processors state"


def ended(text, job_id="7.head"):
    return parse_record(f"03/01/2024 10:00:00;E;{job_id};{text}\r\n")


def test_an_end_record_gives_the_job():
    record = ended(
        'user=ada group=lab account="wind; tunnel" jobname=my run;2 queue=short ctime=100 qtime=101 etime=0 '
        "start=160 Resource_List.ncpus=8 Resource_List.walltime=02:00:00 end=400 Exit_status=0 "
        "note='a b=c' resources_used.walltime=00:03:5"
    )
    assert (record.user, record.account, record.name, record.queue) == (
        "ada",
        "wind; tunnel",
        "my run;2",
        "short",
    )
    assert (record.submit_s, record.eligible_s, record.start_s, record.end_s) == (100, None, 160, 400)
    assert (record.request_s, record.runtime_s, record.processors) == (7200, 240, 8)
    assert record.fields["note"] == "a b=c"


@pytest.mark.parametrize("name", ["x user=root", "x start=1 end=2", 'say "hi', "it's", "a queue=b", ""])
def test_a_name_changes_no_other_field(name):
    record = ended(f"user=ada jobname={name} queue=short ctime=100 start=160 end=400 account='it'")
    assert (record.name, record.user, record.queue, record.runtime_s) == (name, "ada", "short", 240)


@pytest.mark.parametrize(
    ("text", "processors"),
    [
        ("Resource_List.select=2:ncpus=8:mem=1gb+ncpus=4+3:mem=2gb", 23),
        ("Resource_List.ncpus=1 Resource_List.nodes=2:ppn=8:fast+n7:ppn=2", 18),
        ("Resource_List.nodect=2:ppn=24:gpu=4", 48),
        ("Resource_List.procs=12", 12),
        ("Resource_List.nodes=1pn=4 exec_host=b1/0-3", 4),
        ("exec_host=a/0*13+b/1*13", 26),
        ("exec_host=a/7+a/6+b/0-3,8,10-11", 9),
        ("Resource_List.nodes=3", 3),
        ("user=ada", None),
    ],
)
def test_size_is_found_wherever_it_stands(text, processors):
    assert ended(text).processors == processors


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("12767", 12767), ("19:23:4", 69784), ("05:00", 300), ("1:00:00:01", 86401), ("", None), ("soon", None)],
)
def test_walltime(text, seconds):
    assert parse_walltime(text) == seconds


@pytest.mark.parametrize(
    ("status", "used", "state"),
    [
        (0, 60, "COMPLETED"),
        (1, 5, "FAILED"),
        (271, 5, "CANCELLED"),
        (271, 70, "TIMEOUT"),
        (-29, 59, "TIMEOUT"),
    ],
)
def test_state(status, used, state):
    assert (
        ended(f"Resource_List.walltime=60 Exit_status={status} resources_used.walltime={used}").state == state
    )


def test_only_jobs_and_array_tasks_are_jobs():
    ids = ["7", "7[3].head", "7.[head]", "7[].head", "R7.head", "license"]
    assert [ended("", job_id).is_job for job_id in ids] == [True, True, True, False, False, False]


def test_other_lines():
    assert parse_record("03/01/2024 10:00:00;A;7.head;Job deleted, user=root said so").fields == {}
    assert parse_record("03/01/2024 10:00:00;C;7.head;").kind == "C"
    assert parse_record("20240301:03/01/2024 10:00:00;D;7;requestor=ada@x").logged_at == "03/01/2024 10:00:00"
    assert parse_record("JobID|State") is None


@given(
    st.lists(st.sampled_from([*"= \"':+/*-,07a", "exec_host=", "Resource_List.select=", "ncpus=", "start="]))
)
def test_no_text_raises(parts):
    record = ended("".join(parts))
    found = {name: getattr(record, name) for name in PROPERTIES.split()}
    assert found["processors"] is None or found["processors"] > 0


def test_public_samples_give_their_known_totals(data):
    with (data / "samples/SOURCES.tsv").open() as table:
        samples = [row for row in csv.DictReader(table, delimiter="\t") if row["file"].startswith("pbs/")]
    assert samples
    for sample in samples:
        records = [
            parse_record(line) for line in (data / "samples" / sample["file"]).read_text().splitlines()
        ]
        ends = [record for record in records if record.kind == "E" and record.is_job]
        assert len(ends) == int(sample["finished_jobs"])
        assert all(record.processors for record in ends)
        held_s = sum(record.end_s - record.start_s for record in ends)
        assert held_s == pytest.approx(int(sample["sum_elapsed_s"]), abs=2)
        assert sum(record.runtime_s != record.end_s - record.start_s for record in ends) <= 1
