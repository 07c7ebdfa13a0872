"""Files as editors, terminals and spreadsheets save them, and files that are damaged."""

import bz2
import gzip
import io
import lzma
import random
import re
import tarfile
import zipfile
from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralq_workloads import CoralQError
from coralq_workloads.readers import sacct_json as json_reader
from coralq_workloads.readers import sources, text
from log_samples import (
    JOBS,
    assert_jobs,
    csv_table,
    fixed_width,
    jobcomp,
    pbs,
    read,
    sacct,
    sacct_json,
    sacct_row,
    said,
    swf,
    table,
)

WRITERS = [sacct, fixed_width, sacct_json, jobcomp, pbs, csv_table, swf]


def zipped(data, name="logs/jobs"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        entry = tarfile.TarInfo("accounting/20240314")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


PACKERS = {
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
    "tar.gz": lambda data: gzip.compress(tarred(data), mtime=0),
}
SAVED = {
    "a byte-order mark": lambda content: content.encode("utf-8-sig"),
    "UTF-16": lambda content: content.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda content: content.encode("utf-16-be"),
    "CRLF": lambda content: content.replace("\n", "\r\n"),
    "CR": lambda content: content.replace("\n", "\r"),
    "no last line end": lambda content: content.removesuffix("\n"),
    "empty rows": lambda content: "\n \n" + content[:-1].replace(" \n1", " \n\n1") + "\n\n  \n",
    "a title": lambda content: "Jobs of March 2024, by user\n\n" + content,
    "a prompt": lambda content: (
        "[ann@login ~]$ sacct -o JobID,User,Submit,Elapsed,Timelimit,NCPUS\n" + content
    ),
    "a code fence": lambda content: f"```\n{content}```\n",
    "colours": lambda content: content.replace("10", "\x1b[01;31m10\x1b[m\x1b[K"),
    "zeros after a crash": lambda content: content + "\0" * 40,
}


@pytest.mark.parametrize("write", WRITERS)
def test_saved_forms_read_as_the_clean_file(tmp_path, write):
    clean = read(tmp_path, write())
    forms = {name: save(write()) for name, save in SAVED.items()}
    for name, content in (forms | {name: pack(write().encode()) for name, pack in PACKERS.items()}).items():
        log = read(tmp_path, content)
        assert log.jobs.equals(clean.jobs), name
        assert (log.format, log.dropped, log.epoch_s) == (clean.format, {}, clean.epoch_s), name


@pytest.mark.parametrize(
    "content",
    [
        sacct().encode("cp1252"),
        sacct().replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        sacct().lower().replace("jobid", "JOB ID"),
        sacct(separator=" | "),
        "sep=;\n" + sacct(separator=";") + ";;;;;;;;;;;\n",
        "".join(f'"{line}"\n' for line in sacct(separator='","').splitlines()),
        sacct(separator=",").replace(",1024,", ',"1,024",'),
        sacct(separator=";").replace(";1024;", ";1.024;"),
        re.sub(r"(?m)^(\d+)", r"\1.0", sacct()),
        "".join(
            f"| {line} |\n" for line in sacct(separator=" | ").replace("\n", "\n--- | ---\n", 1).splitlines()
        ),
    ],
    ids=lambda _: "",
)
def test_tables_in_other_spellings(tmp_path, content):
    assert_jobs(read(tmp_path, content))


def test_a_spreadsheets_totals_are_no_job(tmp_path):
    log = read(tmp_path, csv_table() + "Total,,,6841728186,112,94273,181800,1038,,,\n")
    assert_jobs(log, dropped={"malformed": 1})
    assert "totals" in said(log)


def test_ids_that_a_spreadsheet_took_for_amounts(tmp_path):
    content = 'job,user,submit_s,runtime_s,request_s,processors,\n"35,079",7.0,0 s,1 min,2h,1,unnamed\n'
    assert read(tmp_path, content).jobs.iloc[0][["job_id", "user", "request_s"]].tolist() == [
        "35079",
        "7",
        7200,
    ]


def test_columns_lined_up_with_spaces(tmp_path):
    jobs = [job for job in JOBS if " " not in job[-1]]
    content = sacct([sacct_row(job) for job in jobs], "   ").replace("CANCELLED", "CANCELLED by 7")
    assert_jobs(read(tmp_path, content), jobs)


def with_dates(content, spell):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+", lambda found: spell(datetime.fromisoformat(found[0])), content)


def serial(moment):
    return f"{(moment - datetime(1899, 12, 30)).total_seconds() / 86400:.8f}"


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%-m/%-d/%y %-I:%M:%S %p", "%d.%m.%Y %H:%M:%S",
     "%Y/%m/%d %H:%M:%S", "%d %b %Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p",
     "%a %b %d %H:%M:%S %Y", "%d-%b-%y %H:%M:%S"],
)  # fmt: skip
def test_dates_rewritten_by_a_spreadsheet(tmp_path, form):
    assert_jobs(read(tmp_path, with_dates(sacct(), lambda moment: moment.strftime(form))))


def test_serial_dates(tmp_path):
    assert_jobs(read(tmp_path, with_dates(sacct(), serial)))
    jobs = table()
    content = jobs.assign(submit_s=jobs["submit_s"] / 86400 + 25569).to_csv(index=False)
    assert "dates='serial'" in said(read(tmp_path, content))
    assert_jobs(read(tmp_path, content, dates="serial"))


def test_day_or_month_first_is_asked_and_not_guessed(tmp_path):
    content = with_dates(sacct(), lambda moment: f"{moment.day - 10}/3/2024 {moment:%H:%M:%S}")
    with pytest.raises(
        CoralQError, match=r"line 2: '4/3/2024 10:00:00'.*dates='day-first'` or `dates='month-first'"
    ):
        read(tmp_path, content)
    for order, date in (("day-first", "2024-03-04"), ("month-first", "2024-04-03")):
        assert str(read(tmp_path, content, dates=order).local_time(0).date()) == date


def test_a_later_block_settles_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr("coralq_workloads.readers.rows.BATCH_ROWS", 2)
    jobs = [(number, "ann", "cpu", (number - 12) * 86400, *JOBS[0][4:]) for number in range(1, 14)]
    content = with_dates(
        sacct([sacct_row(job) for job in jobs]), lambda moment: f"{moment:%m/%d/%Y %H:%M:%S}"
    )
    assert_jobs(read(tmp_path, content), jobs)


def test_dates_that_lost_their_seconds_are_noticed(tmp_path):
    content = sacct([sacct_row(JobID=str(number)) for number in range(60)])
    assert "no seconds" in said(
        read(tmp_path, with_dates(content, lambda moment: f"{moment:%d.%m.%Y %H:%M}"))
    )


def test_a_decimal_mark_is_learned_or_asked(tmp_path):
    content = "submit_s;runtime_s;request_s;processors\n0;1,500;6000;1\n"
    with pytest.raises(CoralQError, match=r"line 2: '1,500'.*decimal="):
        read(tmp_path, content)
    assert [read(tmp_path, content, decimal=mark).jobs["runtime_s"][0] for mark in ("comma", "point")] == [
        1.5,
        1500,
    ]
    assert read(tmp_path, content + "0,5;2;6000;1\n").jobs["runtime_s"][0] == 1.5


@pytest.mark.parametrize("block_size", [300, 1 << 20])
@pytest.mark.parametrize("write", [sacct, fixed_width, jobcomp, pbs, csv_table, swf])
def test_a_bad_line_costs_only_itself(tmp_path, monkeypatch, write, block_size):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_size)
    clean, lines = read(tmp_path, write()), write().splitlines(keepends=True)
    for junk in ("sacct: error: slurmdbd is busy\n", lines[-1][:25] + "\n"):
        log = read(tmp_path, "".join([*lines[:-1], "\n", junk, lines[-1]]))
        assert log.jobs.equals(clean.jobs)
        assert log.dropped == {"malformed": 1}
        assert f"at line {len(lines) + 1}." in said(log)


@pytest.mark.parametrize(
    ("column", "value"),
    [("Submit", "2024-02-30T10:00:00"), ("Start", "soon"), ("Elapsed", "#VALUE!"), ("Timelimit", "1:2:3:4"),
     ("AllocCPUS", "inf"), ("State", "DONE")],
)  # fmt: skip
def test_a_bad_cell_is_named(tmp_path, column, value):
    rows = [sacct_row(job) for job in JOBS]
    log = read(tmp_path, sacct([rows[0], sacct_row(JobID="9", **{column: value}), *rows[1:]]))
    assert_jobs(log, dropped={"malformed": 1})
    assert f"line 3. In the first, {column} is {value!r}" in said(log)


def test_an_unclosed_quote_costs_only_its_row(tmp_path):
    lines = csv_table().splitlines(keepends=True)
    log = read(tmp_path, "".join([*lines[:2], '9,"ann,cpu\n', *lines[2:]]))
    assert_jobs(log, dropped={"malformed": 1})


@pytest.mark.parametrize("write", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, write):
    with pytest.raises(CoralQError, match=r"(line \d+|JSON).* truncated"):
        read(tmp_path, write()[:-35])


@pytest.mark.parametrize("pack", PACKERS)
def test_a_truncated_archive_is_refused(tmp_path, pack):
    with pytest.raises(CoralQError, match="truncated"):
        read(tmp_path, PACKERS[pack](sacct().encode())[:-30])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n\n", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        (random.Random(0).randbytes(5000), "binary"),
        (bytes(5000), "binary"),
        (zipped(b"", "[Content_Types].xml"), "Save its sheet as CSV"),
        (b"Dear all,\nthe cluster is down.\n", "not a job log"),
        (b'{"name": "something else"}', "holds no `jobs`"),
        (b'{"jobs": []}', "no jobs"),
        (b"; Version: 2.2\n", "no jobs"),
        (sacct().splitlines()[0].encode(), "no jobs"),
        (table().to_parquet()[:-9], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_is_refused_by_name(tmp_path, content, cause):
    with pytest.raises(CoralQError, match=f"(?s)mine.*{cause}"):
        read(tmp_path, content, name="mine")


def test_the_limit_on_a_line(tmp_path):
    jobs = [(*JOBS[0][:-1], "x" * (text.MAX_LINE_CHARACTERS - 200))]
    assert_jobs(read(tmp_path, sacct([sacct_row(jobs[0])])), jobs)
    with pytest.raises(CoralQError, match="line 6: it is longer than 16 MiB"):
        read(tmp_path, sacct() + "x" * (text.MAX_LINE_CHARACTERS + 1))


def test_the_limits_on_json(tmp_path, monkeypatch):
    assert_jobs(read(tmp_path, sacct_json().replace('"plugin": {}', '"plugin": ' + "[" * 200 + "]" * 200)))
    with pytest.raises(CoralQError, match="nested"):
        read(tmp_path, '{"jobs": ' + "[" * 1_000_000)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(json_reader, "MAX_JOB_BYTES", 5000)
    with pytest.raises(CoralQError, match="is larger than"):
        read(tmp_path, '{"jobs": ["' + "x" * 10_000 + '"]}')


def test_the_limits_on_unpacking(tmp_path, monkeypatch):
    with pytest.raises(CoralQError, match="expands more than 500 times"):
        read(tmp_path, gzip.compress(swf().encode()) + gzip.compress(b"\n" * (8 << 20)) * 1000)
    content = swf().encode()
    for _ in range(6):
        content = gzip.compress(content)
    with pytest.raises(CoralQError, match="packed more than"):
        read(tmp_path, content)
    monkeypatch.setattr(sources, "MAX_BYTES", 100)
    with pytest.raises(CoralQError, match="holds more than"):
        read(tmp_path, swf())


def test_a_file_of_junk_is_not_read_to_its_end(tmp_path):
    with pytest.raises(CoralQError, match=r"line 7: .* Most rows cannot be read"):
        read(tmp_path, swf() + "junk\n" * 150_000)


VALID = [write().encode() for write in WRITERS]
VALID += [sacct(header=False).encode(), table().to_parquet(), *(pack(VALID[0]) for pack in PACKERS.values())]
PIECES = [
    b"",
    b"\n",
    b'"',
    b"|",
    b",",
    b";",
    b" ",
    b"-",
    b".",
    b":",
    b"+",
    b"\xff",
    b"\0",
    b"[",
    b"{",
    b"}",
    b"=",
]
PIECES += [
    b"1e999",
    b"nan",
    b"9" * 30,
    b"-1",
    b"\\ud800",
    "²".encode(),
    b"JobID|User|State|Submit\n",
    b"null",
]


@settings(max_examples=800)
@given(
    st.sampled_from(range(len(VALID))),
    st.lists(
        st.tuples(
            st.integers(0, 5000),
            st.sampled_from([0, 1, 2, 7, 40, 5000]),
            st.sampled_from(PIECES) | st.binary(max_size=3),
        ),
        min_size=1,
        max_size=4,
    ),
)
def test_no_mutation_gives_a_traceback(tmp_path, which, edits):
    content = VALID[which]
    for at, length, piece in edits:
        at %= len(content) + 1
        content = content[:at] + piece + content[at + length :]
    try:
        log = read(tmp_path, content)
    except CoralQError as error:
        assert str(tmp_path) in str(error)
    else:
        assert (log.jobs[["runtime_s", "request_s", "processors"]] > 0).all(axis=None)
        assert log.jobs["submit_s"].is_monotonic_increasing
