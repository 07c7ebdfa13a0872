"""sacct's text, and what it does that a table would not."""

import pytest

from coralq_workloads import CoralQError
from coralq_workloads.readers import text
from coralq_workloads.readers.parsed import SACCT_FIELDS
from log_samples import FIELDS, JOBS, T0, assert_jobs, fixed_width, read, sacct, sacct_row, said

ROWS = [sacct_row(job) for job in JOBS]


def one(tmp_path, without=(), options=None, **changes):
    row = {name: value for name, value in sacct_row(**changes).items() if name not in without}
    return read(tmp_path, sacct([row]), **options or {})


def step(job_id):
    return sacct_row(JobID=job_id, User="", Partition="", Timelimit="", JobName="batch")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("trailing", [True, False])
@pytest.mark.parametrize("separator", ["|", "^|^", ",", ";", "\t", "@", "||"])
def test_any_delimiter_with_or_without_a_header(tmp_path, separator, trailing, header):
    log = read(
        tmp_path, sacct(None, separator, separator * trailing, header), fields=None if header else FIELDS
    )
    assert log.format == "sacct"
    assert_jobs(log)


@pytest.mark.parametrize("header", [True, False])
def test_fixed_width(tmp_path, header):
    assert_jobs(read(tmp_path, fixed_width(header=header), fields=None if header else FIELDS))


def test_fixed_width_after_an_editor_stripped_it(tmp_path):
    stripped = "\n".join(line.rstrip() for line in fixed_width().splitlines())
    assert_jobs(read(tmp_path, stripped))


def test_any_column_order(tmp_path):
    assert_jobs(read(tmp_path, sacct([dict(reversed(row.items())) for row in ROWS])))


def test_no_header_asks_for_the_columns(tmp_path):
    with pytest.raises(CoralQError, match=r"(?s)fields=.*sacct -a"):
        read(tmp_path, sacct(header=False))


def test_a_pasted_command_gives_the_columns(tmp_path):
    log = read(tmp_path, f"[ann@login ~]$ sacct -n -P --format={FIELDS}\n{sacct(header=False)}")
    assert_jobs(log)
    assert "no header" in said(log)


def test_the_recommended_export_needs_no_header(tmp_path):
    more = [
        {"ReqCPUS": row["AllocCPUS"], "Eligible": row["Submit"], "NNodes": "1", "AllocTRES": ""}
        for row in ROWS
    ]
    rows = [
        {name: (row | extra).get(name, "") for name in SACCT_FIELDS.split(",")}
        for row, extra in zip(ROWS, more, strict=True)
    ]
    assert_jobs(read(tmp_path, sacct(rows, header=False)))


@pytest.mark.parametrize("write", [sacct, fixed_width])
def test_the_default_columns_are_refused_with_the_command(tmp_path, write):
    names = ("JobID", "JobName", "Partition", "Account", "AllocCPUS", "State")
    with pytest.raises(
        CoralQError, match=r"(?s)lacks Submit, Elapsed, Timelimit.*sacct -a -X -P .* -o JobID,"
    ):
        read(tmp_path, write([{name: ROWS[0][name] for name in names}]))


def test_steps_are_not_jobs(tmp_path):
    ids = ["123_4", "123_[9-11,13]", "123+1"]
    steps = [step(name) for name in ("123_4.batch", "123_4.extern", "123+1.0")]
    log = read(tmp_path, sacct([sacct_row(JobID=name) for name in ids] + steps))
    assert (log.jobs["job_id"].tolist(), log.skipped, log.dropped) == (ids, {"step": 3}, {})


def test_the_raw_id_stands_in_for_a_cut_one(tmp_path):
    rows = [sacct_row(JobID="123_4", JobIDRaw="127"), sacct_row(JobID="123456789_100", JobIDRaw="128")]
    assert read(tmp_path, fixed_width(rows)).jobs["job_id"].tolist() == ["123_4", "128"]


def test_cut_ids_are_neither_merged_nor_taken_for_jobs(tmp_path):
    rows = [sacct_row(JobID="123456789_100"), step("123456789_100.batch"), sacct_row(JobID="123456789_101")]
    log = read(tmp_path, fixed_width(rows))
    assert (len(log), log.skipped, log.dropped) == (2, {"step": 1}, {})


def test_cut_values(tmp_path):
    rows = [
        sacct_row(State="CANCELLED by 1234", User="a-very-long-name"),
        sacct_row(JOBS[1], State="OUT_OF_MEMORY"),
        sacct_row(JOBS[2], Timelimit="Partition+"),
    ]
    log = read(tmp_path, fixed_width(rows))
    assert (log.jobs["state"].tolist(), log.dropped) == (["cancelled", "failed"], {"no_request": 1})
    assert "User are cut" in said(log)


def test_a_long_duration_that_is_cut(tmp_path):
    jobs = [(101, "ann", "cpu", 0, 5, 900_007, 365 * 86400, 4, "COMPLETED", "relax")]
    assert_jobs(
        read(tmp_path, fixed_width([sacct_row(jobs[0], Elapsed="10-10:00:+", Timelimit="365-00:00+")])), jobs
    )


def test_a_log_without_users_is_noticed(tmp_path):
    assert "names no users" in said(one(tmp_path, ("User",)))


def test_a_long_duration_pushes_the_rest_of_its_line(tmp_path):
    jobs = [(101, "ann", "cpu", 0, 5, 900_000, 365 * 86400, 1234, "COMPLETED", "relax"), JOBS[1]]
    assert_jobs(read(tmp_path, fixed_width([sacct_row(job) for job in jobs])), jobs)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [("10:05", 605), ("01:10:05", 4205), ("12-01:00:05", 1_040_405), ("00:10.500", 10.5), ("0:10:05", 605),
     ("25:00:00", 90_000), ("12:10:05 AM", 605), ("1 days 00:00:05", 86_405), ("1000-00:00:00", 86_400_000)],
)  # fmt: skip
def test_durations(tmp_path, cell, seconds):
    assert one(tmp_path, Elapsed=cell).jobs["runtime_s"].tolist() == [seconds]


@pytest.mark.parametrize(("cell", "seconds"), [("90", 5400), ("3-00:00", 259_200), ("30:00", 1800)])
def test_requests_are_read_as_sbatch_reads_them(tmp_path, cell, seconds):
    log = one(tmp_path, Timelimit=cell)
    assert log.jobs["request_s"].tolist() == [seconds]
    assert ("read as minutes" in said(log)) == cell.isdigit()


def test_raw_elapsed_is_seconds_but_a_raw_limit_is_minutes(tmp_path):
    log = one(tmp_path, ("Elapsed", "Timelimit"), ElapsedRaw="600", TimelimitRaw="60")
    assert_jobs(log, JOBS[:1])


def test_a_duration_saved_as_a_share_of_a_day_is_not_taken_for_seconds(tmp_path):
    with pytest.raises(CoralQError, match=r"line 2: Elapsed is '0\.00694'"):
        one(tmp_path, Elapsed="0.00694")


@pytest.mark.parametrize("limit", ["UNLIMITED", "Partition_Limit", "INVALID", ""])
def test_a_limit_that_is_no_time(tmp_path, limit):
    assert one(tmp_path, Timelimit=limit).dropped == {"no_request": 1}
    assert_jobs(one(tmp_path, options={"default_request_s": 3600}, Timelimit=limit), JOBS[:1])


@pytest.mark.parametrize(
    "cell",
    [str(T0), f"{T0}000", "2024-03-14T11:00:00+0100", "2024-03-14T04:30:00-05:30", "2024-03-14T10:00:00Z"],
)
def test_times_that_carry_their_zone(tmp_path, cell):
    log = one(tmp_path, ("Start", "End"), {"timezone": "Asia/Tokyo"}, Submit=cell)
    assert log.epoch_s + log.jobs["submit_s"][0] == T0


@pytest.mark.parametrize(
    ("submit", "start", "end", "elapsed", "wait_s"),
    [
        ("03-31T01:50:00", "03-31T03:10:00", "03-31T03:20:00", "00:10:00", 1200),  # An hour is skipped.
        ("10-27T02:50:00", "10-27T02:10:00", "10-27T02:20:00", "00:10:00", 1200),  # An hour is repeated.
        ("10-27T01:50:00", "10-27T02:50:00", "10-27T03:10:00", "00:20:00", 7200),
        ("10-27T01:50:00", "10-27T02:50:00", "10-27T02:10:00", "00:20:00", 3600),
    ],
)
def test_daylight_saving(tmp_path, submit, start, end, elapsed, wait_s):
    times = {"Submit": f"2024-{submit}", "Start": f"2024-{start}", "End": f"2024-{end}"}
    log = one(tmp_path, options={"timezone": "Europe/Oslo"}, Elapsed=elapsed, **times)
    assert log.jobs["wait_s"].tolist() == [wait_s]
    assert "timezone=" not in said(log)


def test_a_wrong_zone_is_noticed_and_leaves_the_runtime_alone(tmp_path):
    times = {"Submit": "2024-03-31T01:00:00", "Start": "2024-03-31T01:55:00", "End": "2024-03-31T03:05:00"}
    log = one(tmp_path, **times)
    assert log.jobs["runtime_s"].tolist() == [600]
    assert "timezone=" in said(log)


def test_the_state_says_whether_a_job_ended(tmp_path):
    rows = [
        sacct_row(JobID="1", State="RUNNING"),
        sacct_row(JobID="2", State="CANCELLED by 1234", End="Unknown"),
        sacct_row(JobID="3", State="PENDING", Start="Unknown", End="Unknown", Elapsed="00:00:00"),
    ]
    log = read(tmp_path, sacct(rows))
    assert (log.jobs["job_id"].tolist(), log.skipped, log.dropped) == (["2"], {"unfinished": 2}, {})
    assert log.unfinished["job_id"].tolist() == ["1", "3"]
    assert log.unfinished["runtime_s"].isna().all()
    assert log.unfinished.dtypes.equals(log.jobs.dtypes)


def test_without_a_state_the_end_says_it(tmp_path):
    assert one(tmp_path, ("State",), End="Unknown").skipped == {"unfinished": 1}
    assert "passes for a finished one" in said(one(tmp_path, ("State", "End")))


@pytest.mark.parametrize("without", [(), ("Elapsed",)])
@pytest.mark.parametrize("start", ["None", "Unknown", ROWS[0]["End"]])
def test_a_job_that_never_started(tmp_path, start, without):
    log = one(tmp_path, without, Start=start, State="CANCELLED", Elapsed="00:00:00")
    assert log.dropped == {"no_runtime": 1}


def test_a_submission_in_1970_is_no_submission(tmp_path):
    log = read(tmp_path, sacct([ROWS[0], sacct_row(JOBS[1], Submit="1970-01-01T01:00:00")]))
    assert (log.epoch_s, log.dropped) == (T0, {"no_submit_time": 1})


def test_a_requeued_job_counts_once(tmp_path):
    earlier = sacct_row(State="REQUEUED", Submit="2024-03-14T10:00:00", Elapsed="00:00:03")
    log = read(tmp_path, sacct([earlier, ROWS[0]]))
    assert_jobs(log, JOBS[:1])
    assert log.skipped == {"requeued": 1}


@pytest.mark.parametrize(
    ("arrival", "submit_s", "wait_s"), [("eligible", T0, 5), ("submit", T0 - 3600, 3605)]
)
def test_a_held_job_arrives_when_it_becomes_eligible(tmp_path, arrival, submit_s, wait_s):
    log = one(
        tmp_path, options={"arrival": arrival}, Submit="2024-03-14T09:00:00", Eligible=ROWS[0]["Submit"]
    )
    assert (log.epoch_s + log.jobs["submit_s"][0], log.jobs["wait_s"][0]) == (submit_s, wait_s)
    assert ("arrival=" in said(log)) == (arrival == "eligible")


@pytest.mark.parametrize(("cell", "count"), [("2K", 2048), ("1.50K", 1536), ("1,024", 1024), ("4.0", 4)])
def test_counts(tmp_path, cell, count):
    assert one(tmp_path, AllocCPUS=cell).jobs["processors"].tolist() == [count]


def test_junk_in_an_unused_column_costs_nothing(tmp_path):
    assert_jobs(one(tmp_path, ReqMem="16?", NCPUS="16?", Eligible="soon", End="later"), JOBS[:1])


@pytest.mark.parametrize(
    ("size", "cells", "count"),
    [
        ("cpus", {"ReqCPUS": "3"}, 3),
        ("cpus", {"ReqCPUS": "0"}, 4),
        ("allocated", {"ReqCPUS": "3"}, 4),
        ("nodes", {"NNodes": "3"}, 3),
        ("nodes", {"AllocTRES": "cpu=8,node=2"}, 2),
        ("gpus", {"AllocTRES": "cpu=8,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=9G"}, 2),
        ("gpus", {"AllocTRES": "gres/gpu:a100=2,gres/gpu:v100=1"}, 3),
        ("gpus", {"AllocGRES": "gpu:k80:4"}, 4),
    ],
)
def test_what_the_size_counts(tmp_path, size, cells, count):
    log = one(tmp_path, options={"size": size}, **cells)
    assert (log.jobs["processors"].tolist(), log.size) == ([count], size)


def test_jobs_that_held_more_than_they_asked_for_are_noticed(tmp_path):
    assert "100% more processor time" in said(one(tmp_path, ReqCPUS="2"))
    assert "size='allocated'" not in said(one(tmp_path, ReqCPUS="4"))


def test_a_job_without_gpus_has_no_size_in_gpus(tmp_path):
    assert one(tmp_path, options={"size": "gpus"}, AllocTRES="cpu=4").dropped == {"no_size": 1}


def test_an_export_of_nodes_names_the_flag(tmp_path):
    with pytest.raises(CoralQError, match="size='nodes'"):
        one(tmp_path, ("AllocCPUS",), NNodes="2")


def with_names(names):
    return [(*job[:-1], name) for job, name in zip(JOBS, names, strict=True)]


@pytest.mark.parametrize("end", ["", "|"])
@pytest.mark.parametrize("name_first", [True, False])
def test_names_that_hold_the_delimiter(tmp_path, name_first, end):
    jobs = with_names(["a|b", "x||7|COMPLETED", 'say "hi', "plain"])
    rows = [sacct_row(job) for job in jobs]
    rows = [{"JobID": "", "JobName": ""} | row for row in rows] if name_first else rows
    assert_jobs(read(tmp_path, sacct(rows, end=end)), jobs)


def test_two_columns_that_may_hold_the_delimiter(tmp_path):
    jobs = with_names(["plain", "plain", "a|b", "plain"])
    jobs[3] = (104, "bob", *jobs[3][2:])
    order = {"JobID": "", "JobName": "", "User": "", "Constraints": ""}
    rows = [order | sacct_row(job) for job in jobs]
    rows[3]["Constraints"] = "[intel|amd]"
    assert_jobs(read(tmp_path, sacct(rows)), jobs)
    rows[3]["User"] = "stranger"  # Now the user may as well be `[intel`.
    assert read(tmp_path, sacct(rows)).dropped == {"malformed": 1}


def test_lists_in_a_comma_separated_export(tmp_path):
    rows = [{"JobID": "", "AllocTRES": "cpu=4,gres/gpu=2", "NodeList": "n[1,3]"} | row for row in ROWS]
    rows = [{name: row[name] for name in row if name not in ("Account", "Partition")} for row in rows]
    rows = [{"JobID": "", "User": ""} | row for row in rows]
    log = read(tmp_path, sacct(rows, ","), size="gpus")
    assert log.jobs[["user", "processors"]].to_numpy().tolist() == [[job[1], 2] for job in JOBS]


@pytest.mark.parametrize("block_size", [170, 211, 333, 1 << 20])
@pytest.mark.parametrize("end", ["", "|"])
@pytest.mark.parametrize("last", [True, False])
def test_a_submit_line_of_several_lines(tmp_path, monkeypatch, last, end, block_size):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_size)
    line = {"SubmitLine": 'sbatch --wrap echo "1\n\ncat a | sort\ndone 2'}
    rows = [row | line if last else {"JobID": "", "User": ""} | line | row for row in ROWS]
    rows[0]["SubmitLine"] = "sbatch run.sh"
    assert_jobs(read(tmp_path, sacct(rows, end=end)))


@pytest.mark.parametrize("write", [sacct, fixed_width])
def test_exports_joined_with_cat(tmp_path, write):
    log = read(tmp_path, write(ROWS[:3]) + write(ROWS[1:]))
    assert_jobs(log)
    assert log.skipped == {"duplicate": 2}


def test_a_second_header_with_other_columns_is_refused(tmp_path):
    with pytest.raises(CoralQError, match=r"line 6: a second header"):
        read(tmp_path, sacct() + sacct([dict(reversed(row.items())) for row in ROWS]))


def test_mixed_clusters_are_noticed(tmp_path):
    assert "clusters a, b" in said(
        read(tmp_path, sacct([sacct_row(Cluster="a"), sacct_row(JOBS[1], Cluster="b")]))
    )
